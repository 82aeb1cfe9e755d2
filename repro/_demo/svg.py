"""`python -m repro._demo.svg FILE` draws the demo's picture of the hang, from a run.

The file stands alone. Rich's own export is not used, since that fetches a font.
"""

import re
import sys
from html import escape
from pathlib import Path

from rich.console import Console
from rich.text import Text

from repro._demo.screen import introduction, picture
from repro._demo.session import SharedSession
from repro._demo.story import find_hang

_CELL, _ROW, _MARGIN = 8.4, 20, 18
_INK, _DIM, _LINE = "#e8e9ec", "#9aa1ae", "#454b57"
_COLOURS = {"blue": "#8db4ff", "magenta": "#d5a6f7", "cyan": "#6dd4d6", "red": "#ff9a90"}


def _rule(phrase: str, x: float, bottom: int) -> str:
    """The table's own characters as unbroken lines, or "" for anything else."""
    if phrase == "|":
        path = f"M{x + _CELL / 2:.1f} {bottom}v-{_ROW}"
    elif phrase.startswith("---"):
        crossings = (x + (cross.start() + 0.5) * _CELL for cross in re.finditer(r"\+", phrase))
        path = f"M{x:.1f} {bottom - _ROW // 2}h{len(phrase) * _CELL:.1f}"
        path += "".join(f"M{at:.1f} {bottom}v-{_ROW}" for at in crossings)
    else:
        return ""
    return f'<path d="{path}" stroke="{_LINE}"/>'


def render() -> str:
    with SharedSession() as session:
        found = find_hang(session)
    lines = [*introduction("The hang."), Text(), *picture(found)]
    console = Console()
    texts = []
    for row, line in enumerate(lines, 1):
        column = 0
        for segment in line.render(console):
            style = console.get_style(line.style) + segment.style
            fill = _COLOURS[style.color.name] if style.color else _DIM if style.dim else _INK
            weight = ' font-weight="bold"' if style.bold else ""
            # Each phrase is placed and sized, so that columns line up in any monospace font.
            for phrase in re.finditer(r"\S+(?: \S+)*", segment.text):
                x, y = _MARGIN + (column + phrase.start()) * _CELL, _MARGIN + row * _ROW
                length = len(phrase[0]) * _CELL
                texts.append(
                    _rule(phrase[0], x, y)
                    or f'<text x="{x:.1f}" y="{y - 5}" textLength="{length:.1f}" '
                    f'fill="{fill}"{weight}>{escape(phrase[0])}</text>'
                )
            column += len(segment.text)
    width = round(2 * _MARGIN + max(map(len, lines)) * _CELL)
    height = 2 * _MARGIN + len(lines) * _ROW
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" font-family="monospace" font-size="14">',
            "<title>Nested parallel loops deadlock, step by step, one column per thread</title>",
            '<rect width="100%" height="100%" rx="10" fill="#191c22"/>',
            *texts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m repro._demo.svg FILE.svg")
    Path(sys.argv[1]).write_text(render(), encoding="utf-8")
