"""Calls on JAX arrays, through XLA's foreign function interface. native/xla.h has the other half."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kbest import _native, _operators
from kbest._interop.base import integers
from kbest._interop.jax import Jax
from kbest._operators import WRITTEN, Operator

_TARGET = "kbest"
jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(False), platform="cpu")
if _native.with_cuda:
    jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(True), platform="CUDA")

# A call's arrays: its leading arguments, and options by name.
Arrays = tuple[list[Any], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Buffer:
    """Stands for one of the operands or results that XLA will pass."""

    shape: tuple[int, ...]
    dtype: str
    is_result: bool
    position: int
    window: Any = ...  # the part of a result that the caller gets

    def __getitem__(self, window: Any) -> "Buffer":
        return dataclasses.replace(self, window=window)

    def __dlpack__(self) -> Any:
        """The extension module tells an array from a number by this method."""
        raise BufferError("it has no memory yet")


class _Tracing(Jax):
    """Has the extension module check one call, and keep its work under `key`."""

    defers = True

    def __init__(self) -> None:
        super().__init__(jax)
        self.key = ""
        self.operands: list[Any] = []
        self.results: list[Buffer] = []

    def operand(self, array: Any) -> Buffer:
        self.operands.append(array)
        return Buffer(array.shape, array.dtype.name, False, len(self.operands) - 1)

    def view(self, array: Any) -> Any:
        if not isinstance(array, Buffer):
            raise self._foreign(array)
        return array

    def writable_view(self, array: Any) -> Any:
        if not isinstance(array, Buffer):
            raise TypeError("must be a jax.Ref in a call that is traced, sharded or given another Ref")
        return array

    def status_view(self, array: Any) -> Any:
        return self.writable_view(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Buffer, int]:
        self._check_width(dtype)
        self.results.append(Buffer(shape, dtype, True, len(self.results)))
        return self.results[-1], 0


@dataclasses.dataclass(frozen=True, eq=False)
class _Recipe:
    """All of a call but its arrays, which are None here. jit compiles once for each."""

    operator: Operator
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    # Whether it can meet bad data, and the caller has no status for it. A program cannot raise, so the
    # results must show it. An extra last result, which broadcasts to the others, says where they do.
    marks_bad_rows: bool

    def __repr__(self) -> str:
        return f"{self.operator.name}{self.arguments}{self.options}{self.marks_bad_rows}"

    # By the text, since lists have no hash, and True equals 1.
    def __hash__(self) -> int:
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)


def _trace(
    recipe: _Recipe, arrays: Arrays, status_shape: tuple[int, ...] | None = None
) -> tuple[_Tracing, list[Buffer]]:
    """The call's results, and then what it writes. With `status_shape`, the last is a status of our own."""
    tracing = _Tracing()
    inputs, options = jax.tree.map(tracing.operand, arrays)
    written = {
        name: tracing.empty(None, options[name].shape, options[name].dtype)[0]
        for name in WRITTEN
        if name in options
    }
    if status_shape is not None:
        written["status"] = tracing.empty(None, status_shape, "int32")[0]
    arguments = [
        own if array is None else array for array, own in zip(inputs, recipe.arguments, strict=False)
    ]
    arguments += [*recipe.arguments[len(inputs) :], recipe.options | options | written]
    tracing.key = f"{recipe.operator.name}{arguments}"
    return tracing, [*recipe.operator.native(tracing, *arguments), *written.values()]


def _execute(tracing: _Tracing, shown: list[Buffer]) -> list[Any]:
    # Under shard_map, a result's type must say that it differs between devices wherever an operand does.
    # Only the types of these zeros are used.
    like = sum(jnp.zeros_like(operand, "int8", ()) for operand in tracing.operands)
    shapes = [jax.typeof(jnp.zeros_like(like, result.dtype, result.shape)) for result in tracing.results]
    results = jax.ffi.ffi_call(_TARGET, shapes, vmap_method="sequential")(*tracing.operands, key=tracing.key)
    return [results[result.position][result.window] for result in shown]


