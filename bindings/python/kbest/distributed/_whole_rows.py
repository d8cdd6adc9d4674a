"""Drawing from whole rows that no process holds.

All tokens' integer weights lie end to end, best first. Top-k, top-p and the draw each ask which token is at
some rank or position on that line. The processes find it by adding up what each has above trial logits.
Sums of integers are exact, so this is the token that kbest.sample finds.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kbest._decoding import Draws
from kbest._folds import cumsum
from kbest._selection import sort
from kbest.distributed import _seeded, _tokens
from kbest.distributed._shard import Shard
from kbest.distributed._tokens import NO_TOKEN, Options

_DIGIT_BITS = 8
_LEAST_KEY = -(2**31)
_SHARES = {"top_p": 1, "min_p": 0, "epsilon": 0}  # with their defaults


def setting(options: Options, name: str, default: float, x: Tensor) -> Tensor:
    """A float32 for each row of x, beside it. A GPU divides by a plain number inexactly."""
    value, shape = options.get(name, default), (*x.shape[:-1], 1)
    if not isinstance(value, Tensor):
        return x.new_full(shape, float(value))
    return value.float().reshape(-1).expand(math.prod(shape)).reshape(shape)


def _integers(options: Options, name: str, rows: int) -> list[int]:
    value = options.get(name, 0)
    numbers = value.reshape(-1).tolist() if isinstance(value, Tensor) else [int(value)]
    return numbers if len(numbers) == rows else numbers * rows


class _Rows(NamedTuple):
    """The settings of the rows that draw."""

    temperature: Tensor
    top_k: list[int]
    top_p: list[float]
    min_p: list[float]
    epsilon: list[float]
    random: list[int]


class _Found(NamedTuple):
    """Each is [rows, 1]."""

    token: Tensor
    weight: Tensor
    mass: Tensor  # of the tokens up to and including it


class _Line:
    """Our tokens, best first. Equal logits have equal keys, and a better one has a lower key."""

    def __init__(self, shard: Shard, x: Tensor, maximum: Tensor, temperature: Tensor) -> None:
        self._shard = shard
        logits, tokens = sort(x, descending=True)
        self._keys = -_tokens.order_of(logits).long()
        self._weights = _seeded.weights(logits, maximum, temperature)
        # Entry i is the mass of our first i tokens.
        self._masses = pad(cumsum(self._weights), (1, 0))
        self._tokens = pad(tokens + shard.start, (0, 1))

    def mass_of(self, least_weight: Tensor | int) -> Tensor:
        """Of all tokens that weigh at least this."""
        return self._shard.add_up((self._weights * (self._weights >= least_weight)).sum(-1, keepdim=True))

    def _before(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The number and the mass of our tokens that have a lower key than each of these."""
        count = torch.searchsorted(self._keys, keys)
        return count, self._masses.gather(-1, count)

    def find(self, target: Tensor, is_rank: bool) -> _Found:
        # A digit at a time: the greatest key that has no more than the target before it.
        key = torch.full_like(target, _LEAST_KEY)
        digits = torch.arange(1, 1 << _DIGIT_BITS, device=target.device)
        for shift in reversed(range(0, 32, _DIGIT_BITS)):
            before = self._shard.add_up(self._before(key + (digits << shift))[0 if is_rank else 1])
            key += (before <= target).sum(-1, keepdim=True) << shift

        # The tokens with that key weigh the same, and stand in the order of the shards.
        own = self._before(torch.cat([key, key + 1], -1))
        (counts, count_ends), (masses, mass_ends) = (part.split(1, -1) for part in self._shard.gather(*own))
        ties = count_ends - counts
        weight = (mass_ends - masses).sum(0) // ties.sum(0)
        tie = target - counts.sum(0) if is_rank else (target - masses.sum(0)) // weight
        rank = self._shard.rank
        own_tie = tie - ties[:rank].sum(0)
        is_ours = (own_tie >= 0) & (own_tie < ties[rank])
        token = self._tokens.gather(-1, (counts[rank] + own_tie) * is_ours) * is_ours
        return _Found(self._shard.add_up(token), weight, masses.sum(0) + (tie + 1) * weight)


def _draw_good_rows(shard: Shard, x: Tensor, maximum: Tensor, rows: _Rows) -> Draws:
    def for_each_row(rule: Callable[[int, Any], int], masses: Tensor, values: list[Any]) -> Tensor:
        """Python's integers hold the 128-bit products that PyTorch's cannot."""
        return masses.new_tensor([[rule(*pair)] for pair in zip(masses[:, 0].tolist(), values, strict=True)])

    line = _Line(shard, x, maximum, rows.temperature)
    kept = line.mass_of(1)
    if min(rows.top_k) < shard.total:
        kept = line.find(kept.new_tensor(rows.top_k)[:, None] - 1, is_rank=True).mass
    if min(rows.top_p) < 1:
        last = for_each_row(lambda mass, p: mass * max(int(p * 2**63), 1) - 1 >> 63, kept, rows.top_p)
        kept = line.find(last, is_rank=False).mass
    if max(rows.min_p) > 0:
        least = for_each_row(lambda _, p: math.ceil(p * _seeded.BEST_WEIGHT), kept, rows.min_p)
        kept = kept.minimum(line.mass_of(least))
    if max(rows.epsilon) > 0:
        least = for_each_row(lambda mass, share: -(-mass * int(share * 2**63) >> 63), kept, rows.epsilon)
        kept = kept.minimum(line.mass_of(least.clamp(max=_seeded.BEST_WEIGHT)))
    drawn = line.find(
        for_each_row(lambda mass, random: mass * random >> 64, kept, rows.random), is_rank=False
    )
    return Draws(drawn.token[:, 0], 0 - ((kept - drawn.weight).float() / drawn.weight.float()).log1p()[:, 0])


def draw(shard: Shard, x: Tensor, maximum: Tensor, is_good: Tensor, limit: int, options: Options) -> Draws:
    """A token for each row that is good and not greedy, and NO_TOKEN for the others.

    Args:
        x: Our logits, after every rule for tokens.
        maximum: Each whole row's.
        limit: On every row's top_k.
    """
    shape, count = is_good.shape, is_good.numel()
    x, maximum = x.reshape(count, shard.size), maximum.reshape(count, 1)
    temperature = setting(options, "temperature", 1, x)
    places = (is_good.reshape(count) & (temperature[:, 0] > 0)).nonzero()[:, 0]
    tokens, log_probs = places.new_full((count,), NO_TOKEN), x.new_zeros(count)
    if chosen := places.tolist():
        top_ks, seeds, offsets = (_integers(options, name, count) for name in ("top_k", "seed", "offset"))
        has_own_seeds = isinstance(options["seed"], Tensor)
        top_p, min_p, epsilon = (setting(options, *share, x)[places, 0].tolist() for share in _SHARES.items())
        rows = _Rows(
            temperature[places],
            [top_ks[at] if 0 < top_ks[at] < limit else limit for at in chosen],
            top_p,
            min_p,
            epsilon,
            [_seeded.random_number(seeds[at], offsets[at], 0 if has_own_seeds else at) for at in chosen],
        )
        tokens[places], log_probs[places] = _draw_good_rows(shard, x[places], maximum[places], rows)
    return Draws(tokens.view(shape), log_probs.view(shape))
