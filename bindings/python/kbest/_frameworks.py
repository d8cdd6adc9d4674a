"""What differs between NumPy, PyTorch, CuPy and JAX. The extension module calls these methods.

A framework is looked up in sys.modules when one of its arrays arrives, so none is ever imported for it.
"""

import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from kbest import _native
from kbest._operators import Operator

# A DLPack capsule or an object that gives one. Wrapped in a tuple, its 16-bit integers are bfloat16.
View = object


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


# A NumPy, PyTorch, CuPy or JAX array. The arrays of one call are of one kind and on one device.
Array = TypeVar("Array", bound=SupportsDLPack)

_DTYPES = (
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def _type_name(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def _check_same(name: str, part: str, target: Any, result: Any) -> None:
    own, wanted = getattr(target, part, None), getattr(result, part, None)
    if own != wanted:
        raise ValueError(f"{name} has {part} {own} but must have {part} {wanted}")


class Framework(ABC):
    """A refusal's message reads on from the argument's name: "lengths" + " is read-only"."""

    module_name: str
    array_name: str
    default_index_dtype = "int64"
    # Whether memory that is freed during a capture stays reserved for the graph's replays.
    reserves_graph_memory = False
    # Lets the extension module read and make the usual arrays without calling view and empty.
    shortcut: Any = None
    # Whether the arrays are only shapes, and the work is kept for later.
    defers = False
    # Whether an operator returns once it has checked the call, with results that hold nothing.
    only_checks = False

    def __init__(self, module: Any) -> None:
        self._module = module
        self._array_type = getattr(module, self.array_name)
        self.is_compiling: Callable[[], bool] = bool

    @abstractmethod
    def view(self, array: Any) -> View:
        """The array's memory, to be read on stream()."""

    @abstractmethod
    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, View | int]:
        """A new contiguous array on like's device, and its memory or address, to write on stream()."""

    def writable_view(self, array: Any) -> View:
        return self.view(array)

    def status_view(self, array: Any) -> View:
        return self.writable_view(array)

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        """The operator's results. The last argument is its options."""
        return operator.native(self, *arguments)

    def run_search(self, search: Any, method: str, *arguments: Any) -> Any:
        """One of those calls of a search that only enqueue work, and so may be part of a graph."""
        return search.call_directly(method, *arguments)

    def is_tracing(self) -> bool:
        """Whether a graph is being traced, which would silently lack any other call of a search."""
        return False

    def detach(self, array: Any) -> Any:
        return array

    def check_out(self, name: str, target: Any, result: Any) -> None:
        """Raises unless store(target, result) would work."""
        try:
            self.writable_view(target)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} {error}") from None
        for part in ("dtype", "device", "shape"):
            _check_same(name, part, target, result)

    def store(self, target: Any, result: Any) -> None:
        target[...] = result

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        """The seed of a draw that was given none."""
        return random.getrandbits(64)

    def stream(self, device: int) -> int | None:
        """That GPU's current cudaStream_t. With None, a call waits for its own work."""
        return None

    def plain_arrays(self, nested: Any) -> list[Any]:
        """The arrays in nested lists, with dtypes that kbest lacks viewed as ones that it has."""
        if hasattr(nested, "__dlpack__"):
            return self._as_plain(nested) if isinstance(nested, self._array_type) else [nested]
        if isinstance(nested, str) or not isinstance(nested, Iterable):
            return [nested]  # for the call to refuse by name
        return [array for item in nested for array in self.plain_arrays(item)]

    def _as_plain(self, array: Any) -> list[Any]:
        if array.dtype.kind == "c":
            return [array.real, array.imag]
        is_plain = array.dtype.kind in "biu" or array.dtype.hasobject or array.itemsize not in (1, 2, 4, 8)
        return [array if is_plain else array.view(f"i{array.itemsize}")]

    def like(self, array: Any) -> Any:
        """A tiny array that stands for this one's kind and device."""
        return self.empty(array, (1,), "int8")[0]

    def dtype_name(self, dtype: Any) -> str:
        """The name of an argument such as index_dtype."""
        return str(dtype.__name__ if isinstance(dtype, type) else dtype).removeprefix("torch.")

    def _foreign(self, array: object) -> TypeError:
        return TypeError(
            f"is of type {_type_name(type(array))} but must be a {self.module_name}.{self.array_name}, "
            "like the first array"
        )


class NumPy(Framework):
    module_name = "numpy"
    array_name = "ndarray"

    def view(self, array: Any) -> View:
        if type(array) is not self._array_type:
            if not isinstance(array, self._array_type):
                raise self._foreign(array)
            if hasattr(array, "mask"):
                raise TypeError("is a masked array, whose mask would be ignored; pass its filled() form")
        # NumPy exports no dtype from outside, such as ml_dtypes' bfloat16.
        if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
            if not array.dtype.isnative:
                raise TypeError("has dtype bfloat16 with its bytes swapped, but must be in native byte order")
            return (array.view("int16"),)
        return array

    def writable_view(self, array: Any) -> View:
        view = self.view(array)
        if not array.flags.writeable:
            raise ValueError("is read-only")
        return view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, View]:
        array = self._module.empty(shape, dtype)
        return array, self.view(array)


