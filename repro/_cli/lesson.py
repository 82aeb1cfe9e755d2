"""`taskgroup-repro lesson`: write the teaching page."""

from pathlib import Path

import click

from repro._support import InputError
from repro.lesson import _render_lesson


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    default="lesson.html",
    show_default=True,
    help="The file to write.",
)
def lesson(output: Path) -> int:
    """Write a page on which you cause the hang yourself. It works offline."""
    try:
        if not output.parent.is_dir():  # say so now, not after the recording
            raise InputError(f"cannot write {output}: there is no folder {output.parent}")
        output.write_bytes(_render_lesson().encode())
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror or error}") from None
    click.echo(f"Wrote {output}. Open {output.resolve().as_uri()} in a browser.")
    return 0