def _status_layout(recipe: _Recipe, arrays: Arrays, shape: tuple[int, ...]) -> tuple[tuple[int, ...], Any]:
    """The shape of a status, and the axes that it lacks, for a first result of this shape."""
    operator = recipe.operator
    if operator is _operators.PROJECT:
        return arrays[0][3].shape, tuple(range(len(shape) - 1))
    if operator is _operators.SAMPLE or not shape:
        return shape, ()
    axis = (-1 if operator is _operators.BEAM_STEP else operator.dim_of(recipe.arguments)) % len(shape)
    return shape[:axis] + shape[axis + 1 :], axis


def _call_xla(recipe: _Recipe, arrays: Arrays) -> list[Any]:
    tracing, shown = _trace(recipe, arrays)
    if not recipe.marks_bad_rows:
        return _execute(tracing, shown)
    # That first trace has checked the arguments, and gives the shapes. Only the second one runs.
    status_shape, axes = _status_layout(recipe, arrays, shown[0].shape)
    *results, status = _execute(*_trace(recipe, arrays, status_shape))
    is_bad = jnp.expand_dims(status != 0, axes)
    has_values = recipe.operator.selects or recipe.operator is _operators.TOPK_MERGE
    for at, result in enumerate(results[: len(results) - ("next_offsets" in arrays[1])]):
        is_float = jnp.issubdtype(result.dtype, jnp.floating)
        if is_float or at > 0 or not has_values:  # no integer value could serve as a mark, but its index does
            # A draw's best tokens have one more axis than the drawn token.
            rows = is_bad if result.ndim == is_bad.ndim else is_bad[..., None]
            results[at] = jnp.where(rows, jnp.nan if is_float else -1, result)
    return [*results, is_bad]


def _call_with_batches(recipe: _Recipe, arrays: Arrays) -> list[Any]:
    """Under vmap, an operator along `dim` runs once for the whole batch, and any other for each entry."""
    operator = recipe.operator
    if not operator.is_along_dim or arrays[0][0].ndim == 0:
        return _call_xla(recipe, arrays)
    call = jax.custom_batching.custom_vmap(partial(_call_xla, recipe))

    def on_batch(size: int, is_batched: Sequence[Any], arrays: Arrays) -> tuple[list[Any], list[bool]]:
        def in_front(array: Any, has_axis: bool) -> Any:
            return array if has_axis else jnp.broadcast_to(array, (size, *array.shape))

        batched = dataclasses.replace(recipe, arguments=operator.batched(recipe.arguments))
        results = _call_with_batches(batched, jax.tree.map(in_front, arrays, is_batched[0]))
        return results, [True] * len(results)

    call.def_vmap(on_batch)
    return list(call(arrays))


_call_with_gradients = jax.custom_jvp(_call_with_batches, nondiff_argnums=(0,))


def _pick(recipe: _Recipe, change: Any, indices: Any, dim: int, results: list[Any]) -> Any:
    """The change at the indices. An index outside the axis has none, or NaN where the result is marked."""
    inside = jnp.clip(indices, 0, change.shape[dim] - 1)
    picked = jnp.take_along_axis(change, inside, dim)
    if not recipe.marks_bad_rows:
        return jnp.where(inside == indices, picked, 0)
    # Only a factor of NaN also reaches the gradient, which is the transpose of this function.
    return jnp.where((inside == indices) | results[-1], picked, 0) * jnp.where(results[-1], jnp.nan, 1)