class Torch(Framework):
    """Tensor.__dlpack__ and torch.cuda.current_stream take longer than our kernels, so this avoids them."""

    module_name = "torch"
    array_name = "Tensor"
    reserves_graph_memory = True
    GRADIENT_REFUSAL = "requires grad, which this operator lacks; detach it or use torch.no_grad()"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._dtypes = {name: getattr(module, name) for name in _DTYPES if hasattr(module, name)}
        self._to_dlpack = module.utils.dlpack.to_dlpack
        self.is_compiling = module.compiler.is_dynamo_compiling
        self._forward_ad = module.autograd.forward_ad
        # Each says whether a mode, a transform or a tracer must see a call, as one of PyTorch's operators.
        self.watchers = (
            partial(getattr, module.utils._python_dispatch, "_is_in_torch_dispatch_mode"),
            module._C._are_functorch_transforms_active,
            getattr(module._C, "_is_tracing", bool),
        )
        if hasattr(module._C, "_cuda_getCurrentRawStream"):
            vars(self)["stream"] = module._C._cuda_getCurrentRawStream
        if hasattr(self._array_type, "__dlpack_c_exchange_api__"):
            self.shortcut = _native.TorchTensors(module, self)
            vars(self)["run"] = self.shortcut.run

    def view(self, array: Any) -> View:
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        if self.tracks_gradient(array):
            raise ValueError(self.GRADIENT_REFUSAL)
        if array.is_neg():
            raise ValueError("is negated lazily; pass its resolve_neg() form")
        try:
            # With no storage the address is the offset alone. An address of 0 is refused later.
            may_mislead = type(array) is not self._array_type or array.storage_offset()
            if may_mislead and array.numel() and not self._has_storage(array):
                kind = _type_name(type(array))
                raise TypeError(f"is a {kind} with no storage; pass the tensor that holds its data")
            return self._to_dlpack(array)
        except RuntimeError as error:
            raise BufferError(error) from error

    @staticmethod
    def _has_storage(array: Any) -> bool:
        try:
            return bool(array.untyped_storage().data_ptr())
        except RuntimeError:  # a wrapper subclass's storage refuses the question
            return False

    def writable_view(self, array: Any) -> View:
        view = self.view(array)
        self._module.autograd.graph.increment_version(array)
        return view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        try:
            # Sizes parse faster one by one than as a tuple.
            array = like.new_empty(*(shape or [()]), dtype=self._dtypes[dtype])
        except RuntimeError as error:
            if isinstance(error, self._module.cuda.OutOfMemoryError) or "allocate memory" in str(error):
                raise MemoryError(str(error)) from error
            raise
        return array, array.data_ptr()

    def _as_plain(self, array: Any) -> list[Any]:
        if array.is_complex():
            return [array.real, array.imag]
        return [array.view(self._dtypes["int8"]) if array.dtype.itemsize == 1 else array]

    def _is_watched(self) -> bool:
        for watcher in self.watchers:
            if watcher():
                return True
        return bool(self._forward_ad._current_level >= 0)

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        is_watched = self._is_watched()
        for array in arguments[: operator.differentiable]:
            if isinstance(array, self._array_type) and self.tracks_gradient(array):
                if not operator.selects:
                    if self._has_tangent(array):
                        raise ValueError(f"{operator.name}: its gradient works only in reverse mode")
                    is_watched = True
                elif not is_watched:
                    results = operator.native(self, array.detach(), *arguments[1:])
                    return self.with_gradient(operator, arguments, arguments[-1], results)
        return _recorder().run(operator, *arguments) if is_watched else operator.native(self, *arguments)

    def with_gradient(
        self,
        operator: Operator,
        arguments: tuple[Any, ...],
        options: Mapping[str, Any],
        results: Sequence[Any],
    ) -> Sequence[Any]:
        """A selection's results, with the values as a function of the input."""
        array, dim = arguments[0], operator.dim_of(arguments)
        indices = results[1] if options.get("index_dtype") is None else results[1].long()
        if options.get("lengths") is not None:  # a slot that a short row cannot fill has index -1
            values = array.gather(dim, indices.clamp(min=0)).where(indices >= 0, results[0])
        elif indices.ndim < array.ndim:
            values = array.gather(dim, indices.unsqueeze(dim)).squeeze(dim)
        else:
            values = array.gather(dim, indices)
        return (values, *results[1:])

    def run_search(self, search: Any, method: str, *arguments: Any) -> Any:
        if self._is_watched():
            return _recorder().run_search(search, method, *arguments)
        return search.call_directly(method, *arguments)

    def is_tracing(self) -> bool:
        if not self._is_watched():
            return False
        from torch.fx.experimental import proxy_tensor

        return proxy_tensor.get_innermost_proxy_mode() is not None

    def like(self, array: Any) -> Any:
        like = super().like(array)
        # It is also a search's token. torch.compile makes no CUDA graph that writes an unmarked input.
        like._dynamo_static_input_type = "unguarded"
        return like

    def check_out(self, name: str, target: Any, result: Any) -> None:
        if not isinstance(target, self._array_type):
            raise TypeError(f"{name} {self._foreign(target)}")
        if self.tracks_gradient(result) or self.tracks_gradient(target):
            raise ValueError(f"{name} cannot be used with a tensor that requires grad")
        for part in ("dtype", "device"):
            _check_same(name, part, target, result)

    def store(self, target: Any, result: Any) -> None:
        if target.shape != result.shape:
            target.resize_(result.shape)
        target.copy_(result)

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        if options.get("offset") is not None:
            return super().fresh_seed(logits, options)
        # PyTorch's own generator follows manual_seed, and moves on at each replay of a graph.
        return self._module.randint(2**63 - 1, logits.shape[:-1], device=logits.device)

    def tracks_gradient(self, array: Any) -> bool:
        if array.requires_grad and self._module.is_grad_enabled():
            return True
        return self._forward_ad._current_level >= 0 and self._has_tangent(array)

    def _has_tangent(self, array: Any) -> bool:
        return self._forward_ad.unpack_dual(array).tangent is not None

    def detach(self, array: Any) -> Any:
        return array.detach() if self.tracks_gradient(array) else array


