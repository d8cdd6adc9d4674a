"""The extension module's operators, as the frameworks' compilers need to know them."""

from collections.abc import Callable
from typing import Any

from kbest import _native

# The options that name an array for the call to write.
WRITTEN = ("next_offsets", "status")


class Operator:
    """`native(framework, *arguments, options)` returns a tuple of arrays. The arguments start with arrays.

    Attributes:
        schema: The arguments, in PyTorch's notation.
        table: The name of the options in `_native.fields`.
        differentiable: How many leading arguments the first result has a gradient for.
        selects: Whether the results are items of the input along `dim`, and their positions.
    """

    def __init__(
        self, name: str, schema: str, table: str, differentiable: int = 0, selects: bool = False
    ) -> None:
        self.name = name
        self.native: Callable[..., tuple[Any, ...]] = getattr(_native, name)
        self.schema = schema
        self.table = table
        self.differentiable = differentiable
        self.selects = selects
        self.parameters = tuple(parameter.split()[1] for parameter in schema.split(", "))
        self.array_count = schema.count("Tensor")
        # Then any other axis is a batch, for the input and the options' arrays alike.
        self.is_along_dim = self.parameters[0] == "x"

    def dim_of(self, arguments: tuple[Any, ...]) -> Any:
        return arguments[self.parameters.index("dim")]

    def can_meet_bad_data(self, arguments: tuple[Any, ...]) -> bool:
        """Or must fill a status. The last argument is the options."""
        if any(arguments[-1].get(name) is not None for name in ("lengths", "status")):
            return True
        return arguments[3] is not None if self is PROJECT else not self.is_along_dim

    def batched(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments for arrays that have gained a first axis."""
        at = self.parameters.index("dim")
        return (*arguments[:at], arguments[at] + (arguments[at] >= 0), *arguments[at + 1 :])


_ROWS = "Tensor x, int dim"
_BEST = "Tensor x, SymInt k, int dim, bool largest"

TOPK = Operator("topk", f"{_BEST}, bool sorted", "TopKOptions", 1, selects=True)
TOPK_INDICES = Operator("topk_indices", TOPK.schema, "TopKOptions")
SORT = Operator("sort", f"{_ROWS}, bool descending", "SortOptions", 1, selects=True)
KTH_VALUE = Operator("kth_value", _BEST, "KthValueOptions", 1, selects=True)
TOPK_MERGE = Operator(
    "topk_merge",
    "Tensor[] values, Tensor[] indices, SymInt k, int dim, bool largest, SymInt[]? offsets",
    "TopKMergeOptions",
)
CUMSUM = Operator("cumsum", _ROWS, "CumSumOptions", 1)
SOFTMAX = Operator("softmax", _ROWS, "SoftmaxOptions", 1)
LOG_SOFTMAX = Operator("log_softmax", _ROWS, "SoftmaxOptions", 1)
PROJECT = Operator(
    "project", "Tensor hidden, Tensor weight, Tensor? bias, Tensor? tokens", "ProjectOptions", 3
)
BEAM_STEP = Operator("beam_step", "Tensor logits, Tensor beam_scores, SymInt k", "BeamStepOptions")
SAMPLE = Operator("sample", "Tensor logits, SymInt? top_log_probs", "SampleOptions")

ALL = tuple(value for value in globals().values() if isinstance(value, Operator))
