"""One process's part of a sharded axis: where it lies, and how the parts' results are joined."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from kbest import _native
from kbest._frameworks import framework_of
from kbest._interop.torch import Torch
from kbest._operators import Operator
from kbest._selection import Selection, topk, topk_merge
from kbest.distributed._peers import Peers, is_dtensor, split_axes

Options = dict[str, Any]

NO_TOKEN = -1
TOKEN_LISTS = ("banned_tokens", "repeated_tokens")


class _Checker(Torch):
    only_checks = True

    def __init__(self) -> None:
        super().__init__(torch)
        self.shortcut = None


_CHECKER = _Checker()
_TORCH = framework_of(torch.empty(0))
# Any other argument is a number, even if it is given as a tensor.
_ARRAY_ARGUMENTS = {
    table: {"beam_scores", *(name for name, annotation, *_ in fields if "SupportsDLPack" in annotation)}
    for table, fields in _native.fields.items()
}


def _describe(value: Any, may_be_array: bool) -> str:
    """The same text for values that mean the same, such as 1 and 1.0. An array's items are not read."""
    if isinstance(value, Tensor) and (may_be_array or value.numel() != 1):
        placements = f" and placements {value.placements}" if is_dtensor(value) else ""
        return f"a {_TORCH.dtype_name(value.dtype)} tensor of shape {list(value.shape)}{placements}"
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    # dtype_name is str for all but a dtype. Only a wrong argument, such as a list, has a long text.
    return _TORCH.dtype_name(int(value) if isinstance(value, float) and value.is_integer() else value)[:80]


