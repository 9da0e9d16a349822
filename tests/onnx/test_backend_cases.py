"""onnx's backend node tests, and that no op of the standard lacks a rule."""

import inspect
from collections import Counter, defaultdict
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import defs, numpy_helper

from dimfuse import UnsupportedError, compile, infer
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import HALVES
from dimfuse.shapes.from_onnx.flow.registry import flow_rule_for
from dimfuse.shapes.from_onnx.registry import NEWEST_OPSET, OLDEST_OPSET, rule_for
from dimfuse.shapes.from_onnx.schemas import snake_case
from support.node_cases import node_cases
from support.op_tables import STANDARD_SHAPES_ONLY

SIZED_BY_SMALL_INPUTS = {"Compress", "Loop", "NonZero", "OneHot", "Range", "Resize", "Unique", "Upsample"}
"""The cases give them floats or bools that decide a size. As constants, those make the size exact."""
SIZED_BY_THEIR_WORK = {"ImageDecoder", "NonMaxSuppression", "StringNormalizer", "StringSplit"}


def ops_of(case):
    return {node.op_type for node in case.model.graph.node}


def single_nodes():
    return [case for case in node_cases() if len(case.model.graph.node) == 1]


def copy_of(case):
    return onnx.load_from_string(case.model.SerializeToString())


def is_exact(case, report, sizes):
    """Nothing may be wrong or unknown. A shape is inexact if it has a size that depends on data."""
    exact = True
    for name, want in case.expected.items():
        tensor = report[name]
        assert tensor.shape is not None, f"{case.name}: {tensor.why_unknown}"
        assert (tensor.dtype, len(tensor.shape)) == (want.dtype, want.ndim), case.name
        for dim, size in zip(tensor.shape, want.shape, strict=True):
            exact &= not dims.depends_on_data(dim)
            assert dims.depends_on_data(dim) or dims.evaluate(dim, sizes) == size, case.name
    return exact


def with_constant_inputs(case):
    model = copy_of(case)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in case.feeds.items())
    return model


def test_shapes_are_exact_unless_they_depend_on_unseen_values():
    counts = Counter()
    for case in node_cases():
        exact = is_exact(case, infer(case.model), {})
        counts["exact" if exact else "depend on data"] += 1
        if not exact and ops_of(case).isdisjoint(SIZED_BY_THEIR_WORK):
            assert ops_of(case) & SIZED_BY_SMALL_INPUTS, case.name
            assert is_exact(case, infer(with_constant_inputs(case)), {}), case.name
    print(dict(counts))
    assert counts["exact"] > 0.95 * counts.total()


def test_formulas_and_constraints_hold_when_every_input_dim_is_a_symbol():
    """One case for each op and form: this is the only run of a rule that onnxruntime cannot check."""
    forms = {}
    for case in single_nodes():
        (node,) = case.model.graph.node
        forms[node.op_type, len(node.input), *(x.name for x in node.attribute)] = case
    for case in forms.values():
        model, sizes = copy_of(case), {}
        for position, info in enumerate(model.graph.input):
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                sizes[dims.symbol(f"x{position}_{axis}")] = dim.dim_value
                dim.dim_param = f"x{position}_{axis}"
        report = infer(model)
        if all(dims.holds(x.condition, sizes) for x in report.assumptions):
            assert all(dims.holds(x.condition, sizes) for x in report.constraints), case.name
            is_exact(case, report, sizes)


def test_what_compiles_gives_the_expected_values():
    ran = 0
    for case in single_nodes():
        if "dilations_large_count_include_pad_is_1_ceil_mode_is_True" in case.name:
            continue  # The recorded values are not onnxruntime's, which ours equal.
        if case.model.graph.node[0].op_type.startswith(("Random", "Bernoulli")):
            continue  # They were drawn by another generator.
        with suppress(UnsupportedError):
            results = compile(case.model, "cpu")(**case.feeds)
            ran += 1
            for name, want in case.expected.items():
                tolerance = (
                    {"rtol": 2e-2, "atol": 2e-2} if want.dtype in HALVES else {"rtol": 1e-3, "atol": 1e-5}
                )
                np.testing.assert_allclose(
                    results[name].astype(float), want.astype(float), err_msg=case.name, **tolerance
                )
    assert ran > len(single_nodes()) / 2


def schemas_in_force():
    """Each version of each op, with the first opset from 7 on in which it holds."""
    for schema in defs.get_all_schemas_with_history():
        opset = schema.since_version if schema.domain else max(schema.since_version, OLDEST_OPSET)
        if (
            opset <= NEWEST_OPSET
            and defs.get_schema(schema.name, opset, schema.domain).since_version == schema.since_version
        ):
            yield schema, opset


def test_every_schema_has_a_rule_that_takes_all_its_inputs_and_attributes():
    for schema, opset in schemas_in_force():
        rule = rule_for(schema.domain, schema.name, opset)
        assert rule or flow_rule_for(schema.domain, schema.name), f"{schema.name} at opset {opset}"
        if rule is not None:
            try:
                inspect.signature(rule.translate).bind(
                    None, *schema.inputs, **dict.fromkeys(map(snake_case, schema.attributes))
                )
            except TypeError as error:
                pytest.fail(f"{schema.name} at opset {opset}: {error}")


def test_the_manual_says_which_ops_have_shapes_only():
    compiles = defaultdict(bool)
    for case in single_nodes():
        if not compiles[op := case.model.graph.node[0].op_type]:
            with suppress(UnsupportedError):
                compiles[op] = bool(compile(case.model, "cpu"))
    assert {op for op in compiles if not compiles[op]} == compiles.keys() & STANDARD_SHAPES_ONLY


@pytest.mark.parametrize("element_type", ["string", "complex64", "float8e4m3fn", "int4"])
def test_types_that_we_cannot_compute_in_pass_through(element_type):
    """Every op that may take the type as its first input, against onnx's own inference."""
    code, tried = onnx.TensorProto.DataType.Value(element_type.upper()), 0
    for case in {case.model.graph.node[0].op_type: case for case in single_nodes()}.values():
        model = copy_of(case)
        types = [info.type.tensor_type for info in model.graph.input if info.type.HasField("tensor_type")]
        for same in [x for x in types if x.elem_type == types[0].elem_type]:
            same.elem_type = code
        for info in model.graph.output:
            info.ClearField("type")
        try:
            outputs = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph.output
        except onnx.shape_inference.InferenceError:
            continue
        report, tried = infer(model), tried + bool(types)
        for info in outputs:
            assert len(report[info.name].shape) == case.expected[info.name].ndim, case.name
            if expected := info.type.tensor_type.elem_type:
                assert report[info.name].dtype == onnx.helper.tensor_dtype_to_np_dtype(expected), case.name
    assert tried > 5