def _recorder() -> Framework:
    from kbest import torch_ops  # it imports PyTorch

    return torch_ops._RECORDER


class CuPy(Framework):
    module_name = "cupy"
    array_name = "ndarray"

    def view(self, array: Any) -> View:
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        # We work on CuPy's own current stream, so there is nothing to order.
        return array.__dlpack__(stream=-1)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        with like.device:
            array = self._module.empty(shape, like.dtype if dtype == "bfloat16" else dtype)
        return array, array.data.ptr

    def stream(self, device: int) -> int:
        handle: int = self._module.cuda.get_current_stream(device).ptr
        return handle

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        # A graph would freeze a seed. With none, the library counts the replays.
        is_capturing = self._module.cuda.get_current_stream(logits.device.id).is_capturing()
        return None if is_capturing and options.get("offset") is None else super().fresh_seed(logits, options)


class Jax(Framework):
    """Most calls go through XLA. Its programs cannot raise, so a search, and a call on concrete arrays that
    could meet bad data, use these methods instead. Those wait at both ends, since JAX shows no stream.
    """

    module_name = "jax"
    array_name = "Array"
    default_index_dtype = "int32"

    def run(self, operator: Operator, *arguments: Any) -> Sequence[Any]:
        from kbest import _jax  # it imports JAX

        if operator.can_meet_bad_data(arguments) and not _jax.is_for_xla_only(arguments):
            return operator.native(self, *arguments)
        return _jax.run(operator, *arguments)

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        from kbest import _jax

        if _jax.is_for_xla_only((logits, options)):
            raise ValueError(
                "sample: seed is None but must be given in a call that is traced, sharded or given a Ref, "
                "since the compiled program would draw the same tokens at each run"
            )
        return super().fresh_seed(logits, options)

    def view(self, array: Any) -> View:
        if isinstance(array, self._module.core.Tracer):
            raise TypeError("is a JAX tracer, but this call does not run under jit, grad or vmap")
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        if array.is_deleted():
            raise ValueError("has been deleted or donated")
        return array.block_until_ready().__dlpack__()

    def detach(self, array: Any) -> Any:
        return self._module.lax.stop_gradient(array) if isinstance(array, self._module.core.Tracer) else array

    def writable_view(self, array: Any) -> View:
        raise TypeError("must be writable, which no jax.Array is")

    def _as_plain(self, array: Any) -> list[Any]:
        return [array]

    def status_view(self, array: Any) -> View:
        numpy = sys.modules["numpy"]
        if not isinstance(array, numpy.ndarray):
            raise TypeError("must be a NumPy array or a jax.Ref, since no jax.Array is writable")
        return framework_of(array).writable_view(array)

    def _check_width(self, dtype: str) -> None:
        if self._module.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(f"JAX has {dtype} arrays only with jax_enable_x64")

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, View]:
        jax = self._module
        self._check_width(dtype)
        # Nobody has seen this array yet, so writing it breaks no promise.
        try:
            # As with JAX's own operators, a result is committed to a device only if the input is.
            with jax.ensure_compile_time_eval(), jax.default_device(next(iter(like.devices()))):
                array = jax.numpy.zeros(shape, dtype, device=like.device if like.committed else None)
            return array, self.view(array)
        except RuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
                raise MemoryError(str(error)) from error
            raise


_by_type: dict[type, Framework] = {}


def framework_of(array: object) -> Framework:
    framework = _by_type.get(type(array))
    if framework is not None and not framework.is_compiling():
        return framework
    # torch.compile traces this very code, and must not get as far as the extension module.
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling() and isinstance(array, torch.Tensor):
        return _recorder()
    for kind in (NumPy, Torch, CuPy, Jax):
        module = sys.modules.get(kind.module_name)
        if module is not None and isinstance(array, getattr(module, kind.array_name)):
            return _by_type.setdefault(type(array), kind(module))
    raise TypeError(f"kbest takes NumPy, PyTorch, CuPy and JAX arrays, not {_type_name(type(array))}")
