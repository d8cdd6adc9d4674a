"""Sample with each set of filters, and the check of its answer against double precision."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from .check import LOG_SLACK, differs, is_outside
from .contenders import Answer, Arguments, Contender, NativeContender
from .native import Filters, Library
from .operators import SAMPLE, SAMPLERS
from .results import FLASHINFER_SAMPLE, KBEST, Job
from .work import RowWork

# Rounding may move a cut by this share. A peer sums a row's probabilities in float32, and kbest in integers.
_CUT_SLACK = 1e-5
_PEER_CUT_SLACK = 1e-3
# kbest rounds a word's weight to a multiple of this share of the best word's.
_WEIGHT_STEP = 2**-31


class _Ranking(NamedTuple):
    """The candidates of each row. They are in order, best first, wherever a filter needs that."""

    weights: torch.Tensor  # the best word's is 1
    words: torch.Tensor


class SampleWork(RowWork):
    entry = SAMPLE

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        if job.contender != FLASHINFER_SAMPLE:
            return super().contender(job, folders, stream)
        answer = {"index": self.outputs(self.inputs[0])["index"]}
        library = Library(job.contender, folders)
        return NativeContender(job, self.inputs, answer, library, stream, self.arguments())

    def check(self, job: Job, answer: Answer) -> str | None:
        return self.fault(answer) if job.contender in (KBEST, FLASHINFER_SAMPLE) else None

    def arguments(self) -> Arguments:
        return {"filters": Filters(*SAMPLERS[self.op])}

    def outputs(self, x: torch.Tensor) -> Answer:
        log_probs = x.new_empty((self.case.outer, 1), dtype=torch.float32)
        return {"values": log_probs, "index": torch.empty_like(log_probs, dtype=torch.int32)}

    def in_torch(self, x: torch.Tensor) -> Answer:
        top_k, top_p, min_p = SAMPLERS[self.op]
        logits, words = x.squeeze(2), None
        if top_k:
            logits, words = logits.topk(top_k)
        elif top_p < 1:
            logits, words = logits.sort(descending=True)
        probs = logits.softmax(1, dtype=torch.float32)
        if top_p < 1 or min_p > 0:
            probs = self._filtered(probs, 0)
            probs /= probs.sum(1, keepdim=True)
        # The race of exponentials that torch.multinomial runs, without its checks, so it can be captured.
        slot = (probs / torch.empty_like(probs).exponential_()).argmax(1, keepdim=True)
        return {
            "values": probs.gather(1, slot).log(),
            "index": slot if words is None else words.gather(1, slot),
        }

    def fault(self, answer: Answer) -> str | None:
        """A peer gives no log-probabilities."""
        if is_outside(answer["index"], self.case.n):
            return "a word is out of range or was not written"
        weights, words = self._ranking
        slack = _CUT_SLACK if "values" in answer else _PEER_CUT_SLACK
        most = self._filtered(weights, slack)
        weight = (most * (words == answer["index"])).sum(1, keepdim=True)
        if bool((weight == 0).any()):
            return "a word was drawn that the filters rule out"
        if "values" not in answer:
            return None
        lower = ((weight - _WEIGHT_STEP).clamp(min=0) / most.sum(1, keepdim=True)).log()
        upper = ((weight + _WEIGHT_STEP) / self._filtered(weights, -slack).sum(1, keepdim=True)).log()
        nearest = answer["values"].double().clamp(lower, upper)
        return differs("log-probabilities", answer["values"], nearest, LOG_SLACK)

    @cached_property
    def _ranking(self) -> _Ranking:
        top_k, top_p, _ = SAMPLERS[self.op]
        logits, words = self.inputs[0].squeeze(2), torch.arange(self.case.n, device=self.device)
        if top_k or top_p < 1:
            logits, words = (part[:, : top_k or None] for part in logits.sort(descending=True, stable=True))
        return _Ranking((logits.double() - logits.amax(1, keepdim=True)).exp(), words)

    def _filtered(self, weights: torch.Tensor, slack: float) -> torch.Tensor:
        """With 0 for the words that top-p and min-p rule out. A slack above 0 keeps more of them."""
        _, top_p, min_p = SAMPLERS[self.op]
        if top_p < 1:
            sums = weights.cumsum(1)
            weights = weights * (sums - weights < (top_p + slack) * sums[:, -1:])
        if min_p > 0:
            weights = weights * (weights >= min_p * (1 - slack) * weights.amax(1, keepdim=True))
        return weights
