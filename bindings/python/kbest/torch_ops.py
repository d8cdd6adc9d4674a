"""Registers kbest's operators with PyTorch, as torch.ops.kbest.

kbest's own functions import it when a compiler, a tracer or vmap watches them. Import it yourself only to
load an exported program.

A compiler reasons best about an operator that writes none of its arguments. So a `status` or `next_offsets`
only lends its shape and dtype to a further result, which the caller copies into it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kbest import _operators, _searches
from kbest._interop import torch_rules, torch_slots
from kbest._interop.base import as_number
from kbest._interop.torch import Torch
from kbest._interop.torch_slots import as_indices, from_slots, schema_of, to_slots
from kbest._operators import WRITTEN, Operator


class _BelowAutograd(Torch):
    """The rule for autograd has seen the arguments already, and PyTorch may fail if asked for a tangent."""

    def tracks_gradient(self, array: Any) -> bool:
        return False


_EAGER = Torch(torch)
_BELOW_AUTOGRAD = _BelowAutograd(torch)
_library = torch.library.Library("kbest", "DEF")  # type: ignore[no-untyped-call, unused-ignore]


def _split(operator: Operator, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    count = len(operator.parameters)
    return tuple(values[:count]), from_slots(operator.table, values[count:])


def _functional(operator: Operator, run: Callable[..., Sequence[Tensor]], *values: Any) -> list[Tensor]:
    arguments, options = _split(operator, values)
    written = {name: options[name].new_empty(options[name].shape) for name in WRITTEN if name in options}
    return [*run(*arguments, options | written), *written.values()]


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def _compute(operator: Operator, *values: Any) -> list[Tensor]:
    count = len(operator.parameters)
    options = torch_slots.unbox_floats(operator.table, values[count:])
    return _functional(operator, partial(operator.native, _BELOW_AUTOGRAD), *values[:count], *options)


class _ReverseMode(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Gives the first result its gradient rule. It saves what PyTorch's own operator does, and no more."""

    @staticmethod
    def forward(ctx: Any, operator: Operator, run: Callable[..., list[Tensor]], *values: Any) -> Any:
        results = run(*values)
        arguments, options = _split(operator, values)
        ctx.rule = getattr(torch_rules, f"{operator.name}_gradient")
        ctx.constants = (*arguments[operator.array_count :], options)
        if operator is _operators.PROJECT:
            ctx.save_for_backward(*arguments)
        elif operator is not _operators.CUMSUM:
            ctx.save_for_backward(results[0])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = (None, None, *ctx.rule(gradients[0], *ctx.saved_tensors, *ctx.constants))
        return (*found, *[None] * (len(ctx.needs_input_grad) - len(found)))


def _autograd(operator: Operator, op: Any, *values: Any) -> list[Tensor]:
    run = partial(_EAGER.private.run_below_autograd, op)
    arguments, options = _split(operator, values)
    if operator is _operators.TOPK_INDICES:  # vmap hides from the caller that its input needs detaching
        return run(values[0].detach(), *values[1:])
    count = operator.differentiable
    for name, value in (*zip(operator.parameters, arguments, strict=True), *options.items())[count:]:
        for array in value if isinstance(value, list) else [value]:
            if isinstance(array, Tensor) and _EAGER.tracks_gradient(array):
                raise ValueError(f"{operator.name}: {name} {_EAGER.GRADIENT_REFUSAL}")

    tracked = [array for array in arguments[:count] if array is not None and _EAGER.tracks_gradient(array)]
    if not tracked:
        return run(*values)
    if not (operator.selects or _EAGER.private.is_transforming() or any(map(_EAGER.has_tangent, tracked))):
        return list(_ReverseMode.apply(operator, run, *values))
    results = run(*(None if array is None else array.detach() for array in values[:count]), *values[count:])
    if operator.selects:
        return list(_EAGER.with_gradient(operator, arguments, options, results))
    # torch.func and forward mode can take derivatives of any order only of PyTorch's own operators. So those
    # compute the result once more, and our values then replace theirs where autograd does not look.
    formula = getattr(torch_rules, f"{operator.name}_formula")(*arguments, options)
    result = formula.to(results[0].dtype, copy=True)
    result.detach().copy_(results[0])
    return [result, *results[1:]]


def _vmap(operator: Operator, op: Any, info: Any, dims: Sequence[Any], *values: Any) -> tuple[Any, int]:
    def in_front(value: Any, dim: Any) -> Any:
        if isinstance(value, list):
            return [in_front(*pair) for pair in zip(value, dim or [None] * len(value), strict=True)]
        if not isinstance(value, Tensor):
            return value
        return value.expand(info.batch_size, *value.shape) if dim is None else value.movedim(dim, 0)

    def entry(value: Any, at: int) -> Any:
        if isinstance(value, list):
            return [entry(item, at) for item in value]
        return value[at] if isinstance(value, Tensor) else value

    batch = tuple(in_front(*pair) for pair in zip(values, dims, strict=True))
    # The loop also has the operator refuse a `dim` that only the batch's axis would make valid.
    if operator.is_along_dim and 1 - batch[0].dim() <= operator.dim_of(batch) < batch[0].dim() - 1:
        return op(*operator.batched(batch)), 0
    if operator is _operators.PROJECT and all(dim is None for dim in dims[1:]):
        results = op(batch[0], *values[1:])
        return [results[0], *(in_front(status, None) for status in results[1:])], 0
    calls = [op(*(entry(value, at) for value in batch)) for at in range(info.batch_size)]
    return [torch.stack(results) for results in zip(*calls, strict=True)], 0


