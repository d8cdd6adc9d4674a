"""Registers kbest's operators with PyTorch, as torch.ops.kbest.

kbest's own functions import it when a compiler, a tracer or vmap watches them. Import it yourself only to
load an exported program.

A compiler reasons best about an operator that writes none of its arguments. So a `status` or `next_offsets`
only lends its shape and dtype to a further result, which the caller copies into it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kbest import _beam_search, _native, _operators, _torch_rules
from kbest._frameworks import Torch
from kbest._operators import WRITTEN, Operator

# The types in a schema, by an option's annotation. A setting with one entry a row is `<name>_array`.
_TYPES = {"bool": "bool", "float": "float", "int": "SymInt", "Literal": "str", "Any": "str"}
_ARRAY = "_array"
# A schema has no unsigned integers, so these travel modulo 2^64.
_COUNTERS = ("seed", "offset")

_EAGER = Torch(torch)
_library = torch.library.Library("kbest", "DEF")  # type: ignore[no-untyped-call, unused-ignore]


def _slots_of(table: str) -> dict[str, str]:
    """The type of each argument that holds one of these options."""
    slots = {}
    for name, annotation, _, _ in _native.fields[table]:
        first = annotation.split(" | ")[0].partition("[")[0]
        slots[name] = "Tensor" if first == "SupportsDLPack" else _TYPES[first]
        if annotation.endswith("| SupportsDLPack"):
            slots[name + _ARRAY] = "Tensor"
    return slots


_SLOTS = {
    table: _slots_of(table)
    for table in (*(one.table for one in _operators.ALL), "StepOptions", "ReorderOptions")
}


def _schema_of(table: str, written: Iterable[str] = ()) -> str:
    marks = {name: f"({name}!)" for name in written}
    return ", ".join(f"{kind}{marks.get(name, '')}? {name}=None" for name, kind in _SLOTS[table].items())


def _to_slots(op: str, table: str, options: dict[str, Any], like: Tensor) -> dict[str, Any]:
    slots, given = _SLOTS[table], {}
    for name, value in options.items():
        if name not in slots or name.endswith(_ARRAY):
            raise TypeError(f"{op}: got an unexpected keyword argument '{name}'")
        if value is None:
            continue
        if isinstance(value, Tensor) and name + _ARRAY in slots:
            given[name + _ARRAY] = value
        elif slots[name] == "Tensor":
            given[name] = _indices(value, like) if name == "slots" else value
        elif name.endswith("dtype"):
            given[name] = _EAGER.dtype_name(value)
        elif table == "SampleOptions" and name in _COUNTERS:
            if not 0 <= value < 2**64:
                raise ValueError(f"{op}: {name} is {value} but must be in [0, {2**64 - 1}]")
            given[name] = value - 2**64 if value >= 2**63 else value
        else:
            given[name] = value
    return given


def _from_slots(table: str, values: Sequence[Any]) -> dict[str, Any]:
    """PyTorch passes the values in the schema's order, and leaves out the last ones if they are None."""
    options = {}
    for name, value in zip(_SLOTS[table], values, strict=False):
        if value is not None:
            is_counter = table == "SampleOptions" and name in _COUNTERS
            options[name.removesuffix(_ARRAY)] = value % 2**64 if is_counter else value
    return options


def _indices(indices: Any, like: Tensor) -> Any:
    if indices is None or isinstance(indices, Tensor):
        return indices
    return torch.tensor(list(indices), dtype=torch.int64, device=like.device)


