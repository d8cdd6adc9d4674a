"""BeamStep, plain or with one option, and the check of its answer against double precision."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch.nn import functional

from .cases import LOGITS, Case
from .check import LOG_SLACK, differs, is_outside
from .contenders import Answer, Arguments, Contender
from .data import make_input
from .operators import BEAM_BIAS, BEAM_MASK, BEAM_REPEATED, BEAM_STEP, REPETITION_PENALTY, beams_of
from .results import KBEST, WITHOUT, Job
from .work import RowWork

_ALLOWED_SHARE = 0.01
_REPEATED_WORDS = 100


class BeamStepWork(RowWork):
    """An input is [sentences, beams x words, 1]."""

    entry = BEAM_STEP

    def __init__(self, op: str, case: Case, device: torch.device) -> None:
        self._beams = beams_of(case)
        self._words = case.n // self._beams
        super().__init__(op, case, device)
        generator = torch.Generator(device).manual_seed(0)

        def uniform(count: int) -> torch.Tensor:
            return torch.rand((case.outer, self._beams, count), generator=generator, device=device)

        self._beam_scores = -uniform(1)
        self._bias = self._banned = self._repeated = None
        if op == BEAM_BIAS:
            self._bias = make_input(Case(n=self._words, k=1, dtype=case.dtype), device, 11).flatten()
        if op == BEAM_MASK:
            self._banned = uniform(self._words) >= _ALLOWED_SHARE
            self._banned[:, :, -2:] = False  # so that even a tiny vocabulary has k continuations
        if op == BEAM_REPEATED:
            # As in a text, a word's chance falls with its position, so the penalty meets the likely words.
            self._repeated = ((self._words ** uniform(_REPEATED_WORDS)).long() - 1).clamp(0, self._words - 1)

    def make_input(self, seed: int) -> torch.Tensor:
        each_beam = replace(self.case, outer=self.case.outer * self._beams, n=self._words)
        return make_input(each_beam, self.device, seed).view(self.case.outer, self.case.n, 1)

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        if job.contender != WITHOUT:
            return super().contender(job, folders, stream)
        plain = BeamStepWork(BEAM_STEP, replace(self.case, data=LOGITS), self.device)
        return plain.contender(replace(job, contender=KBEST), folders, stream)

    def arguments(self) -> Arguments:
        arguments: Arguments = {"beams": self._beams, "beam_scores": self._beam_scores}
        if self._bias is not None:
            arguments["bias"] = self._bias
        if self._banned is not None:
            arguments["allowed"] = _bit_mask(~self._banned)
        if self._repeated is not None:
            arguments["repeated"] = self._repeated.int()
            arguments |= {"repeated_count": _REPEATED_WORDS, "repetition_penalty": REPETITION_PENALTY}
        return arguments

    def outputs(self, x: torch.Tensor) -> Answer:
        scores = x.new_empty((self.case.outer, self.case.k), dtype=torch.float32)
        words = torch.empty_like(scores, dtype=torch.int32)
        return {"values": scores, "index": words, "parents": torch.empty_like(words)}

    def in_torch(self, x: torch.Tensor) -> Answer:
        best, places = self._scores(x, torch.float32).topk(self.case.k)
        return {"values": best, "index": places % self._words, "parents": places // self._words}

    def fault(self, answer: Answer) -> str | None:
        words, parents = answer["index"].long(), answer["parents"].long()
        if is_outside(words, self._words) or is_outside(parents, self._beams):
            return "a word or a parent is out of range or was not written"
        places = parents * self._words + words
        if bool((places.sort().values.diff() == 0).any()):
            return "a continuation appears twice"
        scores, best = self._reference
        own = differs("scores of their words", answer["values"], scores.gather(1, places), LOG_SLACK)
        return own or differs("best scores", answer["values"], best, LOG_SLACK)

    @cached_property
    def _reference(self) -> tuple[torch.Tensor, torch.Tensor]:
        scores = self._scores(self.inputs[0], torch.float64)
        return scores, scores.topk(self.case.k).values

    def _scores(self, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        logits = x.view(self.case.outer, self._beams, self._words)
        if self._bias is not None:
            logits = logits + self._bias.to(dtype)
        log_probs = logits.log_softmax(2, dtype=dtype)
        if self._banned is not None:
            log_probs.masked_fill_(self._banned, -math.inf)
        if self._repeated is not None:
            log_probs.scatter_(2, self._repeated, log_probs.gather(2, self._repeated) * REPETITION_PENALTY)
        return (log_probs + self._beam_scores).flatten(1)


def _bit_mask(flags: torch.Tensor) -> torch.Tensor:
    """Flag w of the last axis becomes bit w % 32 of entry w / 32."""
    groups = functional.pad(flags.long(), (0, -flags.shape[-1] % 32)).unflatten(-1, (-1, 32))
    weights = 1 << torch.arange(32, device=flags.device)
    weights[-1] *= -1  # the sign bit of an int32
    return (groups * weights).sum(-1).int()
