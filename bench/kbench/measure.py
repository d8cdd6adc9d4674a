"""Checks and times one job after another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from .beam_step_work import BeamStepWork
from .cases import Case
from .contenders import Contender, NativeContender
from .decoding_work import DECODING_WORK
from .native import NativeError, NotBuiltError, UnsupportedError
from .operators import ADMIT, BEAM_STEPS, SAMPLERS
from .results import FAILED, NOT_BUILT, OK, PLAIN, UNSUPPORTED, WRONG, Job, Outcome
from .sample_work import SampleWork
from .timing import Machine, time_on_host
from .work import ROW_WORK, Work

WORK: dict[str, Callable[[str, Case, torch.device], Work]] = {
    **ROW_WORK,
    **dict.fromkeys(BEAM_STEPS, BeamStepWork),
    **dict.fromkeys(SAMPLERS, SampleWork),
    **DECODING_WORK,
}


class Measurer:
    def __init__(self, machine: Machine, folders: Sequence[Path]) -> None:
        self._machine = machine
        self._folders = folders
        self._work: Work | None = None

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
        return replace(outcome, machine=self._machine.description)

    def _measure(self, job: Job) -> Outcome:
        work = self._load(job)
        contender = work.contender(job, self._folders, self._machine.stream)
        contender.poison()
        contender.run(0)
        if problem := work.check(job, contender.answer):
            return Outcome(WRONG, note=f"{problem}. {contender.plan}")
        outcome = self._time(job, contender, work.count)
        if problem := work.check(job, contender.answer):
            return Outcome(WRONG, note=f"after repeated calls, {problem}. {contender.plan}")
        return replace(outcome, scratch_bytes=contender.scratch_bytes, note=contender.plan)

    def _time(self, job: Job, contender: Contender, inputs: int) -> Outcome:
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
        if job.op == ADMIT:
            return Outcome(OK, us=time_on_host(self._machine, contender))
        return Outcome(OK, us=self._machine.time(contender, inputs))

    def _load(self, job: Job) -> Work:
        case = replace(job.case, family="")  # families share the inputs of a shape
        if self._work is None or (self._work.op, self._work.case) != (job.op, case):
            self._work = None  # frees the old inputs first
            self._work = WORK[job.op](job.op, case, self._machine.device)
        return self._work
