"""A drop-in for `onnxruntime.tools.symbolic_shape_infer`: the same call, and the same command line."""

import argparse
import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from dimfuse._cli.errors import reporting_errors
from dimfuse._files import write_data, write_model
from dimfuse._report.report import Report
from dimfuse._text import counted
from dimfuse.shapes import dims
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_onnx import MissingDataError, ModelFile, OnnxProgram, input_dims, load
from dimfuse.shapes.from_onnx.loading import MAX_FILE_BYTES
from dimfuse.shapes.from_onnx.registry import OLDEST_OPSET
from dimfuse.shapes.from_onnx.tensors import byte_count, external_bytes, external_place, store_inside

__all__ = ["SymbolicShapeInference"]

_INT_MAX = 2**31 - 1
_logger = logging.getLogger(__name__)


class SymbolicShapeInference:
    @staticmethod
    def infer_shapes(
        in_mp: ModelProto,
        int_max: int = _INT_MAX,
        auto_merge: bool = False,
        guess_output_rank: bool = False,
        verbose: int = 0,
    ) -> ModelProto | None:
        """A copy of the model with its shapes filled in, or None if its opset is older than 7.

        No input dim is taken to exceed `int_max`. `auto_merge` and `guess_output_rank` ask for guesses, and
        change nothing. Tensors that stay unknown cause a warning. With `verbose`, the report is logged.
        """
        return _annotated(load(in_mp), int_max, verbose)


def _annotated(model: ModelFile, int_max: int, verbose: int) -> ModelProto | None:
    if model.opsets.get("", OLDEST_OPSET) < OLDEST_OPSET:
        warnings.warn(f"only models of opset {OLDEST_OPSET} and later are supported", stacklevel=3)
        return None
    limits = [dims.le(symbol, int_max) for symbol in input_dims(model.proto).values()]
    report = Report(OnnxProgram(model), {dims.to_text(limit): limit for limit in limits})
    if verbose:
        _logger.warning("%s", report.table(all=verbose >= 3))
    if unknown := report.unknown:
        cause = next(iter(unknown.values()))
        warnings.warn(f"{counted(len(unknown), 'tensor')} stayed unknown, first at {cause}", stacklevel=3)
    return report.to_onnx()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m dimfuse.symbolic_shape_infer", description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, required=True, help="the model")
    add("--output", type=Path, help="where to write it with its shapes")
    add("--auto_merge", action="store_true", help="changes nothing: dims are merged where they must be equal")
    add("--int_max", type=int, default=_INT_MAX, help="no input dim is taken to exceed this")
    add("--guess_output_rank", action="store_true", help="changes nothing: ranks are never guessed")
    add("--verbose", type=int, default=0, help="1 shows the report, and 3 every tensor")
    add("--save_as_external_data", action="store_true", help="write the weights beside the model")
    add("--all_tensors_to_one_file", action="store_true", help="and into one file")
    add("--external_data_location", default="./", help="the name of that file; by default OUTPUT.data")
    add("--external_data_size_threshold", type=int, default=1024, help="tensors of fewer bytes stay inside")
    return parser


def _save(model: ModelFile, options: argparse.Namespace) -> None:
    """As onnxruntime's tool does, read all the weights, and then store them as the options say."""
    output: Path = options.output
    sources = set()
    for tensor in model.external_tensors:
        with suppress(MissingDataError):
            sources.add(external_place(tensor, model.path)[0])
            store_inside(tensor, external_bytes(tensor, model.path))
    stored = [tensor for tensor in model.proto.graph.initializer if tensor.HasField("raw_data")]
    too_large = sum(map(byte_count, stored)) > MAX_FILE_BYTES * 0.99  # The rest is left for the graph.
    large = [tensor for tensor in stored if byte_count(tensor) >= options.external_data_size_threshold]
    files = {}
    if options.save_as_external_data and not options.all_tensors_to_one_file:
        files = {f"{output.name}.{k}.data": [tensor] for k, tensor in enumerate(large)}
    elif options.save_as_external_data or too_large:
        location = Path(options.external_data_location)
        files = {str(location) if location.name else f"{output.name}.data": large}
    in_use = {output.resolve()}
    if options.input.resolve() != output.resolve():
        in_use |= {options.input.resolve(), *sources}
    for name in files:
        target = (output.parent / name).resolve()
        if Path(name).is_absolute() or not target.is_relative_to(output.parent.resolve()) or target in in_use:
            raise DimfuseError(
                f"cannot put the weights into {name!r}: name a new file in the output's folder"
            )
    for name, tensors in files.items():
        write_data(output, name, tensors, None)
    write_model(output, ModelFile(model.proto, None))
    if not files and model.external_tensors:
        warnings.warn(f"{output} refers to external data that is missing", stacklevel=1)


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    with reporting_errors():
        model = load(options.input)
        written = _annotated(model, options.int_max, options.verbose)
        if written is None:
            raise DimfuseError(f"no shapes were inferred for {options.input}")
        if options.output is not None:
            _save(ModelFile(written, model.path), options)


if __name__ == "__main__":
    main()
