"""Whole translations: kbest.Translator and kbest.hf beside Hugging Face's `generate` and CTranslate2."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SCENARIOS = ("marian", "nllb", "llama", "stream", "corpus", "random", "t5", "text")
DEFAULT_SCENARIOS = {
    "gpu": ("marian", "nllb", "llama", "stream", "corpus", "random"),
    "cpu": ("marian", "t5", "text", "random"),
}
# Each contender's name on the command line, and its title in a table.
TITLES = {
    "translator": "Translator",
    "ctranslate2": "CTranslate2",
    "hf": "kbest.hf",
    "generate": "generate",
}
COMPUTE_TYPES = {"gpu": ("float16", "bfloat16", "float32"), "cpu": ("float32", "bfloat16", "int8")}
SENTENCES = Path(__file__).parents[3] / "sample/python/sentences.txt"
BEAMS = 4


class WrongError(Exception):
    """kbest's output differs from generate's, or a contender has done other work than was asked."""


class Plan(NamedTuple):
    """What to time. The fields have the names of the options."""

    contenders: Sequence[str]
    types: Sequence[str]
    build: Path
    sentences: Sequence[int] | None  # None for the scenario's own
    threads: int
    rounds: int
    vectors: str | None
    processor_time: bool
    corpus_size: int
    settings: int
    seed: int
    text: Path
    lines: int

    @property
    def has_peer(self) -> bool:
        return "ctranslate2" in self.contenders and importlib.util.find_spec("ctranslate2") is not None
