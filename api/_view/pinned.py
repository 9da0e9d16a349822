"""The plan of one call, for a model whose plan has no formulas. It holds at those sizes only."""

from collections.abc import Mapping
from typing import Any

from dimfuse._model.model import Model
from dimfuse._preview import Preview
from dimfuse._text import printable
from dimfuse._view.steps import Steps, leaf
from dimfuse.codegen.plan import KernelStep
from dimfuse.shapes import dims
from dimfuse.shapes.errors import InputError

_FIGURES = {
    "inputs": "input_bytes",
    "outputs": "output_bytes",
    "arena": "arena_bytes",
    "workspace": "workspace_bytes",
    "weights": "weight_bytes",
    "flops": "flops",
    "productFlops": "product_flops",
}


def pinned_case(model: Model, preview: Preview, sizes: Mapping[str, int], steps: Steps) -> dict[str, Any]:
    add = steps.table.add
    explanation, records = preview.explain(), preview.records()
    try:
        memory = model.memory(**sizes, **(preview.data_sizes or {}))
    except InputError as error:  # A size has no bound.
        figures, lives, notes = (
            None,
            [0] * len(records),
            [f"There is no memory plan, and the kernels are those of a guessed size: {error}"],
        )
    else:
        figures = {key: add(getattr(memory, name)) for key, name in _FIGURES.items()}
        lives, notes = [moment.live_bytes for moment in memory.timeline], list(memory.notes)
    listed = []
    for kernel, record, live in zip(explanation.kernels, records, lives, strict=True):
        source = record.step.source if isinstance(record.step, KernelStep) else None
        launch = steps.launch(
            kernel.name, source, [printable(kernel.schedule)], add(kernel.bytes_moved), add(1)
        )
        tree = steps.tree(leaf([launch], add(0)))
        listed.append(steps.step(record.cause.origin, tree, add(live), kernel.not_fused))
    same = (dims.eq(dims.symbol(name), size) for name, size in sizes.items())
    if preview.graph.has_flow:
        notes.append("Launches and bytes moved count one turn of a loop, and both sides of a branch on data.")
    cause = (
        "control flow, or sizes that depend on data"
        if preview.graph.has_flow
        else "a step that the page cannot follow"
    )
    return {
        "pinned": f"The model has {cause}, so its kernels and memory are known at one set of sizes only.",
        "holds": [steps.table.of(condition) for condition in same],
        "guards": [],
        "figures": figures,
        "steps": listed,
        "notes": list(map(printable, (*notes, *explanation.warnings))),
    }
