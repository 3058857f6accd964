"""Text tables as people and spreadsheets save them."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

EMPTY = "n/a"
_NOT_TEXT = ("=", "+", "-", "@", '"')  # with these, a cell starts a formula or a quotation
_DECIMAL = re.compile(r"[+-]?\d+([.,])\d+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


class Row(dict[str, str]):
    """A table's row by column name, which knows where it stood. An empty cell is ``"n/a"``."""

    place = ""
    decimal_marks = frozenset(".")

    def error(self, problem: str) -> ValueError:
        """Return an error that names the file and the line."""
        return ValueError(f"{self.place}: {problem}")

    def number(self, column: str) -> float:
        """Return a cell as a number, with a decimal point or a decimal comma."""
        text = self[column]
        if (found := _MAYBE_THOUSANDS.fullmatch(text)) and {found[1]} != self.decimal_marks:
            raise self.error(
                f"the {column} {text!r} may hold decimals or thousands. "
                "Save the table with tabs, decimal points and no grouping of digits."
            )
        try:
            value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"the {column} {text!r} is not a number. Write it like 12.5.")
        return value


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Collection[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> list[Row]:
    """Read the rows under the line that names the required columns; skip empty rows.

    Required and optional columns are found in any order and case, and under their ``aliases``.
    Others keep their spelling.
    Between tabs, as in BIDS, quotation marks are text unless the column names have them too.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    start, delimiter, columns = _header(
        path, lines, required, {*required, *optional}, aliases or {}
    )
    literal = delimiter == "\t" and '"' not in lines[start - 1]
    rows = []
    for number, line in enumerate(lines[start:], start + 1):
        row = Row(dict.fromkeys(filter(None, columns), EMPTY))
        row.place = f"{path}, line {number}"
        cells = _cells(line, delimiter)
        if literal and not any("\t" in cell for cell in cells if _closed(cell)):
            written = [cell.strip() for cell in line.split("\t")]
            cells = [
                _cells(cell, "\t")[0] if _is_wrapped(cell, column, required, optional) else cell
                for column, cell in zip_longest(columns, written, fillvalue="")
            ]
        for column, cell in zip(columns + [""] * len(cells), cells, strict=False):
            if cell and not column:
                raise row.error(f"{cell!r} stands under no column's name.")
            if not _closed(cell):
                raise row.error("a cell has an unclosed quote, or spans several lines.")
            if cell and cell.casefold() != EMPTY:
                row[column] = cell
        if any(cells):
            rows.append(row)
    # Where no number shows the decimal mark, semicolons do: they go with a decimal comma.
    plain = (row[c] for row in rows for c in required if not _MAYBE_THOUSANDS.fullmatch(row[c]))
    marks = {found[1] for found in map(_DECIMAL.fullmatch, plain) if found}
    for row in rows:
        row.decimal_marks = frozenset(marks or ("," if delimiter == ";" else "."))
    return rows


def _cells(line: str, delimiter: str) -> list[str]:
    """Split a line by the rules of CSV. A cell whose quote is not closed ends in a line break."""
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() if _closed(cell) else cell for cell in cells]


def _closed(cell: str) -> bool:
    return not cell.endswith("\n")


def _is_wrapped(cell: str, column: str, required: Sequence[str], optional: Collection[str]) -> bool:
    """Tell a spreadsheet's quotes, which would hide a value or a bad mark, from those of a text."""
    if column in optional:
        return cell.casefold().startswith('"bad') and cell.endswith('"')
    return column in required and cell.startswith('"')


def _header(
    path: Path,
    lines: list[str],
    required: Sequence[str],
    known: set[str],
    aliases: Mapping[str, str],
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, 1):
        for delimiter in "\t,; ":
            cells = _cells(line, delimiter)
            plain = ["_".join(cell.casefold().split()) for cell in cells]
            for alias, name in aliases.items():
                if alias in plain and name not in plain:
                    plain[plain.index(alias)] = name
            if set(required) <= set(plain):
                names = [p if p in known else c.strip() for p, c in zip(plain, cells, strict=True)]
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise ValueError(f"{path} has two columns named {twice.pop()!r}. Keep one.")
                return number, delimiter, names
    raise ValueError(
        f"{path} has no line that names the columns {', '.join(required)}, separated by tabs, "
        f"commas or semicolons. It starts with {''.join(lines[:1]).strip()[:80]!r}."
    )


def write_table(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()
) -> None:
    """Write rows as BIDS wants them: UTF-8, tabs, and "n/a" for what is absent.

    A .csv file gets commas, and the byte order mark by which spreadsheets know UTF-8.
    """
    rows = list(rows)
    columns = columns or list(dict.fromkeys(column for row in rows for column in row))
    lines = (
        [re.sub(r"[\t\r\n]", " ", "" if cell is None else str(cell)) or EMPTY for cell in cells]
        for cells in [columns, *(map(row.get, columns) for row in rows)]
    )
    commas = path.suffix.lower() == ".csv"
    with path.open("w", encoding="utf-8-sig" if commas else "utf-8", newline="") as file:
        if commas:
            csv.writer(file).writerows(lines)
        else:
            file.writelines("\t".join(cells) + "\n" for cells in lines)


def as_text(cell: object) -> object:
    """Put an apostrophe before what a spreadsheet would not take as text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_NOT_TEXT) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell
