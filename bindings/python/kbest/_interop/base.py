"""How a framework's arrays are read and made, and where its calls go. The extension module calls these."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kbest._operators import Operator

# A DLPack capsule or an object that gives one. Wrapped in a tuple, its 16-bit integers are bfloat16.
View = object


def type_name(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def check_same(name: str, part: str, target: Any, result: Any) -> None:
    own, wanted = getattr(target, part, None), getattr(result, part, None)
    if own != wanted:
        raise ValueError(f"{name} has {part} {own} but must have {part} {wanted}")


def as_number(value: Any) -> Any:
    """A scalar of NumPy or PyTorch as Python's, since torch.compile would pass a tensor for it."""
    # PyTorch 2.11 cannot trace the look-up of an attribute on a number that it has made a symbol.
    is_scalar = not isinstance(value, int | float) and getattr(value, "shape", None) == ()
    return value.item() if is_scalar else value


def integers(op: str, name: str, items: Iterable[Any]) -> list[Any]:
    """A list that a framework may turn into an array of indices, which would take 1.7 and True for 1."""
    listed = list(items)
    for item in listed:
        if type(item) is not int and isinstance(as_number(item), bool | float):
            raise TypeError(
                f"{op}: an item of {name} is of type {type_name(type(item))} but must be an integer"
            )
    return listed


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

    def trim(self, array: Any, width: int) -> Any:
        """The first `width` items of each row of an array from empty(), in the same memory."""
        return array[..., :width]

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
            check_same(name, part, target, result)

    def store(self, target: Any, result: Any) -> None:
        target[...] = result

    def fresh_seed(self, logits: Any, options: Mapping[str, Any]) -> Any:
        """The seed of a draw that was given none."""
        return random.getrandbits(64)

    def stream(self, device: int) -> int | None:
        """That GPU's current cudaStream_t. With None, a call waits for its own work."""
        return None

    def hidden_streams(self, like: Any) -> list[Any]:
        """A context for each stream of that device on which the framework itself may run a user's calls."""
        return []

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

    @staticmethod
    def dtype_name(dtype: Any) -> str:
        """The name of an argument such as index_dtype."""
        return str(dtype.__name__ if isinstance(dtype, type) else dtype).removeprefix("torch.")

    def _foreign(self, array: object) -> TypeError:
        return TypeError(
            f"is of type {type_name(type(array))} but must be a {self.module_name}.{self.array_name}, "
            "like the first array"
        )
