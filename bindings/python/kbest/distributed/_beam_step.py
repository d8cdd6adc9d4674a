"""beam_step on a sharded vocabulary.

Within a beam, a higher logit never scores lower, unless only one of two tokens is penalised. So each beam's
best logits, with and without a penalty, hold every winner. kbest.beam_step then chooses among those.
"""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import torch
from torch import Tensor

from kbest import _decoding, _native
from kbest._decoding import Continuations
from kbest._fields import with_options
from kbest._operators import BEAM_STEP
from kbest._selection import Selection, topk
from kbest.distributed import _tokens
from kbest.distributed._shard import Shard, whole
from kbest.distributed._tokens import NO_TOKEN, Options
from kbest.distributed._topk import as_indices

_FLOAT = torch.finfo(torch.float32)
_ABSENT = torch.iinfo(torch.int32).min


def _eligible(shard: Shard, x: Tensor, has_bad_logit: Tensor, options: Options) -> Tensor:
    """x, with -inf for each continuation that is ruled out."""
    eligible = _tokens.without_banned(shard, x, options)
    if "forced_tokens" in options:
        forced = options["forced_tokens"].long()[:, None, None]
        only_forced = x.masked_fill(_tokens.own_tokens(shard) != forced, -math.inf)
        eligible = only_forced.where((forced >= 0) & (forced < shard.total), eligible)
    eligible = eligible.masked_fill(has_bad_logit, -math.inf)
    if "finished" in options:
        only_pad = torch.where(_tokens.own_tokens(shard) == options.get("pad_token", 0), 0.0, -math.inf)
        eligible = only_pad.float().where(options["finished"][..., None] != 0, eligible)
    return eligible


def _candidates(shard: Shard, x: Tensor, k: int, repeated: Tensor | None) -> Selection[Tensor]:
    """For each beam, tokens that include its best k, in the order of their logits."""
    if repeated is None:
        return shard.best(x, min(k, shard.total))
    is_penalised = (_tokens.counts(shard, repeated) > 0) & (x > -math.inf)
    order, count = _tokens.order_of(x), min(k, shard.size)
    lists = [topk(order.masked_fill(other, _ABSENT), count) for other in (is_penalised, ~is_penalised)]
    orders, tokens = (torch.cat(parts, -1) for parts in zip(*lists, strict=True))
    slots = 2 * shard.slots_for(k)
    kept = min(slots * shard.count, shard.total)
    best: Selection[Tensor] = shard.merge(
        x.gather(-1, tokens), tokens.masked_fill(orders == _ABSENT, NO_TOKEN), slots, kept
    )
    return best


def _step(shard: Shard, beam_scores: Tensor, k: int, options: Options) -> Continuations:
    """For a call that has been checked, and options that are not None."""
    x = _tokens.biased(shard, options)
    scale = min(max(1 / float(options.get("temperature", 1)), _FLOAT.tiny), _FLOAT.max / 2)
    maximum, log_sum = _tokens.normalisers(shard, x, scale)
    has_bad_logit = log_sum.isnan()
    repeated = options.get("repeated_tokens")
    x = _eligible(shard, x, has_bad_logit, options).where(beam_scores[..., None] < math.inf, -math.inf)
    logits, tokens = _candidates(shard, x, k, repeated)

    # Rounding may give two logits one log-probability. The higher still wins, since it is listed first.
    log_probs = logits * scale if options.get("is_log_probs") else (logits - maximum) * scale - log_sum
    # A finished beam's pad token is its first candidate, which is the default pad_token.
    as_given = ["finished", "repetition_penalty", "status"]
    among: Options = {name: options[name] for name in as_given if name in options}
    for name in ("banned_tokens", "forced_tokens"):
        if name in options:
            among[name] = _tokens.only_faults(shard, options[name])
    if repeated is not None:
        listed = _tokens.by_row(repeated, tokens).expand(*tokens.shape[:-1], -1)
        is_listed = (tokens[..., None] == listed[..., None, :]).any(-1)
        places = torch.arange(tokens.shape[-1], device=tokens.device).where(is_listed, NO_TOKEN)
        among["repeated_tokens"] = torch.cat([places, _tokens.only_faults(shard, listed)], -1)
    scores, parents, places = _decoding.beam_step(
        log_probs.masked_fill(has_bad_logit, math.nan), beam_scores, k, is_log_probs=True, **among
    )
    chosen = tokens.flatten(1).gather(1, parents * tokens.shape[-1] + places)
    return Continuations(
        scores, *(as_indices(part, options.get("index_dtype")) for part in (parents, chosen))
    )


@with_options("BeamStepOptions")
def beam_step(
    logits: Tensor,
    beam_scores: Tensor,
    k: int,
    *,
    group: Any = None,
    sizes: Sequence[int] | None = None,
    **options: "Unpack[_native.BeamStepOptions]",
) -> Continuations:
    """kbest.beam_step of all shards together. Each process sends a sum and k candidates for each beam.

    The scores agree up to rounding. `beam_scores` and the options are those of the whole vocabulary, and the
    same in every process.

    Args:
        logits: This process's [sentences, beams, part of the vocabulary], or a DTensor that is sharded so.
        group, sizes: As in topk.
    """
    shard = Shard("beam_step", logits, -1, group, sizes)
    beam_scores, given = whole(beam_scores), {name: whole(value) for name, value in options.items()}
    shard.check(BEAM_STEP, beam_scores, k, given)
    rules = {name: value for name, value in given.items() if value is not None}
    # The operator needs a candidate for each beam, even to choose none.
    found = _step(shard, beam_scores, max(k, 1), rules)
    return found if k else Continuations(*(part[:, :0] for part in found))
