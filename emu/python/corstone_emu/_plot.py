"""Bar charts as SVG, which a notebook shows with no plotting library."""

from __future__ import annotations

import html

ROW_HEIGHT = 20
LABEL_WIDTH = 200
BAR_WIDTH = 140
VALUE_WIDTH = 70
COLOURS = ("#4477aa", "#ee6677", "#228833")


def bar_charts(labels: list[str], charts: dict[str, list[float]]) -> str:
    """The charts stand side by side, and share a row for each label. Text takes the page's colour."""
    shapes = [text(0, row, label) for row, label in enumerate(labels, 1)]
    for number, (title, values) in enumerate(charts.items()):
        left = LABEL_WIDTH + number * (BAR_WIDTH + VALUE_WIDTH)
        shapes.append(f'<g font-weight="bold">{text(left, 0, title)}</g>')
        largest = max(values, default=0) or 1
        for row, value in enumerate(values, 1):
            width = BAR_WIDTH * value / largest
            box = f'x="{left}" y="{row * ROW_HEIGHT + 3}" width="{width:.1f}" height="{ROW_HEIGHT - 6}"'
            shapes.append(f'<rect {box} fill="{COLOURS[number % len(COLOURS)]}"/>')
            shapes.append(text(left + width + 4, row, f"{value:,.0f}" if value >= 100 else f"{value:.3g}"))
    size = f'width="{LABEL_WIDTH + len(charts) * (BAR_WIDTH + VALUE_WIDTH)}" height="{(len(labels) + 1) * ROW_HEIGHT}"'
    style = 'font-family="sans-serif" font-size="12" fill="currentColor"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>{"".join(shapes)}</svg>'


def text(left: float, row: int, words: str) -> str:
    return f'<text x="{left:.1f}" y="{(row + 1) * ROW_HEIGHT - 6}">{html.escape(words)}</text>'
