"""Each operator's inputs and contenders, and the check of an answer against double precision."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from .cases import Case
from .check import differs, is_outside, selection_fault
from .contenders import Answer, Contender, InPython, NativeOperator, NativeTopK
from .data import input_count, make_input
from .native import Library, UnsupportedError
from .operators import BEAM_STEP, SAMPLE, SORT, TOP_P, beams_of
from .results import COPY, FLOOR, KBEST, MAXIMUM, NUMPY, OURS, TOPK, TORCH, Job

# For log-probabilities computed in float32.
_LOG_SLACK = 1e-4


class Work(ABC):
    """One case of one operator. Calls rotate through `count` inputs; the first's answer is checked."""

    def __init__(self, op: str, case: Case, device: torch.device, items: int) -> None:
        self.op = op
        self.case = case
        self.device = device
        # The CPU is timed with warm caches.
        self.count = input_count(items) if device.type == "cuda" else 1

    @abstractmethod
    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender: ...

    @abstractmethod
    def check(self, job: Job, answer: Answer) -> str | None:
        """What is wrong with a contender's answer, if anything."""


class RowWork(Work):
    """An operator of bench/native/operators.cpp. An input `x` is [outer, n, inner]."""

    def __init__(self, op: str, case: Case, device: torch.device) -> None:
        super().__init__(op, case, device, case.items)
        self.inputs = [make_input(case, device, seed) for seed in range(self.count)]
        generator = torch.Generator(device).manual_seed(0)
        self.beam_scores = -torch.rand(
            (case.outer, beams_of(case) * (op == BEAM_STEP)), generator=generator, device=device
        )

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        name, inputs, x = job.contender, self.inputs, self.inputs[0]
        if name == TORCH:
            return InPython(lambda which: self.in_torch(inputs[which]))
        if name == COPY:
            target = torch.empty_like(x)
            return InPython(lambda which: target.copy_(inputs[which]))
        if name == FLOOR:
            return NativeTopK(job, inputs, selection(x, self.case.k), Library(FLOOR, folders), stream)
        if name == KBEST:
            name, tensors = self.op, self.outputs(x) | {"beam_scores": self.beam_scores}
        else:
            tensors = (
                {"values": x.new_empty(1, dtype=torch.float64)}
                if name == MAXIMUM
                else selection(x, self.case.k)
            )
        return NativeOperator(name, job, inputs, tensors, Library("operators", folders), stream)

    def check(self, job: Job, answer: Answer) -> str | None:
        return self.fault(self.inputs[0], answer) if job.contender == KBEST else None

    @abstractmethod
    def outputs(self, x: torch.Tensor) -> Answer: ...

    @abstractmethod
    def in_torch(self, x: torch.Tensor) -> Answer: ...

    @abstractmethod
    def fault(self, x: torch.Tensor, answer: Answer) -> str | None: ...


def make_row_work(op: str, case: Case, device: torch.device) -> RowWork:
    kinds: dict[str, type[RowWork]] = {TOPK: _TopK, BEAM_STEP: _BeamStep, SAMPLE: _Sample, SORT: _Sort}
    return kinds.get(op, _AlongRows)(op, case, device)


def selection(x: torch.Tensor, k: int) -> Answer:
    """Outputs for k items of each row."""
    values = x.new_empty((x.shape[0], k, x.shape[2]))
    return {"values": values, "index": torch.empty_like(values, dtype=torch.int32)}


class _TopK(RowWork):
    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        name, inputs, k = job.contender, self.inputs, self.case.k
        if name == TORCH:
            return InPython(lambda which: self.in_torch(inputs[which], job.is_sorted))
        if name == NUMPY:
            if job.threads > 1 or self.case.dtype == "bf16":
                raise UnsupportedError("NumPy has one thread, and no bfloat16")
            return InPython(lambda which: np.argpartition(inputs[which].squeeze(2).numpy(), -k, axis=1))
        if job.threads:
            return super().contender(job, folders, stream)
        return NativeTopK(
            job, inputs, self.outputs(inputs[0]), Library(KBEST if name in OURS else name, folders), stream
        )

    def check(self, job: Job, answer: Answer) -> str | None:
        if job.contender in (FLOOR, MAXIMUM, NUMPY):
            return None
        return self.fault(self.inputs[0], answer, job.is_sorted, exact=job.contender in OURS)

    def outputs(self, x: torch.Tensor) -> Answer:
        return selection(x, self.case.k)

    def in_torch(self, x: torch.Tensor, is_sorted: bool = True) -> Answer:
        # Without a trailing axis of one, as a user would call it.
        values, index = x.squeeze(2).topk(self.case.k, dim=1, sorted=is_sorted)
        return {"values": values, "index": index}

    def fault(
        self, x: torch.Tensor, answer: Answer, is_sorted: bool = True, exact: bool = True
    ) -> str | None:
        values, index = (answer[part].view(x.shape[0], -1, x.shape[2]) for part in ("values", "index"))
        return selection_fault(x, values, index, is_sorted, exact)


