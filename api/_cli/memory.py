"""What `dimfuse memory` prints."""

import json

from dimfuse._memory.fitting import Fit
from dimfuse._memory.report import MemoryReport
from dimfuse._text import printable
from dimfuse.codegen.explain import bytes_text


def memory_json(report: MemoryReport, fit: Fit | None) -> str:
    return json.dumps(report.to_json() | ({"fit": _fit_json(fit)} if fit else {}))


def memory_text(report: MemoryReport, fit: Fit | None, title: str) -> str:
    headings = [_verdict(fit), title] if fit else [title]
    return "\n\n".join([*map(printable, headings), str(report)])


def _fit_json(fit: Fit) -> dict[str, object]:
    limit = None if fit.size is None else "memory" if fit.is_full else "constraints"
    return {"dim": fit.dim, "budget_bytes": fit.budget, "size": fit.size, "limit": limit}


def _verdict(fit: Fit) -> str:
    name, budget = fit.dim, bytes_text(fit.budget)
    if fit.size is None:
        return f"There is no largest {name}: at these sizes, any fits in {budget}."
    cause = "" if fit.is_full else " There is room for more, but the model accepts no larger one."
    return f"The largest {name} that fits in {budget}, with the weights, is {fit.size}.{cause}"
