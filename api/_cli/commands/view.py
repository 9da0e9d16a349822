"""`view`: a model as one HTML page."""

from pathlib import Path
from typing import Annotated

from dimfuse._cli.options import Dims, ModelToCompile, output_option, parsed_dims
from dimfuse._cli.registry import command
from dimfuse._text import printable


@command(place=60)
def view(
    model: ModelToCompile,
    output: Annotated[Path, output_option("OUT.html", "The file for the page.")],
    dim: Dims = None,
) -> None:
    """Write a page that shows a model's graph, shapes, kernels and memory. It needs no GPU."""
    from dimfuse._files import require_other_file
    from dimfuse._view.page import view

    require_other_file(output, model.path)
    view(model.path, parsed_dims(dim or []), dtype=model.dtype, passes=model.passes()).save(output)
    print(printable(f"Wrote {output}; open it in a browser"))
