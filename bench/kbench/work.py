"""An operator's inputs, contenders and check; and those of TopK, Sort and the operators along rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from .cases import Case
from .check import LOG_SLACK, differs, selection_fault
from .contenders import Answer, Arguments, Contender, InPython, NativeContender, NativeOperator
from .data import input_count, make_input
from .native import Library, UnsupportedError
from .operators import SORT, TOPK_FEW
from .results import COPY, FLOOR, INDICES, KBEST, MAXIMUM, NUMPY, OURS, TOPK, TORCH, Job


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

    entry = ""  # its name there, where several operators of the table share it

    def __init__(self, op: str, case: Case, device: torch.device) -> None:
        super().__init__(op, case, device, case.items)
        self.inputs = [self.make_input(seed) for seed in range(self.count)]

    def make_input(self, seed: int) -> torch.Tensor:
        return make_input(self.case, self.device, seed)

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        name, inputs, x = job.contender, self.inputs, self.inputs[0]
        if name == TORCH:
            return InPython(lambda which: self.in_torch(inputs[which]))
        if name == COPY:
            target = torch.empty_like(x)
            return InPython(lambda which: target.copy_(inputs[which]))
        if name == FLOOR:
            return NativeContender(
                job, inputs, selection(x, self.case.k), Library(FLOOR, folders), stream, {}
            )
        if name == KBEST:
            name, answer = self.entry or self.op, self.outputs(x)
        elif name == MAXIMUM:
            answer = {"values": x.new_empty(1, dtype=torch.float64)}
        else:
            answer = selection(x, self.case.k)
        library = Library("operators", folders)
        return NativeOperator(name, job, inputs, answer, library, stream, self.arguments())

    def check(self, job: Job, answer: Answer) -> str | None:
        return self.fault(answer) if job.contender == KBEST else None

    def arguments(self) -> Arguments:
        """What a native call takes besides its input and outputs."""
        return {}

    @abstractmethod
    def outputs(self, x: torch.Tensor) -> Answer: ...

    @abstractmethod
    def in_torch(self, x: torch.Tensor) -> Answer: ...

    @abstractmethod
    def fault(self, answer: Answer) -> str | None:
        """What is wrong with this as the answer for the first input, if anything."""


def selection(x: torch.Tensor, k: int) -> Answer:
    """Outputs for k items of each row."""
    values = x.new_empty((x.shape[0], k, x.shape[2]))
    return {"values": values, "index": torch.empty_like(values, dtype=torch.int32)}


def _in_numpy(x: torch.Tensor, k: int, is_sorted: bool) -> Answer:
    rows = x.squeeze(2).numpy()
    index = np.argpartition(rows, -k, axis=1)[:, -k:]
    values = np.take_along_axis(rows, index, axis=1)
    if is_sorted:
        order = np.argsort(values, axis=1)[:, ::-1]
        values, index = (np.take_along_axis(part, order, axis=1) for part in (values, index))
    return {"values": torch.from_numpy(values), "index": torch.from_numpy(index)}


class _TopK(RowWork):
    entry = TOPK

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        name, inputs, k = job.contender, self.inputs, self.case.k
        if name == TORCH:
            return InPython(lambda which: self.in_torch(inputs[which], job.is_sorted))
        if name == NUMPY:
            if job.threads > 1 or self.case.dtype == "bf16":
                raise UnsupportedError("NumPy has one thread, and no bfloat16")
            return InPython(lambda which: _in_numpy(inputs[which], k, job.is_sorted))
        if job.threads:
            return super().contender(job, folders, stream)
        answer = self.outputs(inputs[0])
        if name == INDICES:
            del answer["values"]
        library = Library(KBEST if name in OURS else name, folders)
        return NativeContender(job, inputs, answer, library, stream, {})

    def check(self, job: Job, answer: Answer) -> str | None:
        if job.contender in (FLOOR, MAXIMUM):
            return None
        return self.fault(answer, job.is_sorted, exact=job.contender in OURS)

    def outputs(self, x: torch.Tensor) -> Answer:
        return selection(x, self.case.k)

    def in_torch(self, x: torch.Tensor, is_sorted: bool = True) -> Answer:
        # Without a trailing axis of one, as a user would call it.
        values, index = x.squeeze(2).topk(self.case.k, dim=1, sorted=is_sorted)
        return {"values": values, "index": index}

    def fault(self, answer: Answer, is_sorted: bool = True, exact: bool = True) -> str | None:
        parts = {
            part: tensor.reshape(self.case.outer, -1, self.case.inner) for part, tensor in answer.items()
        }
        return selection_fault(self.inputs[0], parts.get("values"), parts["index"], is_sorted, exact)


class _Sort(RowWork):
    def outputs(self, x: torch.Tensor) -> Answer:
        return selection(x, self.case.n)

    def in_torch(self, x: torch.Tensor) -> Answer:
        values, index = x.squeeze(2).sort(dim=1, descending=True, stable=True)
        return {"values": values, "index": index}

    def fault(self, answer: Answer) -> str | None:
        x = self.inputs[0]
        values, index = (answer[part].view(x.shape) for part in ("values", "index"))
        return selection_fault(x, values, index, is_sorted=True, exact=True)


# Each in torch, and the error allowed on a row of n normal items, beyond the rounding of the result.
_ALONG_ROWS: dict[str, tuple[Callable[[torch.Tensor, int], torch.Tensor], Callable[[int], float]]] = {
    "cumsum": (torch.cumsum, lambda n: 2e-5 * math.sqrt(n)),
    "log_softmax": (torch.log_softmax, lambda _: LOG_SLACK),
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

    def fault(self, answer: Answer) -> str | None:
        ((part, right),) = self.in_torch(self.inputs[0].double()).items()
        _, slack = _ALONG_ROWS[self.op]
        return differs("results", answer[part], right, slack(self.case.n))


ROW_WORK: dict[str, type[RowWork]] = {
    **dict.fromkeys((TOPK, TOPK_FEW), _TopK),
    SORT: _Sort,
    **dict.fromkeys(_ALONG_ROWS, _AlongRows),
}
