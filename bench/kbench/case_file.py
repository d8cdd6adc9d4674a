"""Cases to and from the cells of a CSV row."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path

from .cases import DATA_KINDS, DTYPES, Case, Recorded
from .csv_input import InputError, number, one_of, read_rows, whole_number

BUNDLED_CASES = Path(__file__).parent.parent / "cases.csv"
CPU_CASES = BUNDLED_CASES.with_name("cpu-cases.csv")  # further shapes, at the edges of the CPU's kernels
CASE_COLUMNS = [f.name for f in (*fields(Case), *fields(Recorded)) if f.name != "recorded"]
_LONGEST_ROW = 2**31 - 1
_SHORT_NAMES = {info.long_name: name for name, info in DTYPES.items()}
_NO_TIME = ("-", "na", "n/a", "#n/a", "nan", "null", "none")


def read_cases(path: Path) -> list[Case]:
    # A misspelt column would otherwise have its default timed without a word.
    cases = read_rows(path, ("n", "k"), parse_case, allowed=[*CASE_COLUMNS, "note"])
    if not cases:
        raise InputError(f"{path} has no cases under its column names")
    return cases


def case_cells(case: Case) -> dict[str, object]:
    cells = asdict(case)
    recorded = cells.pop("recorded")
    return {**cells, **recorded}


def parse_case(cells: Mapping[str, str]) -> Case:
    def size(column: str, default: int | None, least: int = 1) -> int:
        if column not in cells:
            if default is None:
                raise ValueError(f"{column} is missing")
            return default
        value = whole_number(column, cells[column])
        if value < least:
            raise ValueError(f"{column} is {value} but must be at least {least}")
        return value

    def time(column: str) -> float | None:
        if column not in cells or cells[column].lower() in _NO_TIME:
            return None
        value = number(column, cells[column])
        if value <= 0:
            raise ValueError(f"{column} is {value} but must be positive")
        return value

    dtype = cells.get("dtype", "f32").lower()
    case = Case(
        family=cells.get("family", "custom").lower(),
        outer=size("outer", 1),
        n=size("n", None),
        inner=size("inner", 1),
        k=size("k", None),
        dtype=one_of("dtype", _SHORT_NAMES.get(dtype, dtype), DTYPES),
        data=one_of("data", cells.get("data", "normal").lower(), DATA_KINDS),
        offset=size("offset", 0, least=0),
        recorded=Recorded(
            floor_us=time("floor_us"),
            torch_us=time("torch_us"),
            best_sorted_us=time("best_sorted_us"),
            best_sorted_by=cells.get("best_sorted_by", ""),
            best_unsorted_us=time("best_unsorted_us"),
            best_unsorted_by=cells.get("best_unsorted_by", ""),
        ),
    )
    if case.k > case.n:
        raise ValueError(f"k is {case.k} but n is only {case.n}")
    if case.n > _LONGEST_ROW:
        raise ValueError(f"n is {case.n} but the limit is {_LONGEST_ROW}")
    return case
