"""topk of a sharded axis."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kbest._frameworks import framework_of
from kbest._operators import TOPK
from kbest._selection import Selection
from kbest.distributed._shard import Shard


def as_indices(indices: Tensor, index_dtype: Any) -> Tensor:
    if index_dtype is None:
        return indices
    return indices.to(getattr(torch, framework_of(indices).dtype_name(index_dtype)))


def topk(
    x: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    *,
    group: Any = None,
    sizes: Sequence[int] | None = None,
    index_dtype: Any = None,
) -> Selection[Tensor]:
    """kbest.topk of all shards together, bit for bit. Each process sends k candidates a row.

    Args:
        x: This process's shard, or a DTensor that is sharded along `dim`.
        group: The processes, in the order of their shards. By default all.
        sizes: Each shard's size along `dim`. Without them the processes ask each other and wait for a GPU.
    """
    shard = Shard("topk", x, dim, group, sizes)
    shard.check(TOPK, k, dim, largest, True, {"index_dtype": index_dtype})
    values, indices = shard.best(shard.local, k, largest)
    return Selection(values.movedim(-1, dim), as_indices(indices, index_dtype).movedim(-1, dim))
