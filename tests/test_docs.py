"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from tests.support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = {
    f"{page.relative_to(ROOT).as_posix()}-{number}": source
    for page in PAGES
    for number, source in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1
    )
}


@pytest.mark.parametrize("source", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_runs(source, tmp_path):
    (tmp_path / "example.py").write_text(source, "utf-8")
    done = python("example.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", re.sub(r"`[^`\n]*`", "", prose(page)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize(
    "index, folder", [("README.md", "docs"), ("docs/architecture.md", "docs/internals")]
)
def test_every_page_is_listed(index, folder):
    page = ROOT / index
    assert {page.parent / file for file, _ in links(page)} >= set((ROOT / folder).glob("*.md"))
