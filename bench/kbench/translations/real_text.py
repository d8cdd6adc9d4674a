"""A trained model on real sentences, from text to text, with each figure from a process of its own."""

import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..csv_input import InputError
from . import TITLES, Plan, WrongError
from .folders import Folders
from .models import TRAINED
from .tables import header, ratio, row

TASK = "translate English to German: "
_FIRST_SENTENCE = "We are looking for the best words."
# The contenders round differently, so their translations differ a little.
_TOKEN_TOLERANCE = 0.05


def _run(job: dict[str, Any], batches: list[list[str]]) -> dict[str, Any]:
    ended = subprocess.run(
        [sys.executable, "-m", f"{__package__}.fresh_process"],
        input=json.dumps(job | {"batches": batches, "started": time.monotonic()}),
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])},
        check=False,
    )
    if ended.returncode != 0:
        raise WrongError(f"{TITLES[job['contender']]} stopped: {ended.stderr[-500:]}")
    return dict(json.loads(ended.stdout))


def _jobs(kind: str, plan: Plan, folders: Folders) -> dict[str, dict[str, Any]]:
    job = {
        "folder": str(folders.trained(TRAINED)),
        "task": TASK,
        "type": kind,
        "threads": plan.threads,
        "vectors": plan.vectors,
        "build": str(plan.build),
        "processor_time": plan.processor_time,
    }
    jobs = {"translator": job} if "translator" in plan.contenders else {}
    if plan.has_peer and kind in importlib.import_module("ctranslate2").get_supported_compute_types("cpu"):
        jobs["ctranslate2"] = job | {"converted": str(folders.trained_converted(TRAINED, kind))}
    return {name: one | {"contender": name} for name, one in jobs.items()}


def _row(title: str, kind: str, figures: dict[str, dict[str, Any]], field: str, form: str) -> str:
    ours, theirs = (figures.get(name, {}).get(field) for name in ("translator", "ctranslate2"))
    cells = (None if one is None else format(one, form) for one in (ours, theirs))
    return row(title, kind, *cells, ratio(theirs, ours))


def run(plan: Plan, folders: Folders) -> Iterator[str]:
    lines = [line for line in plan.text.read_text(encoding="utf-8").split("\n") if line.strip()]
    if not lines:
        raise InputError(f"{plan.text} has no text")
    lines = lines[:: max(len(lines) // plan.lines, 1)][: plan.lines]
    yield header(f"{len(lines)} lines", "Type", TITLES["translator"], TITLES["ctranslate2"], "Gain")
    for kind in plan.types:
        jobs = _jobs(kind, plan, folders)
        starts = {
            name: {"whole": min(_run(job, [[_FIRST_SENTENCE]])["whole"] for _ in range(plan.rounds))}
            for name, job in jobs.items()
        }
        yield _row("From the start to the first translation, s", kind, starts, "whole", ".2f")
        for title, batches in (("One at a time", [[line] for line in lines]), ("In batches", [lines])):
            figures = {name: _run(job, batches) for name, job in jobs.items()}
            tokens = {TITLES[name]: one["tokens"] for name, one in figures.items()}
            if tokens and max(tokens.values()) > (1 + _TOKEN_TOLERANCE) * min(tokens.values()):
                raise WrongError(f"the contenders wrote unlike numbers of tokens: {tokens}")
            yield _row(f"{title}, s", kind, figures, "work", ".2f")
            yield _row(f"{title}, peak MiB", kind, figures, "peak", ".0f")
