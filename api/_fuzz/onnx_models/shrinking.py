"""Smaller models. Some are not valid, which their check finds out."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import fields
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, helper, parser, printer

from ..case import smaller_sizes
from .sizes import Trial


def smaller_models(text: str) -> Iterator[str]:
    """Ended early, without a node, or without an attribute."""
    model = parser.parse_model(text)
    nodes, outputs = model.graph.node, [x.name for x in model.graph.output]
    for name in [*outputs, *(node.output[0] for node in nodes)]:
        if outputs != [name]:
            yield _pruned(deepcopy(model), [name])
    for place, node in enumerate(nodes):
        for source in dict.fromkeys([*node.input[:2], *(x.name for x in model.graph.input)]):
            if source and (node.op_type != "Identity" or source not in node.input):
                yield _pruned(_bypassed(model, place, source), outputs)
    for place, node in enumerate(nodes):
        for position in range(len(node.attribute)):
            plainer = deepcopy(model)
            del plainer.graph.node[place].attribute[position]
            yield printer.to_text(plainer)


def smaller_trials(trials: tuple[Trial, ...]) -> Iterator[tuple[Trial, ...]]:
    if len(trials) > 1:
        yield from ((trial,) for trial in trials)
        yield from (trials[:k] + trials[k + 1 :] for k in range(len(trials)))
        return
    for trial in trials:
        yield from (({**trial, name: x},) for name, size in trial.items() for x in smaller_sizes(size))


def _bypassed(model: ModelProto, place: int, source: str) -> ModelProto:
    model = deepcopy(model)
    nodes, name = model.graph.node, model.graph.node[place].output[0]
    nodes[place].CopyFrom(helper.make_node("Identity", [source], [name]))
    for node in nodes:
        node.input[:] = [source if x == name else x for x in node.input]
    return model


def _pruned(model: ModelProto, outputs: Sequence[str]) -> str:
    graph, needed = model.graph, set(outputs)
    for place in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[place].output):
            del graph.node[place]
        else:
            needed.update(_read_by(graph.node[place]))
    for listed in (graph.initializer, graph.input):
        for place in reversed(range(len(listed))):
            if listed[place].name not in needed:
                del listed[place]
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    return printer.to_text(model)


def _read_by(node: NodeProto) -> Iterator[str]:
    yield from node.input
    bodies: list[GraphProto] = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    yield from (name for body in bodies for inner in body.node for name in _read_by(inner))


def model_script(case: Any, *other_classes: type) -> str:
    """For a dataclass whose first field is the `text` of a model."""
    imports = "".join(f"from {x.__module__} import {x.__name__}\n" for x in (*other_classes, type(case)))
    rest = ", ".join(f"{field.name}={getattr(case, field.name)!r}" for field in fields(case)[1:])
    return f"{imports}\nmodel = '''\n{case.text}\n'''\n{type(case).__name__}(model, {rest}).check()\n"
