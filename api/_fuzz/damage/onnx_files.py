"""ONNX files with nodes that do not fit, with fields changed, or with bytes changed."""

import inspect
from contextlib import suppress
from random import Random
from typing import Any, cast

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, defs, helper, numpy_helper, serialization

from dimfuse.shapes.discovery import import_all
from dimfuse.shapes.from_onnx import microsoft, ops
from dimfuse.shapes.from_onnx.registry import NEWEST_OPSET, rule_for, translated_ops

from ..case import Setting
from ..onnx_models.geometry import random_geometry
from ..onnx_models.layers import random_layers
from ..onnx_models.writer import declared
from .case import FileCase
from .formats import Place, is_list, parsed, places_in
from .harm import FLOATS, INTEGERS, TEXTS, damaged_bytes, small_integer

_TYPE_NAMES = {f"tensor({name.lower()})": number for name, number in TensorProto.DataType.items()}
_WORDS = (
    "constant",
    "linear",
    "nearest",
    "cubic",
    "SAME_UPPER",
    "none",
    "add",
    "mean",
    "reverse",
    "ij,jk",
    "",
)


def draw(chance: Random, setting: Setting) -> FileCase:
    samples = [path for path in setting.samples if path.suffix == ".onnx"]
    if samples and chance.random() < 0.5:
        found = parsed(chance.choice(samples).read_bytes())
        model = found if isinstance(found, ModelProto) else ModelProto()
    elif chance.random() < 0.4:
        return FileCase({"model.onnx": _stranger(chance).SerializeToString()})
    else:
        model = chance.choice([random_geometry, lambda x: random_layers(x, 2), _stranger])(chance)
    beside = _moved_out(model, chance) if chance.random() < 0.15 else {}
    if chance.random() < 0.7:
        for _ in range(chance.choice([1, 1, 2, 4])):
            _change_a_field(model, chance)
        return FileCase({"model.onnx": model.SerializeToString(), **beside})
    form = chance.choice(["protobuf"] * 4 + ["onnxtxt", "textproto", "json"] * (not beside))
    data = serialization.registry.get(form).serialize_proto(model)
    return FileCase({"model.onnx": damaged_bytes(data, chance), **beside})


def _moved_out(model: ModelProto, chance: Random) -> dict[str, bytes]:
    """Makes the data of its weights external."""
    data = b""
    for tensor in (x for x in model.graph.initializer if x.raw_data):
        for key, value in {
            "location": "weights",
            "offset": len(data),
            "length": len(tensor.raw_data),
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        data, tensor.data_location = data + tensor.raw_data, TensorProto.EXTERNAL
        tensor.ClearField("raw_data")
    return {"weights": chance.choice([data, damaged_bytes(data, chance)])}


def _change_a_field(model: ModelProto, chance: Random) -> None:
    if not (places := places_in(model)):
        return
    # Each kind of field has the same chance, or most damage would go to the names of tensors.
    field = chance.choice(list(dict.fromkeys(place.field for place in places)))
    place = chance.choice([place for place in places if place.field is field])
    old = place.get()
    with suppress(ValueError, TypeError):  # The field cannot hold it.
        if chance.random() < 0.2:
            place.remove()
        elif is_list(old):
            old.insert(chance.randrange(len(old)), chance.choice(old))
        elif hasattr(old, "ListFields") and chance.random() < 0.4:
            other = chance.choice([x.get() for x in places if type(x.get()) is type(old)])
            old.ParseFromString(other.SerializeToString())
        elif hasattr(old, "ListFields"):
            _fill(old, chance.choice(old.DESCRIPTOR.fields).name, places, chance)
        else:
            place.set(_other(old, places, chance))


def _fill(message: Any, name: str, places: list[Place], chance: Random) -> None:
    """Sets a field that may have been absent."""
    old = getattr(message, name)
    if hasattr(old, "add"):
        old.add()
    elif hasattr(old, "ListFields"):
        old.SetInParent()
    elif is_list(old):
        old.append(chance.choice([*INTEGERS, b"x", "x"]))
    else:
        setattr(message, name, _other(old, places, chance))


def _other(old: Any, places: list[Place], chance: Random) -> Any:
    if isinstance(old, str):
        return chance.choice(chance.choice([TEXTS, [x.get() for x in places if isinstance(x.get(), str)]]))
    if isinstance(old, bytes):
        if old and len(old) % 8 == 0 and chance.random() < 0.7:
            start = 8 * chance.randrange(len(old) // 8)
            return old[:start] + chance.choice(INTEGERS).to_bytes(8, "little", signed=True) + old[start + 8 :]
        return damaged_bytes(old, chance)
    return chance.choice(
        FLOATS if isinstance(old, float) else [*INTEGERS, old + 1, old - 1, *range(6, 28, 3)]
    )


def _stranger(chance: Random) -> ModelProto:
    """One node of any op that has a rule. Its operands and attributes have the right kinds, at best."""
    import_all(ops)
    import_all(microsoft)
    (domain, op), opset = chance.choice(translated_ops()), chance.choice([9, 13, 18, 21, 23, NEWEST_OPSET])
    try:
        schema = defs.get_schema(op, opset, domain)
        types = [sorted(_TYPE_NAMES.keys() & x.types) or ["tensor(float)"] for x in schema.inputs]
        types = types[: chance.randint(schema.min_input, max(len(types), schema.min_input))]
        kinds = {name: (int(cast(int, x.type)), x.required) for name, x in sorted(schema.attributes.items())}
        outputs = chance.choice([schema.min_output or 1, len(schema.outputs)])
    except defs.SchemaError:
        types, kinds, outputs = *_by_signature(domain, op, chance), chance.choice([1, 1, 2, 3])
    graph, usual = helper.make_graph([], "stranger", [], []), chance.choice([1, 2, 2, 3, 3, 4, 4])
    for position, names in enumerate(types):
        plain = [name for name in ("tensor(float)", "tensor(int64)") if name in names][:1]
        dtype = _TYPE_NAMES[chance.choice(plain if plain and chance.random() < 0.85 else names)]
        rank = chance.choice([usual] * (2 if position else 9) + [0, 1, 1, 2])
        if position and dtype in (TensorProto.INT64, TensorProto.FLOAT) and chance.random() < 0.5:
            shape = [chance.choice([1, 2, usual]) for _ in range(chance.choice([0, 1, 1, 1]))]
            numbers = np.reshape([small_integer(chance) for _ in range(int(np.prod(shape)))], shape)
            array = numbers.astype(helper.tensor_dtype_to_np_dtype(dtype))
            graph.initializer.append(numpy_helper.from_array(array, f"x{position}"))
        else:
            graph.input.append(
                declared(f"x{position}", chance.choices([*"abcd", "a", 1, 2, 4, 0], k=rank), dtype)
            )
    node = graph.node.add(op_type=op, domain=domain, output=[f"y{k}" for k in range(outputs)])
    node.input.extend(f"x{k}" if not k or chance.random() < 0.9 else "" for k in range(len(types)))
    for name, (kind, is_required) in kinds.items():
        if (is_required or chance.random() < 0.25) and (value := _attribute(kind, usual, chance)) is not None:
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    graph.output.extend(map(helper.make_empty_tensor_value_info, node.output))
    imports = {"": opset, domain: opset if not domain else 5 if domain == "ai.onnx.ml" else 1}
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*x) for x in imports.items()])


def _by_signature(
    domain: str, op: str, chance: Random
) -> tuple[list[list[str]], dict[str, tuple[int, bool]]]:
    """For an op that ONNX does not define."""
    rule = rule_for(domain, op, NEWEST_OPSET)
    _, *parameters = inspect.signature(rule.translate).parameters.values() if rule else [None]
    types, kinds = [], {}
    for x in filter(None, parameters):
        is_required, text = x.default is x.empty, str(x.annotation)
        if x.kind is x.KEYWORD_ONLY:
            kind = (
                "INTS"
                if "[int]" in text
                else "FLOAT"
                if "float" in text
                else "STRING"
                if "str" in text
                else "INT"
            )
            kinds[x.name] = AttributeProto.AttributeType.Value(kind), is_required
        elif is_required or chance.random() < 0.4:
            types.append([f"tensor({chance.choice(['float', 'float', 'float', 'int32', 'uint8'])})"])
    return types, kinds


def _attribute(kind: int, rank: int, chance: Random) -> Any:
    length = chance.choice([max(rank - 2, 0), max(rank - 2, 0), 2 * max(rank - 2, 0), rank, 1, 2])
    choices: dict[int, Any] = {
        AttributeProto.INT: small_integer(chance),
        AttributeProto.FLOAT: chance.choice(FLOATS),
        AttributeProto.STRING: chance.choice(_WORDS),
        AttributeProto.INTS: [small_integer(chance) for _ in range(length)],
        AttributeProto.FLOATS: chance.choices(FLOATS, k=length),
        AttributeProto.STRINGS: chance.choices(_WORDS, k=length),
        AttributeProto.TENSOR: numpy_helper.from_array(np.ones(length, np.float32)),
    }
    return choices.get(kind)
