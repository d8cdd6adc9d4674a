"""What a Translator returns for a text."""

from typing import Any, Literal, NamedTuple


class TextHypothesis(NamedTuple):
    """Of a text with several sentences, hypothesis n joins their own hypotheses n."""

    text: str
    score: float  # the mean of the sentences' scores
    log_prob: float  # and the sum of their log-probabilities
    tokens: list[int]  # as the model wrote them


class TextWarning(NamedTuple):
    """Something that a translation could not keep."""

    kind: Literal["untranslated", "unknown", "cut", "copied", "misplaced", "unmet_term"]
    line: int  # of the text, from 1
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class Translation(NamedTuple):
    text: str  # the best hypothesis's
    hypotheses: list[TextHypothesis]  # best first
    warnings: list[TextWarning]  # about `text`


def make_translation(text: str, hypotheses: list[Any], warnings: list[Any]) -> Translation:
    return Translation(
        text, [TextHypothesis(*one) for one in hypotheses], [TextWarning(*one) for one in warnings]
    )
