"""Reads CSV as people and spreadsheets save it."""

import codecs
import csv
import math
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# The first cell of a comment or of a spreadsheet's sum, but not an error such as #N/A or #REF!.
_NO_DATA = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$).*|(?i:totals?|sum):?")


class InputError(Exception):
    """A mistake in a file or an option, with a message for the user."""


def read_rows(path: Path, required: Collection[str], parse: Callable[[Mapping[str, str]], T]) -> list[T]:
    """Parses each row below the first line that names the required columns.

    `parse` gets the cells that hold a value, by lower-case column name, and raises ValueError for a bad one.
    """
    lines = _decode(path).splitlines()
    start, delimiter, header = _find_header(path, lines, required)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or _NO_DATA.fullmatch(cells[0]) or _names(cells) == header:
                continue
            if any(cells[len(header) :]):
                raise ValueError(f"{len(cells)} cells under {len(header)} column names")
            named = zip(header, cells, strict=False)
            rows.append(parse({name: cell for name, cell in named if cell}))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}") from None
    return rows


def number(column: str, text: str) -> float:
    """Reads 1234.5, 1234,5, 1,234.5, 1.234,5 or 1 234,5, and refuses 1,234, which has two readings."""
    digits = re.sub(r"[\s_'\N{RIGHT SINGLE QUOTATION MARK}]", "", text)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        raise ValueError(f"{column} is '{text}', which is ambiguous: use a decimal point and no grouping")
    if grouped := re.fullmatch(r"\d{1,3}(?:([.,])\d{3})(?:(?:\1\d{3})+|(?:\1\d{3})*(?!\1)[.,]\d+)", digits):
        digits = digits.replace(grouped[1], "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{column} is '{text}', which is not a number")
    return value


def whole_number(column: str, text: str) -> int:
    """Also reads 2^20 and 32,000. Refuses 32.000, which may be 32."""
    if power := re.fullmatch(r"2\^(\d\d?)", text):
        return 1 << int(power[1])
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"{column} is '{text}', which is ambiguous: write it with digits only")
    value = number(column, text.replace(",", "") if re.fullmatch(r"\d{1,3},\d{3}", text) else text)
    if not value.is_integer():
        raise ValueError(f"{column} is '{text}', which is not a whole number")
    return int(value)


def _decode(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive: save it as CSV")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _find_header(path: Path, lines: list[str], required: Collection[str]) -> tuple[int, str, list[str]]:
    for line_number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            header = _names([cell.strip().strip('"') for cell in line.split(delimiter)])
            if set(required) <= set(header):
                for name in filter(None, header):
                    if header.count(name) > 1:
                        raise InputError(f"{path}, line {line_number}: two columns are named {name}")
                return line_number, delimiter, header
    raise InputError(f"{path}: no line names the columns {' and '.join(required)}")
