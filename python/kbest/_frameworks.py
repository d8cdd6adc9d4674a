"""What differs between NumPy, PyTorch, CuPy and JAX. The extension module calls these methods.

A framework is looked up in sys.modules when one of its arrays arrives, so none is ever imported for it.
"""

import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

from kbest import _native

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


class Framework(ABC):
    """A refusal's message reads on from the argument's name: "lengths" + " is read-only"."""

    module_name: str
    array_name: str
    default_index_dtype = "int64"
    # Whether memory that is freed during a capture stays reserved for the graph's replays.
    reserves_graph_memory = False

    def __init__(self, module: Any) -> None:
        self._module = module
        self._array_type = getattr(module, self.array_name)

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

    def operators(self, *written: Any) -> Any:
        """What to call the extension module's functions on, for a call that writes these arrays."""
        return _native

    def fresh_seed(self, logits: Any) -> Any:
        """The seed of a draw that was given neither a seed nor an offset."""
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

    def index_dtype(self, dtype: Any) -> str:
        """The name of an index_dtype argument."""
        if dtype is None:
            return self.default_index_dtype
        return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")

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

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._dtypes = {name: getattr(module, name) for name in _DTYPES if hasattr(module, name)}
        self._to_dlpack = module.utils.dlpack.to_dlpack
        self._is_tracing = getattr(module._C, "_is_tracing", lambda: False)
        self._has_modes = getattr(module.utils._python_dispatch, "is_in_torch_dispatch_mode", lambda: False)
        self._forward_ad = module.autograd.forward_ad
        self._raw_stream = getattr(
            module._C,
            "_cuda_getCurrentRawStream",
            lambda device: module.cuda.current_stream(device).cuda_stream,
        )

    def view(self, array: Any) -> View:
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        if self.tracks_gradient(array):
            raise ValueError("requires grad, which this operator lacks; detach it or use torch.no_grad()")
        if self._is_tracing():
            raise TypeError("is traced by torch.jit, which would record our outputs but not our work")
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

    def stream(self, device: int) -> int:
        handle: int = self._raw_stream(device)
        return handle

    def operators(self, *written: Any) -> Any:
        if self._has_modes():
            from kbest import _torch_tracing  # it imports PyTorch

            if _torch_tracing.is_recording():
                return _torch_tracing.Recorder(written)
        return _native

    def fresh_seed(self, logits: Any) -> Any:
        # PyTorch's own generator follows manual_seed, and moves on at each replay of a graph.
        return self._module.empty(
            logits.shape[:-1], dtype=self._dtypes["int64"], device=logits.device
        ).random_()

    def tracks_gradient(self, array: Any) -> bool:
        if array.requires_grad and self._module.is_grad_enabled():
            return True
        forward = self._forward_ad
        return forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None

    def detach(self, array: Any) -> Any:
        return array.detach()

    def gather(self, array: Any, dim: int, values: Any, indices: Any, has_gaps: bool) -> Any:
        """`values`, which are array's items at `indices`, as a function of it. A gap has index -1."""
        if not has_gaps:
            return array.gather(dim, indices.long())
        return array.gather(dim, indices.long().clamp(min=0)).where(indices >= 0, values)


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

    def fresh_seed(self, logits: Any) -> Any:
        # A graph would freeze a seed. With none, the library counts the replays.
        is_capturing = self._module.cuda.get_current_stream(logits.device.id).is_capturing()
        return None if is_capturing else super().fresh_seed(logits)


class Jax(Framework):
    """JAX shows no stream, and reuses an array's memory once it is dropped. So calls wait at both ends."""

    module_name = "jax"
    array_name = "Array"
    default_index_dtype = "int32"

    def view(self, array: Any) -> View:
        if isinstance(array, self._module.core.Tracer):
            raise TypeError("is a JAX tracer, but kbest does not run under jit, grad or vmap")
        if not isinstance(array, self._array_type):
            raise self._foreign(array)
        if array.is_deleted():
            raise ValueError("has been deleted or donated")
        return array.block_until_ready().__dlpack__()

    def writable_view(self, array: Any) -> View:
        raise TypeError("must be writable, which no JAX array is")

    def _as_plain(self, array: Any) -> list[Any]:
        return [array]

    def status_view(self, array: Any) -> View:
        numpy = sys.modules["numpy"]
        if not isinstance(array, numpy.ndarray):
            raise TypeError("must be a NumPy array, since no JAX array is writable")
        return framework_of(array).writable_view(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, View]:
        jax = self._module
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ValueError(f"JAX has {dtype} arrays only with jax_enable_x64")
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
    if framework is not None:
        return framework
    for kind in (NumPy, Torch, CuPy, Jax):
        module = sys.modules.get(kind.module_name)
        if module is not None and isinstance(array, getattr(module, kind.array_name)):
            return _by_type.setdefault(type(array), kind(module))
    raise TypeError(f"kbest takes NumPy, PyTorch, CuPy and JAX arrays, not {_type_name(type(array))}")
