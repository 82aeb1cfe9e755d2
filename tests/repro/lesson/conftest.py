import json
import re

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
