"""Checks and times one job after another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from .cases import Case
from .check import Reference
from .contenders import Contender, NativeContender, TorchContender
from .data import input_count, make_input
from .native import Library, NativeError, NotBuiltError, UnsupportedError
from .results import FAILED, FLOOR, KBEST, NOT_BUILT, OK, OURS, PLAIN, TORCH, UNSUPPORTED, WRONG, Job, Outcome
from .timing import Machine


class _Workload:
    def __init__(self, case: Case, device: torch.device) -> None:
        self.case = case
        self.inputs = [make_input(case, device, seed) for seed in range(input_count(case))]

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.inputs[0], self.case.k)


class Measurer:
    def __init__(self, machine: Machine, folders: Sequence[Path]) -> None:
        self._machine = machine
        self._folders = folders
        self._workload: _Workload | None = None

    def __call__(self, job: Job) -> Outcome:
        """Raises only when this process can no longer be trusted with the GPU."""
        try:
            outcome = self._measure(job)
        except UnsupportedError as error:
            outcome = Outcome(UNSUPPORTED, note=str(error))
        except NotBuiltError as error:
            outcome = Outcome(NOT_BUILT, note=str(error))
        except (NativeError, torch.OutOfMemoryError) as error:
            outcome = Outcome(FAILED, note=str(error))
        self._machine.synchronize()  # a sticky error belongs to this job, not the next
        return replace(outcome, gpu=self._machine.description)

    def _measure(self, job: Job) -> Outcome:
        name = KBEST if job.contender in OURS else job.contender
        library = None if name == TORCH else Library(name, self._folders)
        workload = self._load(job.case)
        contender: Contender
        if library is None:
            contender = TorchContender(job, workload.inputs)
        else:
            contender = NativeContender(job, workload.inputs, library, self._machine.stream)

        def fault() -> str | None:
            if name == FLOOR:
                return None
            return workload.reference.fault(contender.values, contender.index, job.is_sorted, name == KBEST)

        contender.poison()
        contender.run(0)
        if problem := fault():
            return Outcome(WRONG, note=f"{problem}. {contender.plan}")
        outcome = self._time(job, contender)
        if problem := fault():
            return Outcome(WRONG, note=f"after repeated calls, {problem}. {contender.plan}")
        return replace(outcome, scratch_bytes=contender.scratch_bytes, note=contender.plan)

    def _time(self, job: Job, contender: Contender) -> Outcome:
        if job.contender == PLAIN and isinstance(contender, NativeContender):
            contender.poison()
            self._machine.synchronize()  # plain calls go to another stream
            cost = contender.host_cost()
            return Outcome(
                OK,
                us=cost.call_us,
                launches=cost.launches,
                launches_us=cost.launches_us,
                end_to_end_us=cost.end_to_end_us,
            )
        return Outcome(OK, us=self._machine.time(contender.run, input_count(job.case), contender.poison))

    def _load(self, case: Case) -> _Workload:
        case = replace(case, family="")  # families share the inputs of a shape
        if self._workload is None or self._workload.case != case:
            self._workload = None  # frees the old inputs first
            self._workload = _Workload(case, self._machine.device)
        return self._workload
