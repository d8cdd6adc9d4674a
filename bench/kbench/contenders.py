"""A contender bound to one job's inputs, with outputs and scratch of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch

from .cases import DTYPES, Case
from .native import Call, Filters, HostCost, Library, OperatorCall
from .results import FORCED, Job

# An operator's outputs by name. The native libraries take "values", "index" and "parents".
Answer = dict[str, torch.Tensor]
# Further fields of a native call.
Arguments = dict[str, torch.Tensor | Filters | float]


class Contender(ABC):
    plan = ""
    scratch_bytes: int | None = None
    drifts = False  # whether a call's time depends on the number of calls before it

    def __init__(self, answer: Answer) -> None:
        self.answer = answer

    @abstractmethod
    def run(self, which: int) -> None:
        """Enqueues a call on that input."""

    def repeat(self, which: int, times: int) -> None:
        for _ in range(times):
            self.run(which)

    def rewind(self, lead: int) -> None:  # noqa: B027
        """For one that drifts: goes back to `lead` calls before the one whose time is wanted."""

    def poison(self) -> None:
        for tensor in self.answer.values():
            tensor.fill_(torch.nan if tensor.is_floating_point() else -1)


class InPython(Contender):
    """`call(which)` may return its answer, which is then checked."""

    def __init__(self, call: Callable[[int], object]) -> None:
        super().__init__({})
        self._call = call

    def run(self, which: int) -> None:
        result = self._call(which)
        self.answer = result if isinstance(result, dict) else {}


class NativeContender(Contender):
    """A library that implements bench/native/contender.h."""

    def __init__(
        self,
        job: Job,
        inputs: Sequence[torch.Tensor],
        answer: Answer,
        library: Library,
        stream: int,
        arguments: Arguments,
    ) -> None:
        super().__init__(answer)
        self._inputs = inputs
        self._library = library
        self._call = Call(
            # FORCED follows TopKAlgorithm, whose first member is Auto.
            algorithm=FORCED.index(job.contender) + 1 if job.contender in FORCED else 0,
            sorted=job.is_sorted,
            input=inputs[0].data_ptr(),
            stream=stream,
            **_fields(job.case, answer, arguments),
        )
        self.plan = library.prepare(self._call)
        self.scratch_bytes = self._call.scratch_bytes
        # Never empty: CUB takes a null pointer for a question about the size.
        self._scratch = inputs[0].new_zeros(max(self._call.scratch_bytes, 1), dtype=torch.uint8)
        self._call.scratch = self._scratch.data_ptr()

    def run(self, which: int) -> None:
        self._call.input = self._inputs[which].data_ptr()
        self._library.run(self._call)

    def host_cost(self) -> HostCost:
        return self._library.host_cost(self._call)


class NativeOperator(Contender):
    """One of bench/native/operators.cpp."""

    def __init__(
        self,
        name: str,
        job: Job,
        inputs: Sequence[torch.Tensor],
        answer: Answer,
        library: Library,
        stream: int,
        arguments: Arguments,
    ) -> None:
        super().__init__(answer)
        self._arguments = arguments  # the call has only their addresses
        self._inputs = inputs
        self._library = library
        if job.vectors:
            library.use_vectors(job.vectors)
        self._call = OperatorCall(
            name=name.encode(),
            device=-1 if job.threads else 0,
            threads=job.threads,
            sorted=job.is_sorted,
            stream=stream,
            **_fields(job.case, answer, arguments),
        )

    def run(self, which: int) -> None:
        self.repeat(which, 1)

    def repeat(self, which: int, times: int) -> None:
        self._call.input = self._inputs[which].data_ptr()
        self._call.repeats = times
        self._library.run(self._call)


def _fields(case: Case, answer: Answer, arguments: Arguments) -> dict[str, object]:
    """Those that both kinds of native call have."""
    shape = {name: getattr(case, name) for name in ("outer", "n", "inner", "k")}
    given = {**shape, "data_type": DTYPES[case.dtype].code, **answer, **arguments}
    return {name: v.data_ptr() if isinstance(v, torch.Tensor) else v for name, v in given.items()}
