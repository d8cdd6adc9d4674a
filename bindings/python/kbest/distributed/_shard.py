"""One process's part of a sharded axis, and what it exchanges with the others."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from kbest._interop.torch import Torch
from kbest._operators import Operator
from kbest._selection import Selection, topk, topk_merge


class _Checker(Torch):
    only_checks = True

    def __init__(self) -> None:
        super().__init__(torch)
        self.shortcut = None


_CHECKER = _Checker()


def _is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def whole(value: Any) -> Any:
    """An argument that every process needs all of. It may be a DTensor."""
    return value.full_tensor() if _is_dtensor(value) else value


def _group_and_sizes(op: str, x: Any, dim: int) -> tuple[Any, list[int]]:
    """Of a DTensor."""
    split = [at for at, placement in enumerate(x.placements) if not placement.is_replicate()]
    if len(split) != 1 or not x.placements[split[0]].is_shard(dim):
        raise ValueError(
            f"{op}: the DTensor has placements {x.placements} but must have one Shard({dim}), and Replicate "
            "otherwise. For any other, pass its to_local() form and a group"
        )
    count, size = x.device_mesh.size(split[0]), x.shape[dim]
    most = -(-size // count)
    return x.device_mesh.get_group(split[0]), [min(most, max(size - most * at, 0)) for at in range(count)]


class Shard:
    """The shards lie end to end along `dim`, in the order of the group's ranks. Some may be empty.

    Attributes:
        local: Our part, with the sharded axis last.
        start: Where it starts in the whole axis.
        size, total: The size of our part, and of the whole axis.
        rank, count: Our place among the processes, and their number.
    """

    def __init__(self, op: str, x: Tensor, dim: int, group: Any, sizes: Sequence[int] | None) -> None:
        if not isinstance(x, Tensor):
            raise TypeError(f"{op}: the shard is of type {type(x).__name__} but must be a torch.Tensor")
        if not -x.dim() <= dim < x.dim():
            raise ValueError(f"{op}: dim is {dim} but the shard has shape {list(x.shape)}")
        self._dim = dim % x.dim()
        if _is_dtensor(x):
            if group is not None or sizes is not None:
                raise ValueError(f"{op}: a DTensor knows its group and sizes, so both must be None")
            group, sizes = _group_and_sizes(op, x, self._dim)
            x = x.to_local()
        self._group = group
        self.rank: int = distributed.get_rank(group)
        if self.rank < 0:
            raise ValueError(f"{op}: this process is not in the group")
        self.count: int = distributed.get_world_size(group)
        self.local = x.movedim(dim, -1)
        self.size: int = x.shape[dim]
        self._sizes = list(sizes) if sizes is not None else self._ask_sizes(op)
        if len(self._sizes) != self.count or min(self._sizes) < 0 or self._sizes[self.rank] != self.size:
            raise ValueError(
                f"{op}: sizes is {self._sizes} but must have one for each of {self.count} processes, "
                f"with {self.size} for rank {self.rank}"
            )
        self.start = sum(self._sizes[: self.rank])
        self.total = sum(self._sizes)

    def _ask_sizes(self, op: str) -> list[int]:
        rows = self.local.shape[:-1].numel()
        shapes = self.gather(torch.tensor([rows, self.size], device=self.local.device))[0]
        all_rows, sizes = shapes.T.tolist()
        if set(all_rows) != {rows}:
            raise ValueError(f"{op}: the shards have {all_rows} rows but must all have the same number")
        return list(sizes)

    def check(self, operator: Operator, *arguments: Any) -> None:
        """Has the operator check its call on the whole axis, which takes no memory.

        A wrong call so fails alike in every process, and leaves none waiting for the others.
        """
        stand_in = self.local.detach().new_empty(()).requires_grad_(self.local.requires_grad)
        shape = (*self.local.shape[:-1], self.total)
        operator.native(_CHECKER, stand_in.expand(shape).movedim(-1, self._dim), *arguments)

    def gather(self, *tensors: Tensor) -> list[Tensor]:
        """Each tensor of every process, along a new first axis. All travel in one message, as bytes.

        Give the wider types first, which keeps each aligned.
        """
        parts = [tensor.contiguous().view(-1).view(torch.uint8) for tensor in tensors]
        sizes = [len(part) for part in parts]
        gap = -sum(sizes) % 8
        message = torch.cat([*parts, parts[0].new_zeros(gap)])
        received = message.new_empty((self.count, len(message)))
        if not len(message):
            return [tensor.new_empty((self.count, *tensor.shape)) for tensor in tensors]
        distributed.all_gather_into_tensor(received.view(-1), message, group=self._group)
        return [
            part.view(tensor.dtype).view(self.count, *tensor.shape)
            for part, tensor in zip(received.split([*sizes, gap], 1), tensors, strict=False)
        ]

    def add_up(self, tensor: Tensor) -> Tensor:
        """The sum over all processes, in place."""
        distributed.all_reduce(tensor, group=self._group)
        return tensor

    def merge(self, values: Tensor, indices: Tensor, slots: int, k: int, largest: bool = True) -> Any:
        """The best k of all processes' candidates, of which each has at most `slots`. Index -1 is none."""
        # A message has the same size in every process, so a short list ends in empty slots.
        gap = (*values.shape[:-1], slots - values.shape[-1])
        if gap[-1]:
            values = torch.cat([values, values.new_empty(gap)], -1)
            indices = torch.cat([indices, indices.new_full(gap, -1)], -1)
        all_indices, all_values = self.gather(indices, values)
        starts = [sum(self._sizes[:rank]) for rank in range(self.count)]
        return topk_merge(all_values, all_indices, k, largest=largest, offsets=starts)

    def slots_for(self, k: int) -> int:
        return min(k, max(self._sizes))

    def best(self, x: Tensor, k: int, largest: bool = True) -> Selection[Tensor]:
        """topk along the whole last axis, of which x is our part."""
        own = topk(x, min(k, self.size), largest=largest, sorted=False)
        best: Selection[Tensor] = self.merge(*own, self.slots_for(k), k, largest)
        return best
