"""topk of a sharded axis."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from kbest._operators import TOPK
from kbest._selection import Selection
from kbest.distributed._peers import shares_signature_errors
from kbest.distributed._shard import as_indices, sharded_call


@shares_signature_errors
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

    The processes compare their calls. That waits for a GPU unless the group also has a backend for the CPU,
    as "cpu:gloo,cuda:nccl" does. Without one, a call that a CUDA graph captures is not compared.

    Args:
        x: This process's shard, or a DTensor that is sharded along `dim`.
        group: The processes, in the order of their shards. By default all.
        sizes: Each shard's size along `dim`. Without them the processes ask each other.
    """
    options = {"index_dtype": index_dtype}
    with sharded_call(TOPK, x, dim, group, sizes, {"k": k, "largest": largest, **options}) as shard:
        shard.check(TOPK, k, dim, largest, True, options)
        values, indices = shard.best(shard.local, k, largest)
        return Selection(values.movedim(-1, dim), as_indices(indices, index_dtype).movedim(-1, dim))
