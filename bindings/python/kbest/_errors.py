"""What a call reports when its arguments are right but some of their data is not."""

from enum import IntEnum

from kbest import _native


class FaultKind(IntEnum):
    """What is wrong with a row. An entry of a `status` array is one of these."""

    NONE = 0
    ROW_LENGTH = 1  # a row length outside [0, n]
    INDEX = 2  # an index or a token outside its axis
    SCORE = 3  # a NaN or +inf among logits or beam scores, or nothing but -inf to sample from
    SETTING = 4  # a row's own setting out of range


class BadDataError(ValueError):
    """The call has run to its end, and a search has taken its step. Any other ValueError changed nothing.

    Attributes:
        operator: The function or class that met it: "sample".
        argument: The argument that held it: "logits", "top_p".
        kind: What was wrong.
        row: The first bad row or sentence, counted in row-major order.
    """

    def __init__(self, message: str, operator: str, argument: str, kind: int, row: int) -> None:
        # Pickling makes it again from these, as a worker process needs.
        super().__init__(message, operator, argument, kind, row)
        self.operator = operator
        self.argument = argument
        self.kind = FaultKind(kind)
        self.row = row

    def __str__(self) -> str:
        return str(self.args[0])


def name_some(noun: str, numbers: list[int], most: int = 20) -> str:
    """For a message: "sentence 1, sentence 4", and past `most` of them "and 7 more"."""
    named = ", ".join(f"{noun} {number}" for number in numbers[:most])
    return named + f" and {len(numbers) - most} more" * (len(numbers) > most)


def require_translate(name: str) -> None:
    """For a class that a build may leave out."""
    if not hasattr(_native, "Translator"):
        raise RuntimeError(f"{name}: this kbest was built with KBEST_BUILD_TRANSLATE=OFF")
