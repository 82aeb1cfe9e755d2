import importlib
import sys
import textwrap

import pytest


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes a module, the user's or an installed one, and forgets it after the test."""
    names = []

    def write(name, source, installed=False):
        folder = tmp_path / ("site-packages" if installed else "project")
        file = folder.joinpath(*name.split(".")).with_suffix(".py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(folder)
        names.append(name.removesuffix(".__init__"))
        return lambda: importlib.import_module(name.removesuffix(".__init__"))

    yield write
    for name in names:
        sys.modules.pop(name, None)