class _BeamStep(RowWork):
    def outputs(self, x: torch.Tensor) -> Answer:
        scores = x.new_empty((self.case.outer, self.case.k), dtype=torch.float32)
        words = torch.empty_like(scores, dtype=torch.int32)
        return {"values": scores, "index": words, "parents": torch.empty_like(words)}

    def in_torch(self, x: torch.Tensor) -> Answer:
        best, places = self._scores(x, torch.float32).topk(self.case.k)
        return {"values": best, "index": places % self._words, "parents": places // self._words}

    def fault(self, x: torch.Tensor, answer: Answer) -> str | None:
        words, parents = answer["index"].long(), answer["parents"].long()
        if is_outside(words, self._words) or is_outside(parents, beams_of(self.case)):
            return "a word or a parent is out of range or was not written"
        places = parents * self._words + words
        if bool((places.sort().values.diff() == 0).any()):
            return "a continuation appears twice"
        scores = self._scores(x, torch.float64)
        own = differs("scores of their words", answer["values"], scores.gather(1, places), _LOG_SLACK)
        return own or differs("best scores", answer["values"], scores.topk(self.case.k).values, _LOG_SLACK)

    @property
    def _words(self) -> int:
        return self.case.n // beams_of(self.case)

    def _scores(self, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        log_probs = x.view(self.case.outer, -1, self._words).log_softmax(2, dtype=dtype)
        return (log_probs + self.beam_scores.unsqueeze(2)).flatten(1)


class _Sample(RowWork):
    def outputs(self, x: torch.Tensor) -> Answer:
        log_probs = x.new_empty((self.case.outer, 1), dtype=torch.float32)
        return {"values": log_probs, "index": torch.empty_like(log_probs, dtype=torch.int32)}

    def in_torch(self, x: torch.Tensor) -> Answer:
        best, words = x.squeeze(2).topk(self.case.k)
        kept = _nucleus(best.softmax(1, dtype=torch.float32), TOP_P)
        # A race of exponentials draws with no check on the host, so it can be captured.
        slot = (kept / torch.empty_like(kept).exponential_()).argmax(1, keepdim=True)
        return {"values": kept.gather(1, slot).log(), "index": words.gather(1, slot)}

    def fault(self, x: torch.Tensor, answer: Answer) -> str | None:
        best, words = (part[:, : self.case.k] for part in x.squeeze(2).sort(descending=True, stable=True))
        probs = best.softmax(1, dtype=torch.float64)
        is_drawn = words == answer["index"]
        # Rounding may put a word on either side of the cut.
        lower, upper = (
            (_nucleus(probs, p) * is_drawn).sum(1, keepdim=True).log() for p in (TOP_P - 1e-5, TOP_P + 1e-5)
        )
        if bool(upper.isinf().any()):
            return "a word is outside the top k or the nucleus, or was not written"
        right = torch.where((answer["values"] - lower).abs() <= _LOG_SLACK, lower, upper)
        return differs("log-probabilities", answer["values"], right, _LOG_SLACK)


class _Sort(RowWork):
    def outputs(self, x: torch.Tensor) -> Answer:
        return selection(x, self.case.n)

    def in_torch(self, x: torch.Tensor) -> Answer:
        values, index = x.squeeze(2).sort(dim=1, descending=True, stable=True)
        return {"values": values, "index": index}

    def fault(self, x: torch.Tensor, answer: Answer) -> str | None:
        values, index = (answer[part].view(x.shape) for part in ("values", "index"))
        return selection_fault(x, values, index, is_sorted=True, exact=True)


# Each in torch, and the error allowed on a row of n normal items, beyond the rounding of the result.
_ALONG_ROWS: dict[str, tuple[Callable[[torch.Tensor, int], torch.Tensor], Callable[[int], float]]] = {
    "cumsum": (torch.cumsum, lambda n: 2e-5 * math.sqrt(n)),
    "log_softmax": (torch.log_softmax, lambda _: _LOG_SLACK),
    "sum": (torch.sum, lambda n: 2e-5 * math.sqrt(n)),
    "mean": (torch.mean, lambda n: 2e-5 / math.sqrt(n)),
    "max": (torch.amax, lambda _: 0),
    "argmax": (torch.argmax, lambda _: 0),
}


class _AlongRows(RowWork):
    def outputs(self, x: torch.Tensor) -> Answer:
        ((part, like),) = self.in_torch(x).items()
        return {part: like.new_empty(like.shape, dtype=torch.int32 if part == "index" else like.dtype)}

    def in_torch(self, x: torch.Tensor) -> Answer:
        function, _ = _ALONG_ROWS[self.op]
        return {"index" if self.op == "argmax" else "values": function(x.squeeze(2), 1)}

    def fault(self, x: torch.Tensor, answer: Answer) -> str | None:
        ((part, right),) = self.in_torch(x.double()).items()
        _, slack = _ALONG_ROWS[self.op]
        return differs("results", answer[part], right, slack(self.case.n))


def _nucleus(probs: torch.Tensor, top_p: float) -> torch.Tensor:
    kept = probs * (probs.cumsum(1) - probs < top_p)
    return kept / kept.sum(1, keepdim=True)