def _register(operator: Operator, is_varying: bool = False) -> Any:
    """The overload `varying` is for options that change between the runs of a compiled graph."""
    name, options, tags = operator.name, schema_of(operator.table), []
    if is_varying:
        name, options = f"{name}.varying", options.replace("float?", "Tensor?")
        # A CUDA graph would freeze the options.
        tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    _library.define(f"{name}({operator.schema}, {options}) -> Tensor[]", tags=tags)
    op = getattr(getattr(torch.ops.kbest, operator.name), "varying" if is_varying else "default")
    _library.impl(name, partial(_compute, operator), "CompositeExplicitAutograd")
    _library.impl(name, partial(_autograd, operator, op), "Autograd")
    shapes = partial(_functional, operator, getattr(torch_rules, f"{operator.name}_results"))
    torch.library.register_fake(f"kbest::{name}", shapes, lib=_library)
    torch.library.register_vmap(f"kbest::{name}", partial(_vmap, operator, op), lib=_library)
    return op


_OPS = {operator.name: _register(operator) for operator in _operators.ALL}
_VARYING_OPS = {
    operator.name: _register(operator, is_varying=True)
    for operator in _operators.ALL
    if torch_slots.has_floats(operator.table)
}


# A search's state lies outside the graph. Each call claims to write the search's `token`, a tensor of one
# byte, so that no compiler drops or reorders it.
def _search_step(token: Tensor, search: int, logits: Tensor, *slots: Any) -> None:
    _searches.find(search).call_directly("step", logits, from_slots("StepOptions", slots))


def _search_reorder_caches(token: Tensor, search: int, caches: list[Tensor], dim: int, *slots: Any) -> None:
    options = from_slots("ReorderOptions", slots)
    _searches.find(search).call_directly("reorder_caches", caches, dim, options)


def _search_read(token: Tensor, search: int, name: str, shape: list[int], dtype: str) -> Any:
    return _searches.find(search).call_directly(name)


def _register_search(schema: str, run: Callable[..., Any], shapes: Callable[..., Any]) -> None:
    name = run.__name__.removeprefix("_")
    _library.define(f"{name}(Tensor(token!) token, SymInt search, {schema}")
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kbest::{name}", shapes, lib=_library)


_register_search(f"Tensor logits, {schema_of('StepOptions', WRITTEN)}) -> ()", _search_step, lambda *_: None)
_register_search(
    f"Tensor(caches!)[] caches, int position_dim, {schema_of('ReorderOptions')}) -> ()",
    _search_reorder_caches,
    lambda *_: None,
)
_register_search(
    "str name, SymInt[] shape, str dtype) -> Tensor",
    _search_read,
    lambda token, search, name, shape, dtype: token.new_empty(shape, dtype=getattr(torch, dtype)),
)


def _flatten(nested: Any) -> list[Any]:
    return [nested] if isinstance(nested, Tensor) else [array for item in nested for array in _flatten(item)]


class _Recorder(Torch):
    """PyTorch, while something watches its operators. torch.compile traces these methods."""

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        count, options = operator.array_count, arguments[-1]
        given = [*arguments[:count], *map(as_number, arguments[count:-1])]
        if operator.name == "topk_merge":
            given[0], given[1] = list(given[0]), list(given[1])
            given[5] = None if given[5] is None else list(given[5])
        like = given[0][0] if operator.name == "topk_merge" else given[0]
        if operator.name == "project":
            given[3] = as_indices("project", "tokens", given[3], like)
        slots = to_slots(operator.name, operator.table, options, like)
        if operator.name in _VARYING_OPS and torch_slots.has_symbols(slots):
            op, slots = _VARYING_OPS[operator.name], torch_slots.box_floats(operator.table, slots)
        else:
            op = _OPS[operator.name]
        results = list(op(*given, **slots))
        for name in reversed(WRITTEN):
            if name in slots:
                slots[name].copy_(results.pop())
        return results

    def run_search(self, search: Any, method: str, *arguments: Any) -> Any:
        token, ops = search.token, torch.ops.kbest
        if method == "step":
            slots = to_slots("BeamSearch", "StepOptions", arguments[1], token)
            return ops.search_step(token, search.number, arguments[0], **slots)
        if method == "reorder_caches":
            slots = to_slots("BeamSearch", "ReorderOptions", arguments[2], token)
            return ops.search_reorder_caches(
                token, search.number, _flatten(arguments[0]), arguments[1], **slots
            )
        return ops.search_read(token, search.number, method, *search.layouts[method])

    def fresh_seed(self, logits: Any, options: Any) -> Any:
        # Python's `random` cannot be compiled, so an offset alone also draws from PyTorch's generator.
        return super().fresh_seed(logits, {})


_RECORDER = _Recorder(torch)
