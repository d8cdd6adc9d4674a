"""The exchanges of one call among the processes of a group, such that an error in one raises in all.

A collective hangs or gives nonsense unless every process enters it alike. So before each one, and at the end
of the call, the processes compare a digest of their call and of their error, if they have one. That message
has a fixed size, so it is safe however they differ.
"""

import builtins
import functools
import hashlib
import inspect
import json
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

import torch
from torch import Tensor, distributed

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def split_axes(dtensor: Any) -> list[int]:
    """The axes of its mesh along which the processes hold different data."""
    return [axis for axis, placement in enumerate(dtensor.placements) if not placement.is_replicate()]


def _first_difference(calls: list[dict[str, str]]) -> str | None:
    """A process that failed before it could describe its call has an empty one, which is left out."""
    described = [(rank, call) for rank, call in enumerate(calls) if call]
    for rank, call in described[1:]:
        first_rank, first = described[0]
        for name in first | call:
            if first.get(name) != call.get(name):
                return (
                    f"{name} is {first.get(name)} on rank {first_rank} and {call.get(name)} on rank {rank}, "
                    f"but the processes must all have the same {name}"
                )
    return None


class Peers:
    """A context for one call. An exception inside it, in any process, is raised in all.

    Attributes:
        call: What must be the same in every process, by name.
        rank, count: Our place among the processes, and their number.
    """

    def __init__(self, op: str, x: Any, group: Any) -> None:
        self.op = op
        self.call: dict[str, str] = {}
        # Even a DTensor with wrong placements needs a group, in which to report them.
        self._group = (
            x.device_mesh.get_group((split_axes(x) or [x.device_mesh.ndim - 1])[0])
            if is_dtensor(x)
            else group
        )
        self.rank: int = distributed.get_rank(self._group)
        if self.rank < 0:
            raise ValueError(f"{op}: this process is not in the group")
        self.count: int = distributed.get_world_size(self._group)
        # Digests travel on the CPU if the group can do that, since reading them from a GPU waits for it.
        on_cpu = "cpu:" in distributed.get_backend_config(self._group)
        self._device = "cpu" if on_cpu else x.device if isinstance(x, Tensor) and x.is_cuda else "cuda"
        self.can_compare: bool = on_cpu or not torch.cuda.is_current_stream_capturing()
        # False once the others have raised too, or a collective has failed, so that none listens any more.
        self._are_listening = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._are_listening and isinstance(error, Exception | None):
            self.compare(error=error)

    def compare(self, number: int = 0, error: Exception | None = None) -> list[int]:
        """Returns every process's `number`, or raises if their calls differ or another one has failed."""
        if self.count == 1 or not self.can_compare:
            return [number]
        kinds = (kind for kind in (TypeError, ValueError, MemoryError) if isinstance(error, kind))
        failure = None if error is None else (next(kinds, RuntimeError).__name__, str(error))
        report = json.dumps([self.call, failure]).encode()
        digest = int.from_bytes(hashlib.blake2b(report, digest_size=7).digest())
        header = torch.tensor([digest, len(report), number], device=self._device)
        digests, lengths, numbers = self._all_gather(header).T.tolist()
        if len(set(digests)) > 1:
            padded = torch.tensor(list(report.ljust(max(lengths))), dtype=torch.uint8, device=self._device)
            reports = [json.loads(bytes(row)) for row in self._all_gather(padded).tolist()]
            self._are_listening = False
            self._raise(reports, error)
        return list(numbers)

    def _raise(self, reports: list[Any], own_error: Exception | None) -> None:
        difference = _first_difference([call for call, _ in reports])
        if difference is None and own_error is not None:
            raise own_error
        kind, parts = "ValueError", [] if difference is None else [difference]
        for rank, (_, failure) in enumerate(reports):
            if failure is not None:
                kind, message = failure
                parts.append(f"rank {rank} failed: {message.removeprefix(f'{self.op}: ')}")
                break
        raise getattr(builtins, kind)(f"{self.op}: {'; '.join(parts)}") from own_error

    def _all_gather(self, message: Tensor, received: Tensor | None = None) -> Tensor:
        received = message.new_empty((self.count, len(message))) if received is None else received
        self._are_listening = False
        distributed.all_gather_into_tensor(received.view(-1), message, group=self._group)
        self._are_listening = True
        return received

    def gather(self, *tensors: Tensor) -> list[Tensor]:
        """Each tensor of every process, along a new first axis. All travel in one message, as bytes.

        Give the wider types first, which keeps each aligned.
        """
        parts = [tensor.contiguous().view(-1).view(torch.uint8) for tensor in tensors]
        sizes = [len(part) for part in parts]
        if not sum(sizes):
            return [tensor.new_empty((self.count, *tensor.shape)) for tensor in tensors]
        gap = -sum(sizes) % 8
        message = torch.cat([*parts, parts[0].new_zeros(gap)])
        # Nothing that can fail, such as an allocation, may come between the comparison and the collective.
        received = message.new_empty((self.count, len(message)))
        self.compare()
        self._all_gather(message, received)
        return [
            part.view(tensor.dtype).view(self.count, *tensor.shape)
            for part, tensor in zip(received.split([*sizes, gap], 1), tensors, strict=False)
        ]


def shares_signature_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Tells the other processes of a missing or unknown argument, for which `function` would never start."""
    signature = inspect.signature(function)
    first = next(iter(signature.parameters))

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            x = arguments[0] if arguments else keywords.get(first)
            with Peers(function.__name__, x, keywords.get("group")):
                raise TypeError(f"{function.__name__}: {error}") from None
        return function(*arguments, **keywords)

    return call
