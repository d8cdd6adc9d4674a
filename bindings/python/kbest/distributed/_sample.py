"""sample on a sharded vocabulary.

With a small top_k, a draw reads only the best k logits after the bias, the penalties and the bans. So each
process has the library adjust its own logits and sends its best k, and kbest.sample draws among those.
Otherwise the processes gather the logits, and kbest.sample does everything.
"""

import math
from collections.abc import Sequence
from typing import Any, Unpack, overload

from torch import Tensor

from kbest import _decoding, _native
from kbest._decoding import Draws, ScoredDraws
from kbest._fields import with_options
from kbest._frameworks import framework_of
from kbest._operators import SAMPLE
from kbest.distributed._peers import shares_signature_errors
from kbest.distributed._shard import TOKEN_LISTS, Options, Shard, as_indices, sharded_call

_MOST_CANDIDATES = 1024
_FOR_EACH_TOKEN = ("logit_bias", "allowed_tokens")
_RULES = (*TOKEN_LISTS, *_FOR_EACH_TOKEN, "repetition_penalty", "presence_penalty", "frequency_penalty")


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
        self._maximum, log_sum = shard.normalisers(self._x, 1)
        self.is_bad = log_sum.isnan()
        logits, tokens = shard.best(self._x.masked_fill(self.is_bad, -math.inf), max(count, 1))
        self._log_sum = log_sum.masked_fill(logits[..., :1] == -math.inf, math.nan)
        self.top_log_probs = self._log_probs(logits).where(logits > -math.inf, logits)[..., :count]
        self.top_tokens = tokens[..., :count]

    def _log_probs(self, logits: Tensor) -> Tensor:
        return (logits - self._maximum) - self._log_sum

    def log_probs_of(self, tokens: Tensor) -> Tensor:
        own = self._x.where(self._shard.own_tokens() == tokens[..., None], 0).sum(-1, keepdim=True)
        return self._log_probs(self._shard.peers.gather(own)[0].sum(0))[..., 0]


def _draw_among_best(
    shard: Shard, k: int, top_log_probs: int | None, options: Options
) -> Draws | ScoredDraws:
    model = None if top_log_probs is None else _Model(shard, top_log_probs)
    logits, tokens = shard.best(shard.adjusted(shard.local, options, _RULES), k)
    if model is not None:  # it reads banned tokens too, so a NaN among those is bad data
        logits = logits.masked_fill(model.is_bad, math.nan)
    among = {name: value for name, value in options.items() if name not in _FOR_EACH_TOKEN}
    among |= {name: shard.only_bad_entries(options[name]) for name in TOKEN_LISTS if name in options}
    index_dtype = among.pop("index_dtype", None)
    places, log_probs = _decoding.sample(logits, **among)
    drawn = tokens.gather(-1, places[..., None])[..., 0]
    draws = Draws(as_indices(drawn, index_dtype), log_probs)
    if model is None:
        return draws
    best = model.top_log_probs, as_indices(model.top_tokens, index_dtype)
    return ScoredDraws(*draws, model.log_probs_of(drawn), *best)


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
@shares_signature_errors
def sample(
    logits: Tensor,
    *,
    top_log_probs: int | None = None,
    group: Any = None,
    sizes: Sequence[int] | None = None,
    **options: "Unpack[_native.SampleOptions]",
) -> Draws | ScoredDraws:
    """kbest.sample of all shards together: a seed draws the very same tokens.

    With a top_k or max_top_k of at most 1,024, each process sends that many candidates a row. Otherwise it
    sends its logits. The options are those of the whole vocabulary, and the same in every process. With no
    seed, the first process draws one for all.

    Args:
        logits: This process's [rows, part of the vocabulary], or a DTensor that is sharded so.
        top_log_probs: As in kbest.sample.
        group, sizes: As in topk.
    """
    with sharded_call(SAMPLE, logits, -1, group, sizes, {"top_log_probs": top_log_probs, **options}) as shard:
        given = shard.whole_options(options)
        shard.check(SAMPLE, top_log_probs, given)
        settings = {name: value for name, value in given.items() if value is not None}
        if "seed" not in settings:
            settings["seed"] = shard.peers.gather(framework_of(shard.local).fresh_seed(shard.local, {}))[0][0]
        limit = _limit(settings)
        if 0 < limit <= _MOST_CANDIDATES:
            return _draw_among_best(shard, min(limit, shard.total), top_log_probs, settings)
        draws: Draws | ScoredDraws = _decoding.sample(
            shard.whole_rows(), top_log_probs=top_log_probs, **settings
        )
        return draws
