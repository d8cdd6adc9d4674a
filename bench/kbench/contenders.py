"""A contender bound to one job's inputs, with outputs and scratch of its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch

from .cases import DTYPES
from .native import Call, HostCost, Library
from .results import FORCED, Job


class Contender(ABC):
    plan = ""
    scratch_bytes: int | None = None

    def __init__(self, job: Job, inputs: Sequence[torch.Tensor], index_type: torch.dtype) -> None:
        self._inputs = inputs
        self.values = inputs[0].new_empty((job.case.outer, job.case.k, job.case.inner))
        self.index = torch.empty_like(self.values, dtype=index_type)

    @abstractmethod
    def run(self, which: int) -> None:
        """Enqueues a call on that input."""

    def poison(self) -> None:
        self.values.fill_(-99)
        self.index.fill_(-1)


class TorchContender(Contender):
    def __init__(self, job: Job, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__(job, inputs, torch.int64)
        self._job = job

    def run(self, which: int) -> None:
        # Without a trailing axis of one, as a user would call it.
        source, values, index = (t.squeeze(2) for t in (self._inputs[which], self.values, self.index))
        torch.topk(source, self._job.case.k, dim=1, sorted=self._job.is_sorted, out=(values, index))


class NativeContender(Contender):
    def __init__(self, job: Job, inputs: Sequence[torch.Tensor], library: Library, stream: int) -> None:
        super().__init__(job, inputs, torch.int32)
        case = job.case
        self._library = library
        self._call = Call(
            outer=case.outer,
            n=case.n,
            inner=case.inner,
            k=case.k,
            data_type=DTYPES[case.dtype].code,
            # FORCED follows TopKAlgorithm, whose first member is Auto.
            algorithm=FORCED.index(job.contender) + 1 if job.contender in FORCED else 0,
            sorted=job.is_sorted,
            input=inputs[0].data_ptr(),
            values=self.values.data_ptr(),
            index=self.index.data_ptr(),
            stream=stream,
        )
        self.plan = library.prepare(self._call)
        self.scratch_bytes = self._call.scratch_bytes
        # Never empty: CUB takes a null pointer for a question about the size.
        self._scratch = self.values.new_zeros(max(self._call.scratch_bytes, 1), dtype=torch.uint8)
        self._call.scratch = self._scratch.data_ptr()

    def run(self, which: int) -> None:
        self._call.input = self._inputs[which].data_ptr()
        self._library.run(self._call)

    def host_cost(self) -> HostCost:
        return self._library.host_cost(self._call)
