"""topk, sort and topk_merge. They share one order:

equal values keep their order, NaN is greater than +inf, and -0.0 ties with +0.0.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, Unpack

from kbest import _native
from kbest._fields import with_options
from kbest._frameworks import Array, Torch, framework_of


class Selection(NamedTuple, Generic[Array]):
    values: Array
    indices: Any  # an integer array of the same kind


@with_options("TopKOptions")
def topk(
    x: Array,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    **options: "Unpack[_native.TopKOptions]",
) -> Selection[Array]:
    """The best k items along `dim` and their positions: the first k of a stable sort, bit for bit.

    Args:
        sorted: False allows the same k items in any order.

    With PyTorch, the values are differentiable.
    """
    framework = framework_of(x)
    run = framework.operators(options.get("status")).topk
    if type(framework) is Torch and framework.tracks_gradient(x):
        values, indices = run(framework, framework.detach(x), k, dim, largest, sorted, options)
        return Selection(
            framework.gather(x, dim, values, indices, has_gaps=options.get("lengths") is not None), indices
        )
    return Selection(*run(framework, x, k, dim, largest, sorted, options))


@with_options("SortOptions")
def sort(
    x: Array, dim: int = -1, descending: bool = False, **options: "Unpack[_native.SortOptions]"
) -> Selection[Array]:
    """A stable sort along `dim`, with each item's former position.

    With PyTorch, the values are differentiable.
    """
    framework = framework_of(x)
    run = framework.operators().sort
    if type(framework) is Torch and framework.tracks_gradient(x):
        values, indices = run(framework, framework.detach(x), dim, descending, options)
        return Selection(framework.gather(x, dim, values, indices, has_gaps=False), indices)
    return Selection(*run(framework, x, dim, descending, options))


@with_options("TopKMergeOptions")
def topk_merge(
    values: Array | Sequence[Array],
    indices: Any,
    k: int,
    dim: int = -1,
    largest: bool = True,
    *,
    offsets: Iterable[int] | None = None,
    **options: "Unpack[_native.TopKMergeOptions]",
) -> Selection[Array]:
    """topk of an axis that is split into shards, from the shards' own topk results.

    If every shard gives its best k, or all that it has, the result is that of topk on the whole axis.

    Args:
        values, indices: A list with an array for each shard, or one array with the shards along a new first
            axis, as an all-gather leaves them. A slot with index -1 is empty.
        dim: An axis of one shard, and of the result.
        offsets: Where each shard starts in the whole axis. Without them the indices are taken as global.
    """
    shards, positions = (list(part) if isinstance(part, Sequence) else part for part in (values, indices))
    if isinstance(shards, list) and not shards:
        raise ValueError("topk_merge: values has no shards but must have at least one")
    first = shards[0] if isinstance(shards, list) else shards
    framework = framework_of(first)
    run = framework.operators(options.get("status")).topk_merge
    return Selection(*run(framework, first, shards, positions, k, offsets, dim, largest, options))
