"""topk, topk_indices, sort, kth_value and topk_merge. They share one order:

equal values keep their order, NaN is greater than +inf, and -0.0 ties with +0.0.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, Unpack

from kbest import _native
from kbest._arrays import Array, SupportsDLPack
from kbest._fields import with_options
from kbest._frameworks import framework_of
from kbest._interop.base import Framework
from kbest._operators import KTH_VALUE, SORT, TOPK, TOPK_INDICES, TOPK_MERGE


class Selection(NamedTuple, Generic[Array]):
    values: Array
    indices: Any  # an integer array of the same kind


class Plan(NamedTuple):
    """What a call of topk would do. The strings are for people, and their wording may change."""

    algorithm: str  # the family that was chosen
    kernel: str
    reason: str
    launch: str  # on a GPU each launch's grid, block and shared bytes; on the CPU the threads
    scratch_bytes: int
    copy_bytes: int  # the part of the scratch that holds copies of views with too many strides


# Skips the Python frame of Selection's own constructor, which a small call would notice.
_new_tuple: Any = tuple.__new__
# PyTorch's keyword for the array is `input`, so the array may be missing by position. So may what follows it.
_REQUIRED: Any = None


def _with_torch_names(op: str, x: Any, dim: int, options: Any) -> tuple[Any, int]:
    """Takes PyTorch's other keywords for these two out of the options."""
    if x is not _REQUIRED and "input" in options:
        raise TypeError(f"{op}: got the array twice, as x and as input")
    if "axis" in options and dim != -1:
        raise TypeError(f"{op}: got the axis twice, as dim and as axis")
    return options.pop("input", x), options.pop("axis", dim)


def _store(op: str, framework: Framework, results: Sequence[Any], out: Sequence[Array]) -> Selection[Array]:
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise TypeError(f"{op}: out must be a tuple of two arrays, for the values and the indices")
    pairs = [(f"{op}: out[{at}]", out[at], results[at]) for at in range(2)]
    for name, target, result in pairs:
        framework.check_out(name, target, result)
    for _, target, result in pairs:
        framework.store(target, result)
    return Selection(*out)


@with_options("TopKOptions")
def topk(
    x: Array = _REQUIRED,
    k: int = _REQUIRED,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Array, Array] | None = None,
    **options: "Unpack[_native.TopKOptions]",
) -> Selection[Array]:
    """The best k items along `dim` and their positions: the first k of a stable sort, bit for bit.

    It takes the calls of torch.topk, with its keywords `input` and `axis` for x and dim.

    Args:
        sorted: False allows the same k items in any order.
        out: Two arrays that the results are copied into. Tensors are resized to fit.
    """
    if options:
        x, dim = _with_torch_names("topk", x, dim, options)
    framework = framework_of(x)
    results = framework.run(TOPK, x, k, dim, largest, sorted, options)
    return _new_tuple(Selection, results) if out is None else _store("topk", framework, results, out)


@with_options("TopKOptions")
def topk_indices(
    x: SupportsDLPack,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    **options: "Unpack[_native.TopKOptions]",
) -> Any:
    """topk's indices alone, which saves making and writing the values. x may require a gradient."""
    framework = framework_of(x)
    return framework.run(TOPK_INDICES, framework.detach(x), k, dim, largest, sorted, options)[0]


@with_options("TopKOptions")
def plan_topk(
    x: SupportsDLPack,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    **options: "Unpack[_native.TopKOptions]",
) -> Plan:
    """The kernel that topk would choose, and why. It makes the same checks, and touches no element."""
    framework = framework_of(x)
    return Plan(*_native.plan_topk(framework, framework.detach(x), k, dim, largest, sorted, options))


@with_options("SortOptions")
def sort(
    x: Array = _REQUIRED,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = None,
    out: tuple[Array, Array] | None = None,
    **options: "Unpack[_native.SortOptions]",
) -> Selection[Array]:
    """A stable sort along `dim`, with each item's former position.

    It takes the calls of torch.sort, with its keywords `input` and `axis` for x and dim.

    Args:
        stable: As in PyTorch, False leaves the order of equal items open. They keep theirs all the same.
        out: As in topk.
    """
    if not (stable is None or isinstance(stable, bool)):
        raise TypeError(f"sort: stable is of type {type(stable).__name__} but must be True, False or None")
    if options:
        x, dim = _with_torch_names("sort", x, dim, options)
    framework = framework_of(x)
    results = framework.run(SORT, x, dim, descending, options)
    return _new_tuple(Selection, results) if out is None else _store("sort", framework, results, out)


@with_options("KthValueOptions")
def kth_value(
    x: Array, k: int, dim: int = -1, largest: bool = True, **options: "Unpack[_native.KthValueOptions]"
) -> Selection[Array]:
    """The last of topk's k items, and its position. torch.kthvalue counts as `largest=False` does."""
    return Selection(*framework_of(x).run(KTH_VALUE, x, k, dim, largest, options))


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
    framework = framework_of(shards[0] if isinstance(shards, list) else shards)
    return Selection(*framework.run(TOPK_MERGE, shards, positions, k, dim, largest, offsets, options))
