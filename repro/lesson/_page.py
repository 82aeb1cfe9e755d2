"""Assemble one HTML file that needs nothing from outside, and in which all data stays text."""

import base64
import hashlib
import json
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from string import Template

from repro._support import printable


def one_line(text: str, limit: int = 300) -> str:
    """One line of a user's text, with what cannot be seen spelt as an escape, and not too long."""
    return printable(text[:limit].expandtabs(4)) + ("…" if len(text) > limit else "")


def _asset(name: str) -> str:
    return (files(__package__) / "_assets" / name).read_text(encoding="utf-8")


def page(name: str, title: str, words: Mapping[str, object], data: object) -> str:
    """The asset `name`.html with `words` filled in as text, and `name`.js to draw `data`."""
    title = one_line(title)
    filled = {key: escape(str(value)) for key, value in {**words, "title": title}.items()}
    script = _asset("viewer.js") + _asset(f"{name}.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_asset("page.html")).substitute(
        title=escape(title),
        digest=digest,
        style=_asset("page.css"),
        body=Template(_asset(f"{name}.html")).substitute(filled),
        # With no "<" in it, nothing can end the script element early.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )
