"""Checks and times one operator's job."""

from collections.abc import Callable

import torch

from ..contenders import NativeContender
from ..measure import Measurer
from ..native import Library
from ..results import FLOOR, KBEST, OK, TORCH, WRONG, Job, Outcome
from .native import NativeOperator
from .suites import COPY
from .work import make_work, selection


class OperatorMeasurer(Measurer):
    def _measure(self, job: Job) -> Outcome:
        case = job.case
        inputs = self._load(case).inputs
        work = make_work(case, self._machine.device)
        stream = self._machine.stream

        def time(run: Callable[[int], object], reset: Callable[[], None] = lambda: None) -> Outcome:
            run(0)  # loads the kernels
            return Outcome(OK, us=self._machine.time(run, len(inputs), reset))

        if job.contender == TORCH:
            return time(lambda which: work.in_torch(inputs[which]))
        if job.contender == COPY:
            target = torch.empty_like(inputs[0])
            return time(lambda which: target.copy_(inputs[which]))
        if job.contender == FLOOR:
            return time(NativeContender(job, inputs, Library(FLOOR, self._folders), stream).run)

        library = Library("operators", self._folders)
        is_subject = job.contender == KBEST
        name = case.family if is_subject else job.contender
        answer = work.outputs(inputs[0]) if is_subject else selection(inputs[0], case.k)
        ours = NativeOperator(library, name, case, inputs, work.beam_scores, answer, stream)
        outcome = time(ours.run, ours.poison)
        problem = work.fault(inputs[0], answer) if is_subject else None
        return Outcome(WRONG, note=problem) if problem else outcome
