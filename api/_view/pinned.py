"""The plan of one call, for a model whose plan has no formulas. It holds at those sizes only."""

from collections.abc import Mapping
from typing import Any

from dimfuse._text import printable
from dimfuse._view.calls import Call
from dimfuse._view.steps import Steps, leaf
from dimfuse.codegen.explain import KernelReport
from dimfuse.codegen.plan import KernelStep
from dimfuse.codegen.recorder import Record
from dimfuse.shapes import dims
from dimfuse.shapes.errors import InputError

_ON_A_MESH = "The kernels are those of each mesh's first rank, and the memory is that of the fullest rank."
_WITH_SUBGRAPHS = "Launches and bytes moved count one turn of a loop, and both sides of a branch on data."
_FIGURES = {
    "inputs": "input_bytes",
    "outputs": "output_bytes",
    "arena": "arena_bytes",
    "workspace": "workspace_bytes",
    "weights": "weight_bytes",
    "flops": "flops",
    "productFlops": "product_flops",
}


def pinned_case(call: Call, sizes: Mapping[str, int], steps: Steps) -> dict[str, Any]:
    preview = call.preview
    add, explanation, records = steps.table.add, preview.explain(), preview.records()
    figures, lives = None, list[int | None]([None] * len(records))
    try:
        memory = call.memory()
    except InputError as error:  # A size has no bound.
        notes = [f"The kernels are those of a guessed size, and {error}"]
    else:
        figures, notes = {key: add(getattr(memory, name)) for key, name in _FIGURES.items()}, [*memory.notes]
        if memory.ranks:  # Its timeline is not that of these kernels.
            notes += [_ON_A_MESH, *(str(x).replace("\n", ";") for x in explanation.collectives)]
        else:
            lives = [add(moment.live_bytes) for moment in memory.timeline]
    notes += [_WITH_SUBGRAPHS] * any(node.subgraphs for node in preview.graph.nodes)
    cause = call.obstacle() or "has a step that the page cannot follow"
    return {
        "pinned": f"The program {cause}, so its kernels and memory are known at one set of sizes only.",
        "holds": [steps.table.of(dims.eq(dims.symbol(name), size)) for name, size in sizes.items()],
        "guards": [],
        "figures": figures,
        "steps": [_step(steps, *parts) for parts in zip(explanation.kernels, records, lives, strict=True)],
        "notes": list(map(printable, (*notes, *explanation.warnings))),
    }


def _step(steps: Steps, kernel: KernelReport, record: Record, live: int | None) -> dict[str, Any]:
    add, source = steps.table.add, record.step.source if isinstance(record.step, KernelStep) else None
    launch = steps.launch(kernel.name, source, [printable(kernel.schedule)], add(kernel.bytes_moved), add(1))
    return steps.step(record.cause.origin, steps.tree(leaf([launch], add(0))), live, kernel.not_fused)
