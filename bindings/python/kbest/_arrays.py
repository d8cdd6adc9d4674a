"""The types of the arrays that kbest takes."""

from typing import Any, Protocol, TypeVar


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


# A NumPy, PyTorch, CuPy or JAX array. The arrays of one call are of one kind and on one device.
Array = TypeVar("Array", bound=SupportsDLPack)
