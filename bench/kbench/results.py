"""One measurement, and the CSV file of them."""

import csv
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TextIO

from .case_file import CASE_COLUMNS, case_cells, parse_case
from .cases import Case
from .csv_input import InputError, read_rows

KBEST = "kbest"
PLAIN = "kbest_plain"  # with no graph, stream or scratch from the caller
INDICES = "kbest_indices"  # writes no values
FORCED = ("kbest_heap", "kbest_radix", "kbest_sort")
TOPK = "topk"
# What an operator is set beside: one read of its input, on a GPU and on the CPU; a copy of it; torch on a
# padded vocabulary; the same call of ours without its option; or our TopK.
FLOOR, MAXIMUM, COPY, ALIGNED, WITHOUT, _ = BASELINES = (
    "floor",
    "maximum",
    "copy",
    "aligned",
    "without",
    TOPK,
)
TORCH = "torch"
NUMPY = "numpy"
FLASHINFER_SAMPLE = "flashinfer_sample"
GPU_TOPK_PEERS = (
    "cub_sort",
    "cub",
    "cub_batched",
    "raft_radix",
    "raft_warpsort",
    "flashinfer",
    "flashinfer_cluster",
)
PEERS = (TORCH, NUMPY, *GPU_TOPK_PEERS, FLASHINFER_SAMPLE)
OURS = (KBEST, PLAIN, INDICES, *FORCED)
CONTENDERS = (*OURS, *BASELINES, *PEERS)

OK = "ok"
UNSUPPORTED = "unsupported"
NOT_BUILT = "not built"
WRONG = "wrong"
FAILED = "failed"
SKIPPED = "skipped"


@dataclass(frozen=True)
class Job:
    suite: str
    case: Case
    contender: str
    is_sorted: bool = True
    op: str = TOPK
    threads: int = 0  # on the CPU; 0 is the GPU
    vectors: str = ""  # the CPU's instruction set, if not its best

    def __str__(self) -> str:
        return f"{self.case}{'' if self.is_sorted else ' unsorted'}"


@dataclass(frozen=True)
class Outcome:
    status: str
    us: float | None = None  # a call's time; for PLAIN, on the host
    scratch_bytes: int | None = None
    launches: int | None = None  # this and the next two are for PLAIN only
    launches_us: float | None = None
    end_to_end_us: float | None = None
    machine: str = ""
    note: str = ""  # kbest's plan, or why there is no time


Results = dict[Job, Outcome]

_COLUMNS = [
    "suite",
    "op",
    *CASE_COLUMNS,
    "contender",
    "sorted",
    "threads",
    "vectors",
    *(f.name for f in fields(Outcome)),
]


class ResultWriter:
    """Flushes each row, so that a run that is cut short keeps what it measured."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
        self._writer.writeheader()

    def write(self, job: Job, outcome: Outcome) -> None:
        cells = {name: round(v, 3) if isinstance(v, float) else v for name, v in asdict(outcome).items()}
        cells["note"] = " ".join(outcome.note.split())
        cells |= {name: getattr(job, name) for name in ("suite", "op", "contender", "threads", "vectors")}
        cells["sorted"] = int(job.is_sorted)
        self._writer.writerow(case_cells(job.case) | cells)
        self._file.flush()


def read_results(paths: list[Path]) -> Results:
    """A later file's row replaces an earlier one's, so that fresh kbest times can meet older peer times."""
    results = dict(row for path in paths for row in read_rows(path, ("suite", "contender", "status"), _parse))
    if not results:
        raise InputError(f"{paths[0]} holds no results")
    return results


def _parse(cells: Mapping[str, str]) -> tuple[Job, Outcome]:
    def real(column: str) -> float | None:
        return float(cells[column]) if column in cells else None

    def whole(column: str) -> int | None:
        return int(cells[column]) if column in cells else None

    for column in ("suite", "contender", "sorted", "status"):
        if column not in cells:
            raise ValueError(f"{column} is missing")
    job = Job(
        cells["suite"],
        parse_case(cells),
        cells["contender"],
        cells["sorted"] == "1",
        cells.get("op", TOPK),
        whole("threads") or 0,
        cells.get("vectors", ""),
    )
    return job, Outcome(
        status=cells["status"],
        us=real("us"),
        scratch_bytes=whole("scratch_bytes"),
        launches=whole("launches"),
        launches_us=real("launches_us"),
        end_to_end_us=real("end_to_end_us"),
        machine=cells.get("machine", ""),
        note=cells.get("note", ""),
    )
