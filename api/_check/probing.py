"""A copy of a model that shows the shape of each of its results, with random weights for those it lacks."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from dimfuse.shapes.dtypes import FLOATS, Array
from dimfuse.shapes.from_onnx import MissingDataError, ModelFile
from dimfuse.shapes.from_onnx.tensors import (
    ALIGNMENT,
    byte_count,
    dtype_of,
    external_bytes,
    external_place,
    store_at,
    store_inside,
)
from dimfuse.shapes.from_onnx.walking import graphs_of

from .subject import Oracle, random_weight

_INLINE_BYTES = 1024
"""onnxruntime cannot load a model whose shape constants lie in another file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Probed:
    # Up to 1.31, a reduction of an empty tensor skips negative axes, and Split refuses an empty part.
    oracle: ClassVar[Oracle] = Oracle("onnxruntime", "onnxruntime", "dimfuse[check]", sound_since=(1, 32))

    serialized: bytes
    folder: Path  # Where its external data lies.
    probes: dict[str, str]  # For each tensor, the output that holds its shape.
    containers: tuple[str, ...]  # Sequences and optionals, which are fetched whole.
    random_weights: int

    @property
    def results(self) -> Sequence[str]:
        return [*self.probes, *self.containers]

    def load_arguments(self) -> tuple[object, ...]:
        return self.serialized, str(self.folder)

    def run_arguments(self, feeds: Mapping[str, Any]) -> tuple[object, ...]:
        foreign: dict[str, Array] = {
            name: x for name, x in feeds.items() if hasattr(x, "dtype") and x.dtype.isbuiltin == 2
        }  # Such as bfloat16, which onnxruntime takes only as raw bits.
        raw = {name: x.view(f"u{x.itemsize}") for name, x in foreign.items()}
        types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in foreign.items()}
        return {**feeds, **raw}, types, list(self.probes.values()), self.containers


def probed(model: ModelFile, tensors: Collection[str], containers: Collection[str], scratch: Path) -> Probed:
    """`model` with those results among its outputs. External data may be written into `scratch`."""
    copy = ModelFile(ModelProto(), model.path)
    copy.proto.CopyFrom(model.proto)
    graph = copy.proto.graph
    for inner in graphs_of(copy.proto):  # onnxruntime would trust stale hints.
        del inner.value_info[:]
        for info in inner.output:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
    if "" not in model.opsets:
        copy.proto.opset_import.add(domain="", version=13)
    prefix = "shape:"
    names = [name for node in graph.node for name in node.output]
    while any(name.startswith(prefix) for name in names):
        prefix += ":"
    probes = {name: prefix + name for name in tensors}
    graph.node.extend(helper.make_node("Shape", [name], [probe]) for name, probe in probes.items())
    listed = {info.name for info in graph.output}
    wanted = (*tensors, *containers, *probes.values())
    graph.output.extend(ValueInfoProto(name=name) for name in wanted if name not in listed)
    folder, random_weights = _gather_data(copy.external_tensors, model.path, scratch)
    return Probed(
        serialized=copy.proto.SerializeToString(),
        folder=folder,
        probes=probes,
        containers=tuple(containers),
        random_weights=random_weights,
    )


def _gather_data(tensors: Sequence[TensorProto], model: Path | None, scratch: Path) -> tuple[Path, int]:
    """Make all of `tensors` refer to one folder. Gives that folder, and how many had to be made up."""
    random, places = np.random.default_rng(0), []
    for tensor in tensors:
        with suppress(MissingDataError):
            places.append(external_place(tensor, model))
    folders, missing = {path.parent for path, _ in places}, len(tensors) - len(places)
    in_place = len(folders) == 1 and not missing

    def data(tensor: TensorProto) -> bytes:
        try:
            return external_bytes(tensor, model)
        except MissingDataError:
            return _random_bytes(tensor, random)

    with (scratch / "weights").open("wb") as file:
        for position, tensor in enumerate(tensors):
            if byte_count(tensor) <= _INLINE_BYTES:
                store_inside(tensor, data(tensor))
            elif in_place:
                store_at(tensor, places[position][0].name, places[position][1])
            else:
                file.write(bytes(-file.tell() % ALIGNMENT))
                offset = file.tell()
                file.write(data(tensor))
                store_at(tensor, "weights", offset)
    return folders.pop() if in_place else scratch, missing


def _random_bytes(tensor: TensorProto, random: np.random.Generator) -> bytes:
    dtype = dtype_of(tensor.data_type, f"tensor {tensor.name!r}")
    if dtype not in FLOATS:  # Its elements may be packed.
        return bytes(byte_count(tensor))
    return random_weight(dtype, tensor.dims, random).tobytes()
