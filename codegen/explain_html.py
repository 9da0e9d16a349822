"""An explanation, as a notebook shows it."""

from . import markup
from .explain import Explanation, bytes_text


def explanation_html(explanation: Explanation) -> str:
    kernels = explanation.kernels
    most = max((kernel.bytes_moved for kernel in kernels), default=0)
    rows: list[markup.Row] = [
        (
            f"{number}. {kernel.name}",
            ", ".join(kernel.ops) or "copy",
            bytes_text(kernel.bytes_moved),
            markup.Bar(kernel.bytes_moved / max(most, 1)),
            "\nnot fused: ".join((kernel.schedule, *kernel.not_fused)),
        )
        for number, kernel in enumerate(kernels, start=1)
    ]
    parts = (
        markup.table("Launches", rows, header=("Kernel", "Ops", "Moved", "", "Schedule")),
        markup.table(
            "Collectives",
            [(x.kind, x.op, bytes_text(x.bytes_sent), x.change, x.reason) for x in explanation.collectives],
            header=("Kind", "For", "Sent", "Placements", "Because"),
        ),
        markup.table("Results", [(result,) for result in explanation.results]),
        markup.table("Passes", [(str(report),) for report in explanation.passes]),
        markup.table("Warnings", [(warning,) for warning in explanation.warnings]),
    )
    return markup.report(str(explanation).partition("\n")[0], parts)
