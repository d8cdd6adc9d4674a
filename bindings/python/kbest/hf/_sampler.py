"""The rules that `generate` applies to logits when it has one beam, before the search takes the best.

torch.multinomial takes the token whose probability over an exponential number is greatest. With the same
numbers, that is the best of logit - log(number). So a search with one beam draws what `generate` would.
"""

import math
from collections.abc import Hashable

import torch

import kbest
from kbest.hf._engine import Engine
from kbest.hf._rules import Rules


class Sampler:
    def __init__(self, engine: Engine, rules: Rules, sentences: int) -> None:
        self._rules = rules
        shape = (sentences, engine.twin.vocabulary_size)
        if rules.repetition_penalty != 1:
            self._seen = engine.buffer("seen", shape, torch.bool).zero_()
            places = [row * shape[1] + token for row, prompt in enumerate(rules.prompts) for token in prompt]
            self._seen.view(-1)[torch.tensor(places)] = True
        if rules.samples:
            self._noise = engine.buffer("noise", shape, torch.float32).fill_(1)
            self._bans = engine.buffer("bans", shape[1:], torch.float32)
            self._banned: set[int] | None = None

    @property
    def shape(self) -> tuple[Hashable, ...]:
        """What a graph of `apply` depends on."""
        rules = self._rules
        return (
            rules.repetition_penalty,
            rules.samples,
            rules.temperature,
            rules.top_k,
            rules.top_p,
            rules.min_p,
            rules.epsilon,
        )

    def prepare(self, step: int) -> None:
        """The host's part, before each step."""
        rules = self._rules
        if not rules.samples:
            return
        self._noise[: len(rules.prompts)].exponential_()
        # The search has these bans too, but the filters must not count banned tokens.
        banned = rules.banned_tokens | set(rules.end_tokens if step + 1 < rules.min_length else ())
        if rules.first_bans is not None and step == rules.first_bans[0]:
            banned.update(rules.first_bans[1])
        if banned != self._banned:
            self._banned = banned
            self._bans.zero_()[torch.tensor(list(banned), dtype=torch.int64)] = -torch.inf

    def apply(self, logits: torch.Tensor, tokens: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
        """Each row belongs to the sentence in `slots`, whose last token is in `tokens`."""
        rules, x = self._rules, logits.float()
        if (penalty := rules.repetition_penalty) != 1:
            self._seen.view(-1).index_fill_(0, slots * x.shape[1] + tokens.view(-1), True)
            x = torch.where(self._seen[slots], torch.where(x < 0, x * penalty, x / penalty), x)
        if not rules.samples:
            return x
        x = (x + self._bans) / rules.temperature
        if rules.filters:
            x = x.masked_fill(x < self._least_kept(x), -torch.inf)
        return x - self._noise[slots].clamp_min_(torch.finfo(x.dtype).tiny).log_()

    def _least_kept(self, x: torch.Tensor) -> torch.Tensor:
        rules = self._rules
        if rules.top_k > 0:
            x = kbest.topk(x, min(rules.top_k, x.shape[1])).values
        elif rules.top_p < 1:
            x = kbest.sort(x, descending=True).values
        best = x.amax(1, keepdim=True)
        if rules.top_p < 1:
            x = x.masked_fill(x.flip(1).softmax(1).cumsum(1).flip(1) <= 1 - rules.top_p, -torch.inf)
        if rules.min_p > 0:
            x = x.masked_fill(x < best + math.log(rules.min_p), -torch.inf)
        if rules.epsilon > 0:
            x = x.masked_fill(x.softmax(1) < rules.epsilon, -torch.inf)
        return x.masked_fill(x == -torch.inf, torch.inf).amin(1, keepdim=True).minimum(best)
