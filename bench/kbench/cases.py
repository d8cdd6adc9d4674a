"""What to time: a shape, a dtype and a kind of data."""

from dataclasses import dataclass, field
from typing import NamedTuple


class DType(NamedTuple):
    code: int  # kbest's TENSOR_DATA_TYPE
    size: int
    long_name: str  # as torch spells it


DTYPES = {
    "f32": DType(2, 4, "float32"),
    "f16": DType(3, 2, "float16"),
    "bf16": DType(5, 2, "bfloat16"),
    "f64": DType(4, 8, "float64"),
    "i8": DType(1, 1, "int8"),
    "i32": DType(0, 4, "int32"),
    "i64": DType(6, 8, "int64"),
}

LOGITS = "logits"
CROWDED = "crowded"
HARD_KINDS = ("ascending", "equal", "masked", "narrow")
SHAPED_KINDS = ("descending", "sawtooth", "few", "zipf", "zipf-shuffled", LOGITS, CROWDED)
DATA_KINDS = ("normal", *HARD_KINDS, *SHAPED_KINDS)


@dataclass(frozen=True)
class Recorded:
    """Times from an earlier run, in microseconds. The names are a case file's columns."""

    floor_us: float | None = None
    torch_us: float | None = None
    best_sorted_us: float | None = None
    best_sorted_by: str = ""
    best_unsorted_us: float | None = None
    best_unsorted_by: str = ""


@dataclass(frozen=True, kw_only=True)
class Case:
    """The largest k along the middle axis of a contiguous [outer, n, inner] tensor."""

    family: str = "custom"
    outer: int = 1
    n: int
    inner: int = 1
    k: int
    dtype: str = "f32"
    data: str = "normal"
    offset: int = 0  # elements between an aligned address and the tensor
    recorded: Recorded = field(default=Recorded(), compare=False)

    @property
    def items(self) -> int:
        return self.outer * self.n * self.inner

    @property
    def input_bytes(self) -> int:
        return self.items * DTYPES[self.dtype].size

    def __str__(self) -> str:
        words = [f"{self.outer}x{self.n}" + (f"x{self.inner}" if self.inner > 1 else ""), f"k={self.k}"]
        if self.dtype != "f32":
            words.append(self.dtype)
        if self.data != "normal":
            words.append(self.data)
        if self.offset:
            words.append(f"+{self.offset}")
        return " ".join(words)
