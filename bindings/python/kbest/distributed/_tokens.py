"""The options that name tokens of the whole vocabulary, as they bear on one shard's logits."""

import math
from typing import Any

import torch
from torch import Tensor

from kbest.distributed._shard import Shard

Options = dict[str, Any]

NO_TOKEN = -1


def by_row(option: Tensor, logits: Tensor) -> Tensor:
    """An option such as [m] or [sentences, m], with an axis for each of the logits'."""
    return option[(..., *[None] * (logits.dim() - option.dim()), slice(None))]


def own_tokens(shard: Shard) -> Tensor:
    return torch.arange(shard.start, shard.start + shard.size, device=shard.local.device)


def biased(shard: Shard, options: Options) -> Tensor:
    """Our logits plus their bias, in float32."""
    x, bias = shard.local.float(), options.get("logit_bias")
    return x if bias is None else x + by_row(bias, x).narrow(-1, shard.start, shard.size)


def counts(shard: Shard, listed: Tensor) -> Tensor:
    """How often each of our tokens is listed."""
    places = by_row(listed, shard.local).long() - shard.start
    # The other shards' tokens go to one more column, which is dropped.
    places = places.where((places >= 0) & (places < shard.size), shard.size)
    found = places.new_zeros((*places.shape[:-1], shard.size + 1), dtype=torch.int32)
    return found.scatter_add_(-1, places, torch.ones_like(places, dtype=torch.int32))[..., :-1]


def without_banned(shard: Shard, x: Tensor, options: Options) -> Tensor:
    if "banned_tokens" in options:
        x = x.masked_fill(counts(shard, options["banned_tokens"]) > 0, -math.inf)
    if "allowed_tokens" in options:
        tokens = own_tokens(shard)
        groups = by_row(options["allowed_tokens"], x).view(torch.int32)[..., tokens // 32]
        x = x.masked_fill(groups >> (tokens % 32).int() & 1 == 0, -math.inf)
    return x


def only_faults(shard: Shard, listed: Tensor) -> Tensor:
    """A list that names no token, and is bad data where `listed` is.

    The operator that runs on the candidates takes it, and so reports what it would have on the whole.
    """
    listed = listed.long()
    return NO_TOKEN - ((listed < NO_TOKEN) | (listed >= shard.total)).long()


def order_of(x: Tensor) -> Tensor:
    """An int32 for each float32, in the floats' order and above the least int32. Both zeros get 0."""
    bits = x.view(torch.int32)
    return bits.where(bits >= 0, -(bits & 0x7FFFFFFF))


def normalisers(shard: Shard, x: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """Each whole row's maximum, and the log of its sum of exp((x - maximum) * scale).

    Both keep the last axis. They are 0 for a row of -inf, and the second is NaN for one with a NaN or +inf.
    """

    def finite(maxima: Tensor) -> Tensor:
        return maxima.masked_fill(maxima == -math.inf, 0)

    own = x.amax(-1, keepdim=True) if shard.size else x.new_full((*x.shape[:-1], 1), -math.inf)
    maxima, sums = shard.gather(own, (x - finite(own)).mul_(scale).exp_().sum(-1, keepdim=True))
    maximum = finite(maxima.amax(0))
    return maximum, (sums * ((maxima - maximum) * scale).exp()).sum(0).clamp(min=1).log()