def _tangent(recipe: _Recipe, inputs: list[Any], tangents: list[Any], results: list[Any]) -> Any:
    """The change of the first result."""
    operator = recipe.operator
    if operator is _operators.PROJECT:
        hidden, weight, bias, tokens = inputs
        change = tangents[0] @ weight.T + hidden @ tangents[1].T + (0 if bias is None else tangents[2])
        if tokens is None:
            return change
        return _pick(recipe, change, jnp.expand_dims(tokens, tuple(range(change.ndim - 1))), -1, results)
    dim = operator.dim_of(recipe.arguments)
    change = jnp.atleast_1d(tangents[0])
    if operator.selects:
        indices = results[1] if results[1].ndim == change.ndim else jnp.expand_dims(results[1], dim)
        return _pick(recipe, change, indices, dim, results)
    change = change.astype(jnp.promote_types(change.dtype, jnp.float32))
    if operator is _operators.CUMSUM:
        return jnp.cumsum(change, dim) - (change if recipe.options.get("exclusive") else 0)
    is_log = operator is _operators.LOG_SOFTMAX
    probabilities = jnp.exp(results[0]) if is_log else results[0]
    centred = change - (probabilities * change).sum(dim, keepdims=True)
    return centred if is_log else probabilities * centred


def _with_tangents(recipe: _Recipe, primals: Sequence[Arrays], tangents: Sequence[Arrays]) -> tuple[Any, Any]:
    if not recipe.operator.differentiable:
        raise ValueError(f"{recipe.operator.name}: it has no gradient; pass its arrays through stop_gradient")
    results = _call_with_gradients(recipe, primals[0])
    change = _tangent(recipe, primals[0][0], tangents[0][0], results)
    constants = [jax.custom_derivatives.zero_from_primal(result) for result in results[1:]]
    return results, [change.astype(results[0].dtype).reshape(results[0].shape), *constants]


_call_with_gradients.defjvp(_with_tangents)
_call = jax.jit(_call_with_gradients, static_argnums=0)


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | jax.Ref)


def _is_for_xla_only(arguments: Any) -> bool:
    """Whether some array has no one piece of memory that could be read now."""
    return any(
        isinstance(leaf, jax.core.Tracer | jax.Ref)
        or (isinstance(leaf, jax.Array) and not leaf.is_deleted() and len(leaf.devices()) > 1)
        for leaf in jax.tree.leaves(arguments)
    )


def _as_constant(value: Any) -> Any:
    """A number or a list, whose text says all about it."""
    if hasattr(value, "tolist") and not isinstance(value, np.generic):
        return value.tolist()
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return [_as_constant(item) for item in value] if is_list else value


def _run(operator: Operator, *given: Any) -> list[Any]:
    *arguments, options = given
    count = operator.array_count
    if operator is _operators.PROJECT and not (arguments[3] is None or hasattr(arguments[3], "__dlpack__")):
        arguments[3] = jnp.asarray(integers("project", "tokens", _as_constant(arguments[3])), jnp.int32)
    # What is no JAX array stays among the constants, for the extension module to refuse by name.
    inputs = [None] * count
    for at, value in enumerate(arguments[:count]):
        if all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
            inputs[at], arguments[at] = value, None
    arguments[count:] = map(_as_constant, arguments[count:])
    arrays = {
        name: value[...] if isinstance(value, jax.Ref) else value
        for name, value in options.items()
        if (isinstance(value, jax.Ref) if name in WRITTEN else _is_array(value))
    }
    for name, array in (*zip(operator.parameters, inputs, strict=False), *arrays.items()):
        if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer) and array.is_deleted():
            raise ValueError(f"{operator.name}: {name} has been deleted or donated")
    constants = {name: value for name, value in options.items() if name not in arrays}
    marks_bad_rows = operator.can_meet_bad_data(given) and options.get("status") is None
    results = list(_call(_Recipe(operator, tuple(arguments), constants, marks_bad_rows), (inputs, arrays)))
    if marks_bad_rows:
        results.pop()
    for name in reversed(WRITTEN):
        if name in arrays:
            options[name][...] = results.pop()
    return results


class JaxWithXla(Jax):
    """Sends calls to XLA, unless they could meet bad data and can run at once, and so can raise."""

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        if operator.can_meet_bad_data(arguments) and not _is_for_xla_only(arguments):
            return operator.native(self, *arguments)
        return _run(operator, *arguments)

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        if _is_for_xla_only((logits, options)):
            raise ValueError(
                "sample: seed is None but must be given in a call that is traced, sharded or given a Ref, "
                "since the compiled program would draw the same tokens at each run"
            )
        return super().fresh_seed(logits, options)
