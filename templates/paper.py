"""What a paper takes from a plan: its figures as PDF, its tables for LaTeX, and a paragraph of methods."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ..charter.results.overview import PlanReport
from .escaping import key, visible
from .latex import latex_table
from .model import Figure, Table
from .rendering import Renderer
from .sections.methods import citation
from .sections.plan import plan_pages


def render_paper(
    report: PlanReport, read: Callable[[str], bytes | None], overrides: Path, size: int, root: str
) -> dict[str, bytes]:
    """Returns a paper's files by name. `size` and `root` are those of the head to cite.

    Names and labels begin with the plan's name. Else, in a paper on two plans, LaTeX would show the first
    one's figure under the second one's caption.
    """
    pages, renderer = plan_pages(report, read), Renderer(overrides)
    study, plan = report.setting.study, report.results.record.key
    text = f"{pages.methods} {citation(study, size, root)}"
    files = {
        "methods.txt": f"{visible(text)}\n".encode(),
        "methods.tex": renderer.render("methods.tex.j2", text=text).encode(),
    }
    for block in pages.whole.walk():
        if not (isinstance(block, Figure | Table) and block.name):
            continue
        name = key(f"{plan}-{block.name}").lstrip("-")
        if isinstance(block, Table):
            files[f"{name}.tex"] = latex_table(renderer, replace(block, name=name))
        elif block.pdf:
            files[f"{name}.pdf"] = block.pdf()
            files[f"{name}-figure.tex"] = renderer.render(
                "figure.tex.j2", figure=replace(block, name=name)
            ).encode()
    return files
