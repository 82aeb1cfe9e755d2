import json
import re
import shutil

import pytest

from tests.support import python


@pytest.fixture(scope="package")
def lesson(tmp_path_factory):
    path = tmp_path_factory.mktemp("lesson") / "lesson.html"
    done = python("-m", "repro", "lesson", "--output", path)
    assert (done.returncode, done.stderr) == (0, "")
    return path


@pytest.fixture(scope="package")
def data(lesson):
    return json.loads(re.search(r'id="data">(.*?)</script>', lesson.read_text("utf-8"))[1])


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a local file. The page must log nothing, open no dialog and ask for no other file."""
    pages, problems = [], []

    def visit(path, width=1280, scheme="light"):
        page = browser.new_page(
            viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True
        )
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []
