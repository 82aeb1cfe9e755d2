"""docs/api.md lists every public name as the code has it, and each can be read with `help`."""

import importlib
import inspect
import logging
import re

import pytest

from tests.support import ROOT

MODULES = ["taskgroup", "taskgroup.llvm", "repro", "repro.lesson", "stress"]


def rows(module):
    """The code spans in the first column of the module's table."""
    page = (ROOT / "docs/api.md").read_text("utf-8")
    section = page.partition(f"## `{module}`\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| \[?`([^`]+)`", section, re.M)


def public_objects(module):
    """Each exported name, and each method that one of those classes defines."""
    namespace = importlib.import_module(module)
    for name in namespace.__all__:
        thing = getattr(namespace, name)
        yield name, thing
        for member, value in vars(thing).items() if inspect.isclass(thing) else ():
            is_hook = issubclass(thing, logging.Handler)  # Only `logging` calls those methods.
            if inspect.isfunction(value) and not member.startswith("_") and not is_hook:
                yield f"{name}.{member}", value


def call(name, thing):
    """A call as the page spells it: without annotations, and without `self`."""
    parameters = list(inspect.signature(thing).parameters.values())[name.count(".") :]
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return name + str(inspect.Signature(bare)).replace("'", '"')


@pytest.mark.parametrize("module", MODULES)
def test_the_page_has_every_public_name_with_its_parameters(module):
    listed = {row.partition("(")[0]: row for row in rows(module)}
    objects = dict(public_objects(module))
    assert sorted(listed) == sorted(objects)
    for name, thing in objects.items():
        # A class that users never make stands without parameters.
        if "(" in listed[name] or not inspect.isclass(thing):
            assert listed[name] == call(name, thing)


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_its_source_and_a_docstring(module):
    for name, thing in public_objects(module):
        assert name.rpartition(".")[2] in inspect.getsource(thing)
        assert thing.__doc__, name


@pytest.mark.parametrize("module", MODULES)
def test_a_docstring_names_each_option(module):
    missing = [
        f"{name}: {parameter.name}"
        for name, thing in public_objects(module)
        if inspect.isfunction(thing)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.default is not parameter.empty and parameter.name not in thing.__doc__
    ]
    assert not missing
