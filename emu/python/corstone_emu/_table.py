"""Rows that a terminal and a notebook both show as a table."""

from __future__ import annotations

import html
from typing import Any, Iterable, List, TypeVar

Row = TypeVar("Row")


class Table(List[Row]):
    """A list of data classes that shows itself as a table. `pandas.DataFrame` takes it as it is."""

    def __init__(self, rows: Iterable[Row], columns: Iterable[str], caption: str = "") -> None:
        super().__init__(rows)
        self._columns = list(columns)
        self._caption = caption

    def _cells(self) -> tuple[list[list[str]], list[bool]]:
        """The headings and the rows, and whether each column has numbers. An empty column is left out."""
        columns = {name: [getattr(row, name) for row in self] for name in self._columns}
        columns = {name: values for name, values in columns.items() if any(value is not None for value in values)}
        texts = [[name.replace("_", " "), *map(cell_text, values)] for name, values in columns.items()]
        are_numbers = [any(type(value) in (int, float) for value in values) for values in columns.values()]
        return [list(line) for line in zip(*texts)], are_numbers

    def __repr__(self) -> str:
        lines, are_numbers = self._cells()
        widths = [max(map(len, column)) for column in zip(*lines)]
        formats = [f"{'>' if is_number else '<'}{width}" for is_number, width in zip(are_numbers, widths)]
        rows = ["  ".join(map(format, line, formats)).rstrip() for line in lines]
        return "\n".join(filter(None, [*rows, self._caption]))

    def _repr_html_(self) -> str:
        lines, are_numbers = self._cells()
        rows = []
        for number, line in enumerate(lines):
            tag = "td" if number else "th"
            cells = [
                f'<{tag} style="text-align:{"right" if is_number else "left"}">{html.escape(text)}</{tag}>'
                for text, is_number in zip(line, are_numbers)
            ]
            rows.append(f"<tr>{''.join(cells)}</tr>")
        return f"<table>{''.join(rows)}</table><p>{html.escape(self._caption)}</p>"


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.3f}" if isinstance(value, float) else str(value)
