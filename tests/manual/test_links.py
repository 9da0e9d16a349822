"""What the pages point to exists: other pages, their headings, and files of the source."""

import re

import pytest

from support.manual import PAGES, ROOT, prose, read, rows, section, spans

FOLDERS = "api|benchmarks|codegen|examples|lowering|notebooks|runtime|shapes|tests"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose(page.read_text(encoding="utf-8")))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


@every_page
def test_the_files_that_a_page_names_exist(page):
    code = " ".join(spans(prose(page.read_text(encoding="utf-8"))))
    paths = re.findall(rf"(?<![\w/.])(?:{FOLDERS})/[\w/.*]*", code)
    assert not [path for path in paths if not any(ROOT.glob(path))]


@pytest.mark.parametrize(
    ("page", "heading", "folder"),
    [
        ("architecture.md", "Lowering", "lowering"),
        ("architecture.md", "Schedules for a range of sizes", "codegen/ranges"),
        ("memory.md", "The plan", "lowering"),
    ],
)
def test_the_modules_of_a_table_of_steps_exist(page, heading, folder):
    modules = {
        name for row in rows(section(read(page), heading)) for name in spans(row[1]) if "/" not in name
    }
    assert modules
    assert not modules - {path.stem for path in (ROOT / folder).iterdir()}


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert not {*others} - {target for target, _ in links(readme)}
