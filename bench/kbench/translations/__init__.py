"""Whole translations: kbest.Translator and kbest.hf beside Hugging Face's `generate` and CTranslate2."""

from collections.abc import Sequence
from typing import NamedTuple

SCENARIOS = ("marian", "nllb", "llama", "stream", "t5")
DEFAULT_SCENARIOS = {"gpu": ("marian", "nllb", "llama", "stream"), "cpu": ("marian", "t5")}
# Each contender's name on the command line, and its title in a table.
TITLES = {
    "translator": "Translator",
    "ctranslate2": "CTranslate2",
    "hf": "kbest.hf",
    "generate": "generate",
}
COMPUTE_TYPES = {"gpu": ("float16", "bfloat16", "float32"), "cpu": ("float32", "bfloat16", "int8")}


class Plan(NamedTuple):
    """What to time in the scenarios that have a table of batches."""

    contenders: Sequence[str]
    compute_types: Sequence[str]
    sentences: Sequence[int] | None = None  # None for the scenario's own
    threads: int = 1
    rounds: int = 5
