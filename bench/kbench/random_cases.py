"""TopK's shapes, drawn at random, so that a planner can be fitted on one draw and judged on another."""

import itertools
import random
from typing import NamedTuple

from .cases import CROWDED, Case
from .log_uniform import log_uniform

MOST_ITEMS = 2**27

Range = tuple[int, int]  # the least and the most


class Family(NamedTuple):
    outer: Range
    n: Range
    k: Range
    inner: Range = (1, 1)
    beams: tuple[int, ...] = (1,)  # a row joins the words of so many beams
    is_logits: bool = False


FAMILIES = {
    "beam": Family((1, 512), (8_000, 260_000), (1, 24), beams=(1, 4, 5), is_logits=True),
    "sampling": Family((1, 1_024), (30_000, 262_144), (10, 1_000), is_logits=True),
    "retrieval": Family((1, 8_192), (5_000, 8_000_000), (10, 2_048)),
    "short": Family((2_000, 1_000_000), (16, 5_000), (1, 256)),
    "large-k": Family((1, 2_048), (8_000, 4_000_000), (2_049, 2_000_000)),
    "strided": Family((1, 256), (200, 60_000), (1, 100), inner=(2, 4_096)),
}
# A strided axis is rare in use, and few peers take one. It gets half a share, so that it inflates no mean.
_TURNS = [*FAMILIES, *(name for name, family in FAMILIES.items() if family.inner == (1, 1))]


def draw_cases(count: int, seed: int) -> list[Case]:
    """The families take turns. A larger count only adds cases."""
    source = random.Random(seed)
    return [_draw(name, source) for name in itertools.islice(itertools.cycle(_TURNS), count)]


def _draw(name: str, source: random.Random) -> Case:
    family = FAMILIES[name]
    dtype = source.choice(("f32", "f32", "f16", "bf16"))
    data = CROWDED if family.is_logits and source.random() < 0.75 else "normal"
    is_round = source.random() < 0.5
    while True:
        outer, n, inner = (log_uniform(source, *sizes) for sizes in (family.outer, family.n, family.inner))
        n *= source.choice(family.beams)
        if is_round:
            n += -n % 64
        k = log_uniform(source, family.k[0], min(family.k[1], n // 2))
        if is_round:
            k = 1 << (k.bit_length() - 1)
        case = Case(family=name, outer=outer, n=n, inner=inner, k=k, dtype=dtype, data=data)
        if k >= family.k[0] and case.items <= MOST_ITEMS:
            return case
