"""Runs jobs in a child process, and replaces the child when a job crashes it, hangs it or spoils its GPU."""

import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from .results import FAILED, PEERS, SKIPPED, Job, Outcome

Measure = Callable[[Job], Outcome]

_START_S = 120


class WorkerError(Exception):
    """The child is of no more use."""


@dataclass(frozen=True)
class Limits:
    total_s: float
    job_s: float
    crashes: int


def supervise(
    jobs: Sequence[Job], start: Callable[[], Measure], limits: Limits
) -> Iterator[tuple[Job, Outcome]]:
    """Yields an outcome for each job. `start` runs in each child; WorkerError says that it failed."""
    deadline = time.monotonic() + limits.total_s
    crashes: Counter[tuple[str, str]] = Counter()
    worker = None
    try:
        for job in jobs:
            # kbest has different kernels for different families, so it gets a chance on each.
            culprit = (job.contender, "" if job.contender in PEERS else job.op + job.case.family)
            if time.monotonic() > deadline:
                outcome = Outcome(SKIPPED, note="the time limit had passed")
            elif crashes[culprit] >= limits.crashes:
                outcome = Outcome(SKIPPED, note="it had crashed too often")
            else:
                worker = worker or _Worker(start)
                try:
                    outcome = worker.measure(job, limits.job_s)
                except WorkerError as error:
                    outcome = Outcome(FAILED, note=str(error))
                    crashes[culprit] += 1
                    worker = None
            yield job, outcome
    finally:
        if worker:
            worker.stop()


class _Worker:
    def __init__(self, start: Callable[[], Measure]) -> None:
        # A fork need not import torch again. It works because the parent never touches CUDA.
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, start), daemon=True)
        self._process.start()
        theirs.close()
        self._receive(_START_S)

    def measure(self, job: Job, seconds: float) -> Outcome:
        self._pipe.send(job)
        return self._receive(seconds)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self, seconds: float) -> Outcome:
        try:
            reply = self._pipe.recv() if self._pipe.poll(seconds) else f"no answer in {seconds:g} s"
        except (EOFError, ConnectionError):
            self._process.join(seconds)
            reply = f"the process ended with status {self._process.exitcode}"
        if isinstance(reply, Outcome):
            return reply
        self.stop()
        raise WorkerError(reply)


def _serve(pipe: Connection, start: Callable[[], Measure]) -> None:
    try:
        measure = start()
        pipe.send(Outcome("ready"))
        # A fork holds the parent's end of the pipe too, so only this tells it that the parent is gone.
        while pipe.poll(_START_S):
            pipe.send(measure(pipe.recv()))
    except Exception as error:
        # A failed launch also breaks the capture around it, and the first error is the one that explains.
        cause = error.__context__ or error
        first_line = str(cause).partition("\n")[0]
        pipe.send(f"{type(cause).__name__}: {first_line}")
