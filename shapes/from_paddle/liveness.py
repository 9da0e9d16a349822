"""Which values matter. Paddle carries every variable of a Python loop from turn to turn, read or not."""

from collections import defaultdict

from .blocks import Block


def live_values(main: Block) -> set[str]:
    """Those that an op reads, either at once or after branches and loops have handed them on."""
    pending: list[str] = []
    origins: defaultdict[str, list[str]] = defaultdict(list)

    def visit(block: Block) -> None:
        for step in block.steps:
            pending.extend(step.inputs[:1] if step.op == "while" else step.inputs)
            for body in step.bodies:
                visit(body)
                yielded = body.outputs
                if step.op == "while":
                    pending.extend(yielded[:1])
                    for argument, final, *sources in zip(
                        body.inputs, step.outputs, step.inputs[1:], yielded[1:], strict=False
                    ):
                        origins[argument] += sources
                        origins[final] += sources
                else:
                    for result, source in zip(step.outputs, yielded, strict=False):
                        origins[result].append(source)

    visit(main)
    live = set(main.outputs)
    while pending:
        live.add(name := pending.pop())
        pending += origins.pop(name, ())
    return live