def _split(operator: Operator, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    count = len(operator.parameters)
    return tuple(values[:count]), _from_slots(operator.table, values[count:])


def _functional(operator: Operator, run: Callable[..., Sequence[Tensor]], *values: Any) -> list[Tensor]:
    arguments, options = _split(operator, values)
    written = {name: options[name].new_empty(options[name].shape) for name in WRITTEN if name in options}
    return [*run(*arguments, options | written), *written.values()]


def _autograd(operator: Operator, op: Any, *values: Any) -> list[Tensor]:
    """For an operator whose gradient is a gather, or that has none."""

    def run(*values: Any) -> list[Tensor]:
        with torch._C._AutoDispatchBelowAutograd():
            return list(op(*values))

    arguments, options = _split(operator, values)
    if operator.selects and _EAGER.tracks_gradient(arguments[0]):
        results = run(arguments[0].detach(), *values[1:])
        return list(_EAGER.with_gradient(operator, arguments, options, results))
    for name, value in (*zip(operator.parameters, arguments, strict=True), *options.items()):
        for array in value if isinstance(value, list) else [value]:
            if isinstance(array, Tensor) and _EAGER.tracks_gradient(array):
                raise ValueError(f"{operator.name}: {name} {_EAGER.GRADIENT_REFUSAL}")
    return run(*values)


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


def _register(operator: Operator) -> Any:
    name = f"kbest::{operator.name}"
    _library.define(f"{operator.name}({operator.schema}, {_schema_of(operator.table)}) -> Tensor[]")
    op = getattr(torch.ops.kbest, operator.name).default
    run = partial(_functional, operator, partial(operator.native, _EAGER))
    _library.impl(operator.name, torch.no_grad()(run), "CompositeExplicitAutograd")
    shapes = partial(_functional, operator, getattr(_torch_rules, f"{operator.name}_results"))
    torch.library.register_fake(name, shapes, lib=_library)
    torch.library.register_vmap(name, partial(_vmap, operator, op), lib=_library)
    if operator.selects or not operator.differentiable:
        _library.impl(operator.name, partial(_autograd, operator, op), "Autograd")
        return op

    def save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        arguments, ctx.options = _split(operator, inputs)
        ctx.numbers = arguments[operator.array_count :]
        # A softmax needs only its result, and a product only its factors. Either may be large.
        is_product = operator is _operators.PROJECT
        ctx.save_for_backward(*(arguments if is_product else output[:1]))

    def backward(ctx: Any, gradients: Sequence[Tensor]) -> tuple[Tensor | None, ...]:
        rule = getattr(_torch_rules, f"{operator.name}_gradient")
        found = rule(gradients[0], *ctx.saved_tensors, *ctx.numbers, ctx.options)
        return (*found, *[None] * (len(ctx.needs_input_grad) - len(found)))

    torch.library.register_autograd(name, backward, setup_context=save, lib=_library)
    return op


_OPS = {operator.name: _register(operator) for operator in _operators.ALL}


# A search's state lies outside the graph. Each call claims to write the search's `token`, a tensor of one
# byte, so that no compiler drops or reorders it.
def _search_step(token: Tensor, search: int, logits: Tensor, *slots: Any) -> None:
    _beam_search.find(search).call_directly("step", logits, _from_slots("StepOptions", slots))


def _search_reorder_caches(token: Tensor, search: int, caches: list[Tensor], dim: int, *slots: Any) -> None:
    options = _from_slots("ReorderOptions", slots)
    _beam_search.find(search).call_directly("reorder_caches", caches, dim, options)


def _search_read(token: Tensor, search: int, name: str, shape: list[int], dtype: str) -> Any:
    return _beam_search.find(search).call_directly(name)


def _register_search(schema: str, run: Callable[..., Any], shapes: Callable[..., Any]) -> None:
    name = run.__name__.removeprefix("_")
    _library.define(f"{name}(Tensor(token!) token, SymInt search, {schema}")
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kbest::{name}", shapes, lib=_library)


_register_search(f"Tensor logits, {_schema_of('StepOptions', WRITTEN)}) -> ()", _search_step, lambda *_: None)
_register_search(
    f"Tensor(caches!)[] caches, int position_dim, {_schema_of('ReorderOptions')}) -> ()",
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

    def __init__(self) -> None:
        super().__init__(torch)
        vars(self).pop("run", None)  # the shortcut's, which would hide ours

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        given, options = list(arguments[:-1]), arguments[-1]
        if operator.name == "topk_merge":
            given[0], given[1] = list(given[0]), list(given[1])
            given[5] = None if given[5] is None else list(given[5])
        like = given[0][0] if operator.name == "topk_merge" else given[0]
        if operator.name == "project":
            given[3] = _indices(given[3], like)
        slots = _to_slots(operator.name, operator.table, options, like)
        results = list(_OPS[operator.name](*given, **slots))
        for name in reversed(WRITTEN):
            if name in slots:
                slots[name].copy_(results.pop())
        return results

    def run_search(self, search: Any, method: str, *arguments: Any) -> Any:
        token, ops = search.token, torch.ops.kbest
        if method == "step":
            slots = _to_slots("BeamSearch", "StepOptions", arguments[1], token)
            return ops.search_step(token, search.number, arguments[0], **slots)
        if method == "reorder_caches":
            slots = _to_slots("BeamSearch", "ReorderOptions", arguments[2], token)
            return ops.search_reorder_caches(
                token, search.number, _flatten(arguments[0]), arguments[1], **slots
            )
        return ops.search_read(token, search.number, method, *search.layouts[method])

    def fresh_seed(self, logits: Any, options: Any) -> Any:
        # Python's `random` cannot be compiled, so an offset alone also draws from PyTorch's generator.
        return super().fresh_seed(logits, {})


_RECORDER = _Recorder()