def _sizes_of_dtensor(op: str, x: Any, dim: int) -> list[int]:
    axes = split_axes(x)
    if len(axes) != 1 or not x.placements[axes[0]].is_shard(dim):
        raise ValueError(
            f"{op}: the DTensor has placements {x.placements} but must have one Shard({dim}), and Replicate "
            "otherwise. For any other, pass its to_local() form and a group"
        )
    count, size = x.device_mesh.size(axes[0]), x.shape[dim]
    most = -(-size // count)
    return [min(most, max(size - most * rank, 0)) for rank in range(count)]


def as_indices(indices: Tensor, index_dtype: Any) -> Tensor:
    return indices if index_dtype is None else indices.to(getattr(torch, _TORCH.dtype_name(index_dtype)))


def for_each_row(option: Tensor, logits: Tensor) -> Tensor:
    """An option such as [m] or [sentences, m], expanded to the logits' rows."""
    return option[(..., *[None] * (logits.dim() - option.dim()), slice(None))].expand(*logits.shape[:-1], -1)


def _as_matrix(option: Tensor, logits: Tensor) -> Tensor:
    return for_each_row(option, logits).unsqueeze(0).flatten(0, -2)


class Shard:
    """The shards lie end to end along `dim`, in the order of the group's ranks. Some may be empty.

    Attributes:
        local: Our part, with the sharded axis last.
        start: Where it starts in the whole axis.
        size, total: The size of our part, and of the whole axis.
    """

    def __init__(
        self, peers: Peers, x: Tensor, dim: int, sizes: Sequence[int] | None, call: dict[str, str]
    ) -> None:
        self.peers = peers
        self.local = x.movedim(dim, -1)
        self.size: int = x.shape[dim]
        peers.call = call | {
            "dim": str(dim),
            "number of rows": str(list(self.local.shape[:-1])),
            "dtype": _TORCH.dtype_name(x.dtype),
            "device type": x.device.type,
            "sizes": str(sizes),
        }
        if sizes is None and not peers.can_compare:
            raise ValueError(f"{peers.op}: sizes is None but must be given while a CUDA graph is captured")
        self._sizes = peers.compare(self.size) if sizes is None else sizes
        if len(self._sizes) != peers.count or min(self._sizes) < 0 or self._sizes[peers.rank] != self.size:
            raise ValueError(
                f"{peers.op}: sizes is {self._sizes} but must have one for each of {peers.count} processes, "
                f"with {self.size} for rank {peers.rank}"
            )
        self._starts = [sum(self._sizes[:rank]) for rank in range(peers.count)]
        self.start = self._starts[peers.rank]
        self.total = sum(self._sizes)
        self._dim = dim

    def check(self, op: Operator, *arguments: Any) -> None:
        """Has the operator check its call on the whole axis, which takes no memory."""
        stand_in = self.local.detach().new_empty(()).requires_grad_(self.local.requires_grad)
        shape = (*self.local.shape[:-1], self.total)
        op.native(_CHECKER, stand_in.expand(shape).movedim(-1, self._dim), *arguments)

    def whole(self, value: Any) -> Any:
        """An argument that every process needs all of. It may be a DTensor."""
        if not is_dtensor(value):
            return value
        self.peers.compare()  # full_tensor is a collective too
        return value.full_tensor()

    def whole_options(self, options: Mapping[str, Any]) -> Options:
        # The processes may have written their keywords in different orders.
        return {name: self.whole(options[name]) for name in sorted(options)}

    def own_tokens(self) -> Tensor:
        return torch.arange(self.start, self.start + self.size, device=self.local.device)

    def adjusted(self, x: Tensor, options: Mapping[str, Any], names: Sequence[str]) -> Tensor:
        """Our logits x in float32, after the library has applied those of sample's options that are named.

        The options are for the whole vocabulary, so each is first cut or renumbered to fit our part.
        """
        own = {name: options[name] for name in names if name in options}
        if not own or not x.numel():
            return x.float()
        # A bit mask can be cut only between its entries, so the logits are padded to start with one.
        padding = self.start % 32 if "allowed_tokens" in own else 0
        first, end = self.start - padding, self.start + self.size
        for name, value in own.items():
            if name == "logit_bias":
                own[name] = _as_matrix(value[..., first:end], x)
            elif name == "allowed_tokens":
                own[name] = _as_matrix(value[..., first // 32 : (end + 31) // 32], x)
            elif name in TOKEN_LISTS:
                # The other shards' tokens fall outside ours, and the library skips them.
                own[name] = _as_matrix(value.long() - first, x)
        logits = _as_matrix(pad(x, (padding, 0)) if padding else x, x)
        return _native.adjust_logits(_TORCH, logits, own)[0][:, padding:].view(x.shape)

    def only_bad_entries(self, tokens: Tensor) -> Tensor:
        """The list without its valid tokens, so that a call on the candidates reports the same bad data."""
        return tokens.masked_fill((tokens >= 0) & (tokens.long() < self.total), NO_TOKEN)

    def normalisers(self, x: Tensor, scale: float) -> tuple[Tensor, Tensor]:
        """Each whole row's maximum, and the log of its sum of exp((x - maximum) * scale).

        Both keep the last axis. They are 0 for a row of -inf, and the second is NaN for a NaN or +inf.
        """

        def finite(maxima: Tensor) -> Tensor:
            return maxima.masked_fill(maxima == -math.inf, 0)

        own = x.amax(-1, keepdim=True) if self.size else x.new_full((*x.shape[:-1], 1), -math.inf)
        maxima, sums = self.peers.gather(own, (x - finite(own)).mul_(scale).exp_().sum(-1, keepdim=True))
        maximum = finite(maxima.amax(0))
        return maximum, (sums * ((maxima - maximum) * scale).exp()).sum(0).clamp(min=1).log()

    def whole_rows(self) -> Tensor:
        """All shards, joined along the last axis."""
        (parts,) = self.peers.gather(pad(self.local, (0, max(self._sizes) - self.size)))
        return torch.cat([part[..., :size] for part, size in zip(parts, self._sizes, strict=True)], -1)

    def merge(self, values: Tensor, indices: Tensor, slots: int, k: int, largest: bool = True) -> Any:
        """The best k of all processes' candidates, of which each has at most `slots`. Index -1 is none."""
        # A message has the same size in every process, so a short list ends in empty slots.
        gap = (*values.shape[:-1], slots - values.shape[-1])
        if gap[-1]:
            values = torch.cat([values, values.new_empty(gap)], -1)
            indices = torch.cat([indices, indices.new_full(gap, NO_TOKEN)], -1)
        all_indices, all_values = self.peers.gather(indices, values)
        return topk_merge(all_values, all_indices, k, largest=largest, offsets=self._starts)

    def slots_for(self, k: int) -> int:
        return min(k, max(self._sizes))

    def best(self, x: Tensor, k: int, largest: bool = True) -> Selection[Tensor]:
        """topk along the whole last axis, of which x is our part."""
        own = topk(x, min(k, self.size), largest=largest, sorted=False)
        best: Selection[Tensor] = self.merge(*own, self.slots_for(k), k, largest)
        return best


@contextmanager
def sharded_call(
    op: Operator, x: Any, dim: Any, group: Any, sizes: Any, arguments: Options
) -> Iterator[Shard]:
    """Gives our Shard of x. The block raises in every process if it fails in one, or if the calls differ."""
    with Peers(op.name, x, group) as peers:
        if not isinstance(x, Tensor):
            raise TypeError(f"{op.name}: the shard is of type {type(x).__name__} but must be a torch.Tensor")
        if isinstance(dim, bool) or not hasattr(dim, "__index__"):
            raise TypeError(f"{op.name}: dim is of type {type(dim).__name__} but must be an integer")
        if not -x.dim() <= dim < x.dim():
            raise ValueError(f"{op.name}: dim is {dim} but the shard has shape {list(x.shape)}")
        dim = int(dim) % x.dim()
        if is_dtensor(x):
            if group is not None or sizes is not None:
                raise ValueError(f"{op.name}: a DTensor knows its group and sizes, so both must be None")
            x, sizes = x.to_local(), _sizes_of_dtensor(op.name, x, dim)
        try:
            sizes = None if sizes is None else [operator.index(size) for size in sizes]
        except TypeError:
            raise TypeError(f"{op.name}: sizes is {sizes!r} but must be a list of integers") from None
        call = {
            name: _describe(value, name in _ARRAY_ARGUMENTS[op.table])
            for name, value in sorted(arguments.items())
            if value is not None
        }
        yield Shard(peers, x, dim, sizes, {"operator": op.name} | call)
