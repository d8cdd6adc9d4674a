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
from kbest.distributed._peers import shares_signature_errors
from kbest.distributed._shard import NO_TOKEN, Options, Shard, as_indices, for_each_row, sharded_call

_FLOAT = torch.finfo(torch.float32)


def _eligible(shard: Shard, x: Tensor, has_bad_logit: Tensor, options: Options) -> Tensor:
    """x, with -inf for each continuation that is ruled out."""
    eligible = shard.adjusted(x, options, ["banned_tokens", "allowed_tokens"])
    if "forced_tokens" in options:
        forced = options["forced_tokens"].long()[:, None, None]
        only_forced = x.masked_fill(shard.own_tokens() != forced, -math.inf)
        eligible = only_forced.where((forced >= 0) & (forced < shard.total), eligible)
    eligible = eligible.masked_fill(has_bad_logit, -math.inf)
    if "finished" in options:
        only_pad = torch.where(shard.own_tokens() == options.get("pad_token", 0), 0.0, -math.inf)
        eligible = only_pad.float().where(options["finished"][..., None] != 0, eligible)
    return eligible


def _candidates(shard: Shard, x: Tensor, k: int, repeated: Tensor | None) -> Selection[Tensor]:
    """For each beam, tokens that include its best k, in the order of their logits."""
    if repeated is None:
        return shard.best(x, min(k, shard.total))
    plain = shard.adjusted(x, {"banned_tokens": repeated}, ["banned_tokens"])
    is_penalised, count = plain != x, min(k, shard.size)
    lists = []
    for logits, is_member in ((plain, ~is_penalised), (x.where(is_penalised, -math.inf), is_penalised)):
        best, tokens = topk(logits, count)
        lists.append((best, tokens.where(is_member.gather(-1, tokens), NO_TOKEN)))
    best, tokens = (torch.cat(parts, -1) for parts in zip(*lists, strict=True))
    slots = 2 * shard.slots_for(k)
    merged: Selection[Tensor] = shard.merge(best, tokens, slots, min(slots * shard.peers.count, shard.total))
    return merged


def _step(shard: Shard, beam_scores: Tensor, k: int, options: Options) -> Continuations:
    """For a call that has been checked, and options that are not None."""
    x = shard.adjusted(shard.local, options, ["logit_bias"])
    scale = min(max(1 / float(options.get("temperature", 1)), _FLOAT.tiny), _FLOAT.max / 2)
    maximum, log_sum = shard.normalisers(x, scale)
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
            among[name] = shard.only_bad_entries(options[name])
    if repeated is not None:
        listed = for_each_row(repeated, tokens)
        is_listed = (tokens[..., None] == listed[..., None, :]).any(-1)
        places = torch.arange(tokens.shape[-1], device=tokens.device).where(is_listed, NO_TOKEN)
        among["repeated_tokens"] = torch.cat([places, shard.only_bad_entries(listed)], -1)
    scores, parents, places = _decoding.beam_step(
        log_probs.masked_fill(has_bad_logit, math.nan), beam_scores, k, is_log_probs=True, **among
    )
    chosen = tokens.flatten(1).gather(1, parents * tokens.shape[-1] + places)
    return Continuations(
        scores, *(as_indices(part, options.get("index_dtype")) for part in (parents, chosen))
    )


@with_options("BeamStepOptions")
@shares_signature_errors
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
    arguments = {"k": k, "beam_scores": beam_scores, **options}
    with sharded_call(BEAM_STEP, logits, -1, group, sizes, arguments) as shard:
        beam_scores, given = shard.whole(beam_scores), shard.whole_options(options)
        shard.check(BEAM_STEP, beam_scores, k, given)
        rules = {name: value for name, value in given.items() if value is not None}
        # The operator needs a candidate for each beam, even to choose none.
        found = _step(shard, beam_scores, max(k, 1), rules)
        return found if k else Continuations(*(part[:, :0] for part in found))
