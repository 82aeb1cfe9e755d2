"""`python -m repro._demo.svg FILE` draws the demo's picture of the hang, from a run.

The file stands alone. Rich's own export is not used, since that fetches a font.
"""

import re
import sys
from html import escape
from pathlib import Path

from rich.console import Console

from repro._demo.screen import picture
from repro._demo.story import find_hang

_CELL, _ROW, _MARGIN = 8.4, 20, 18
_INK, _DIM = "#e8e9ec", "#7d8492"
_COLOURS = {"blue": "#8db4ff", "magenta": "#d5a6f7", "cyan": "#6dd4d6", "red": "#ff9a90"}


def render() -> str:
    lines = list(picture(find_hang()))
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
                texts.append(
                    f'<text x="{_MARGIN + (column + phrase.start()) * _CELL:.1f}" '
                    f'y="{_MARGIN - 5 + row * _ROW}" textLength="{len(phrase[0]) * _CELL:.1f}" '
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
