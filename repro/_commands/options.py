"""The options that several commands take."""

from typing import Any

import click

from repro._catalog import RUNTIMES, Shape, parse_shape

MAX_WORKERS = 1024
RUNTIME = click.Choice(list(RUNTIMES))


class _Workers(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value)
        if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MAX_WORKERS):
            self.fail(f"{text!r} is not a whole number from 1 to {MAX_WORKERS}", param, ctx)
        return int(text)


class _Shape(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "SHAPE"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Shape:
        return value if isinstance(value, tuple) else parse_shape(value)


WORKERS = _Workers()
SHAPE = _Shape()

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
)
