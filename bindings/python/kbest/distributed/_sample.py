"""sample on a sharded vocabulary.

With a small top_k, the best k logits are all that a draw reads, so kbest.sample draws among those. With none,
it still settles the greedy and the bad rows from their best logit, and _whole_rows.py draws for the others.
"""

import math
from collections.abc import Sequence
from typing import Any, Unpack, overload

import torch
from torch import Tensor

from kbest import _decoding, _native
from kbest._decoding import Draws, ScoredDraws
from kbest._fields import with_options
from kbest._frameworks import framework_of
from kbest._operators import SAMPLE
from kbest.distributed import _tokens, _whole_rows
from kbest.distributed._shard import Shard, whole
from kbest.distributed._tokens import Options
from kbest.distributed._topk import as_indices

# Above this, the sums of _whole_rows.py are the smaller messages.
_MOST_CANDIDATES = 1024
_PENALTIES = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


def _penalised(shard: Shard, x: Tensor, options: Options) -> Tensor:
    """Each step rounds once, in the library's order, and so gives its bits."""
    repetition, presence, frequency = (
        _whole_rows.setting(options, name, default, x) for name, default in _PENALTIES.items()
    )
    counts = _tokens.counts(shard, options["repeated_tokens"])
    changed = torch.where(x > 0, x / repetition, x * repetition) - presence - frequency * counts
    is_valid = (repetition > 0) & repetition.isfinite() & presence.isfinite() & frequency.isfinite()
    return changed.where((counts > 0) & is_valid & (x != -math.inf), x)


def _limit(options: Options) -> int:
    """The most tokens that any row keeps, or 0 if the host cannot tell."""
    temperature, top_k = options.get("temperature", 1), options.get("top_k", 0)
    if not isinstance(temperature, Tensor) and temperature == 0:
        return 1
    return max(int(options.get("max_top_k", 0) if isinstance(top_k, Tensor) else top_k), 0)


class _Model:
    """The model's own log-probabilities, from the logits as they were given."""

    def __init__(self, shard: Shard, count: int) -> None:
        self._shard, self._x = shard, shard.local.float()
        self._maximum, log_sum = _tokens.normalisers(shard, self._x, 1)
        self.is_bad = log_sum.isnan()
        logits, tokens = shard.best(self._x.masked_fill(self.is_bad, -math.inf), max(count, 1))
        self._log_sum = log_sum.masked_fill(logits[..., :1] == -math.inf, math.nan)
        self.top_log_probs = self._log_probs(logits).where(logits > -math.inf, logits)[..., :count]
        self.top_tokens = tokens[..., :count]

    def _log_probs(self, logits: Tensor) -> Tensor:
        return (logits - self._maximum) - self._log_sum

    def log_probs_of(self, tokens: Tensor) -> Tensor:
        own = self._x.where(_tokens.own_tokens(self._shard) == tokens[..., None], 0).sum(-1, keepdim=True)
        return self._log_probs(self._shard.add_up(own))[..., 0]


def _draw(shard: Shard, options: Options, model: _Model | None) -> Draws:
    x = _tokens.without_banned(shard, _tokens.biased(shard, options), options)
    if "repeated_tokens" in options:
        x = _penalised(shard, x, options)
    among = {name: value for name, value in options.items() if name not in ("logit_bias", "allowed_tokens")}
    among.pop("index_dtype", None)
    for name in ("banned_tokens", "repeated_tokens"):
        if name in options:
            among[name] = _tokens.only_faults(shard, options[name])

    limit = min(_limit(options) or shard.total, shard.total)
    has_limit = 0 < _limit(options) <= _MOST_CANDIDATES
    logits, tokens = shard.best(x, limit if has_limit else 1)
    if model is not None:  # it reads banned tokens too, so a NaN among those is bad data
        logits = logits.masked_fill(model.is_bad, math.nan)
    drawn = None
    if not has_limit:
        # This call leaves the caller's arrays alone, and tells which rows are good.
        faults = tokens.new_empty(tokens.shape[:-1])
        probe: Options = among | {"status": faults, "next_offsets": None}
        _decoding.sample(logits, **probe)
        drawn = _whole_rows.draw(shard, x, logits, faults == 0, limit, options)
    places, log_probs = _decoding.sample(logits, **among)
    chosen = tokens.gather(-1, places[..., None])[..., 0]
    if drawn is None:
        return Draws(chosen, log_probs)
    is_drawn = drawn.tokens >= 0
    return Draws(drawn.tokens.where(is_drawn, chosen), drawn.log_probs.where(is_drawn, log_probs))


@overload
def sample(
    logits: Tensor,
    *,
    top_log_probs: None = None,
    group: Any = None,
    sizes: Sequence[int] | None = None,
    **options: "Unpack[_native.SampleOptions]",
) -> Draws: ...
@overload
def sample(
    logits: Tensor,
    *,
    top_log_probs: int,
    group: Any = None,
    sizes: Sequence[int] | None = None,
    **options: "Unpack[_native.SampleOptions]",
) -> ScoredDraws: ...
@with_options("SampleOptions")
def sample(
    logits: Tensor,
    *,
    top_log_probs: int | None = None,
    group: Any = None,
    sizes: Sequence[int] | None = None,
    **options: "Unpack[_native.SampleOptions]",
) -> Draws | ScoredDraws:
    """kbest.sample of all shards together: a seed draws the very same tokens.

    With a top_k or max_top_k of at most 1,024, each process sends that many candidates a row. Otherwise they
    exchange sums in several rounds, and wait for a GPU. The options are those of the whole vocabulary, and
    the same in every process. With no seed, the first process draws one for all.

    Args:
        logits: This process's [rows, part of the vocabulary], or a DTensor that is sharded so.
        top_log_probs: As in kbest.sample.
        group, sizes: As in topk.
    """
    shard = Shard("sample", logits, -1, group, sizes)
    given = {name: whole(value) for name, value in options.items()}
    shard.check(SAMPLE, top_log_probs, given)
    settings = {name: value for name, value in given.items() if value is not None}
    if "seed" not in settings:
        settings["seed"] = shard.gather(framework_of(shard.local).fresh_seed(shard.local, {}))[0][0]
    model = None if top_log_probs is None else _Model(shard, top_log_probs)
    tokens, log_probs = _draw(shard, settings, model)
    index_dtype = settings.get("index_dtype")
    draws = Draws(as_indices(tokens, index_dtype), log_probs)
    if model is None:
        return draws
    best = model.top_log_probs, as_indices(model.top_tokens, index_dtype)
    return ScoredDraws(*draws, model.log_probs_of(tokens), *best)
