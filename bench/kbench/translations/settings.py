"""Settings that a user might choose, drawn at random, and the tokens of a call with them."""

import random
from functools import partial
from typing import NamedTuple

from transformers import PretrainedConfig

from ..log_uniform import log_uniform
from .models import random_tokens

MODELS = ("t5-small", "t5-base", "mbart", "marian-big", "marian-6+1")
# The command has no option for the others, but for a glossary, which searches several times.
TASKS = {
    "C++": ("search", "prefix", "terms", "sampling", "scoring"),
    "Python": ("search", "prefix", "terms", "sampling", "scoring"),
    "command": ("search",),
}
MOST_BEAMS, MOST_SENTENCES, FEWEST_TOKENS, MOST_TOKENS = 12, 64, 3, 400
_MOST_TOKENS_OF_TEXT = 80  # kbest splits a longer sentence
_TOP_K = 50

Phrases = list[list[int]]


class Setting(NamedTuple):
    model: str
    way: str
    task: str
    beams: int
    tokens: int  # of each source and of each output
    sentences: int

    def within(self, rows: int) -> "Setting":
        """With fewer sentences, if all their steps together would have more rows than this."""
        return self._replace(sentences=min(self.sentences, max(rows // (self.beams * self.tokens), 1)))


class Call(NamedTuple):
    """The lists after `sources` are empty unless the task uses them."""

    beams: int
    length: int
    top_k: int  # 0 without sampling
    sources: Phrases
    prefixes: Phrases
    terms: list[list[Phrases]]
    targets: Phrases


def draw(count: int, seed: int) -> list[Setting]:
    """Names are uniform, and the logarithms of numbers too. A larger count only adds settings."""
    source = random.Random(seed)
    number = partial(log_uniform, source)

    def setting() -> Setting:
        model, way = source.choice(MODELS), source.choice(list(TASKS))
        task = source.choice(TASKS[way])
        beams = 1 if task in ("sampling", "scoring") else number(1, MOST_BEAMS)
        tokens = number(
            FEWEST_TOKENS, min(MOST_TOKENS, _MOST_TOKENS_OF_TEXT) if way == "command" else MOST_TOKENS
        )
        return Setting(model, way, task, beams, tokens, number(1, MOST_SENTENCES))

    return [setting() for _ in range(count)]


def make_call(setting: Setting, config: PretrainedConfig) -> Call:
    task, length = setting.task, setting.tokens
    sources, others = random_tokens(config, 2, setting.sentences, length - 1, seed=length).tolist()
    # Up to three terms of two tokens, which take at most two thirds of the output.
    starts = range(0, 2 * min(length // 3, 3), 2)
    return Call(
        setting.beams,
        length,
        _TOP_K if task == "sampling" else 0,
        [[*source, config.eos_token_id] for source in sources],
        [other[: length // 3] for other in others if task == "prefix"],
        [[[other[at : at + 2]] for at in starts] for other in others if task == "terms"],
        [[*other, config.eos_token_id] for other in others if task == "scoring"],
    )
