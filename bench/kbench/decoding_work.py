"""The work around a decoder's step, through kbest's Python package: the projection, a search, its caches."""

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .cases import DTYPES, Case
from .check import differs
from .contenders import Answer, Contender, InPython
from .data import make_input
from .native import NativeError, load_package
from .operators import (
    ADMIT,
    PROJECT,
    REORDER,
    REORDER_ALL,
    REPETITION_PENALTY,
    SHORTLIST,
    STEP_BANS,
    STEP_HISTORY,
    STEP_TERMS,
    beams_of,
)
from .results import ALIGNED, COPY, KBEST, TORCH, WITHOUT, Job
from .work import Work

# From record_parents.py: [steps, sentences, 4 + 5], the parents of two searches side by side.
PARENTS = Path(__file__).parents[1] / "t5-small-parents.npy"
_HEAD_WIDTH = 64


class _Project(Work):
    def __init__(self, op: str, case: Case, device: torch.device) -> None:
        super().__init__(op, case, device, case.n * case.inner)
        padded = replace(case, outer=1, n=-(-case.n // 64) * 64)
        self._weights = [make_input(padded, device, seed)[0] for seed in range(self.count)]
        self._bias = make_input(replace(padded, inner=1), device, 11).flatten()
        self._hidden = make_input(replace(case, n=1), device, 12).squeeze(1) / case.inner**0.5
        order = torch.randperm(case.n, generator=torch.Generator().manual_seed(0))
        self._tokens = order[: case.k].sort().values.to(device) if op == SHORTLIST else None

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        hidden, n, tokens = self._hidden, self.case.n, self._tokens
        if job.contender == ALIGNED:
            return InPython(lambda which: functional.linear(hidden, self._weights[which], self._bias))
        if job.contender == TORCH:
            return InPython(lambda which: functional.linear(hidden, *self._picked(which)))
        project = load_package().project
        weights, bias = [weight[:n] for weight in self._weights], self._bias[:n]
        if job.contender == WITHOUT:
            return InPython(lambda which: project(hidden, weights[which], bias))
        return InPython(lambda which: {"values": project(hidden, weights[which], bias, tokens)})

    def check(self, job: Job, answer: Answer) -> str | None:
        if job.contender != KBEST:
            return None
        right = functional.linear(*(part.double() for part in (self._hidden, *self._picked(0))))
        return differs("logits", answer["values"], right, 1e-4)

    def _picked(self, which: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = slice(self.case.n) if self._tokens is None else self._tokens
        return self._weights[which][rows], self._bias[rows]


class _Reorder(Work):
    """Each input is a search at one of the last steps, with caches of [rows, heads, positions, 64]."""

    def __init__(self, op: str, case: Case, device: torch.device) -> None:
        super().__init__(op, case, device, 2 * case.k * case.items)
        self._beams = 5 if case.outer % 5 == 0 else 4
        shape = (2 * case.k, case.outer, -(-case.inner // _HEAD_WIDTH), case.n, _HEAD_WIDTH)
        dtype = getattr(torch, DTYPES[case.dtype].long_name)
        self._caches = [torch.zeros(shape, dtype=dtype, device=device) for _ in range(self.count)]
        if op == REORDER and device.type == "cuda":
            # How much moves differs from step to step, so it takes more of them.
            self._caches = [self._caches[which % self.count] for which in range(10)]
            self.count = 10
        self._parents = self._recorded() if op == REORDER else self._all_moving()
        first_rows = torch.arange(0, case.outer, self._beams, device=device).unsqueeze(1)
        self._rows = (self._parents + first_rows).flatten(1)

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        if job.contender == COPY:
            target = torch.empty_like(self._caches[0])
            return InPython(lambda which: target.copy_(self._caches[which]))
        layers = [list(caches) for caches in self._caches]
        if job.contender == TORCH:
            return InPython(lambda which: [cache.index_select(0, self._rows[-1]) for cache in layers[which]])
        searches = [
            self._search_at(self.case.n - which * (self.op == REORDER)) for which in range(self.count)
        ]
        self._reorder: Callable[[int], None] = lambda which: searches[which].reorder_caches(layers[which], 2)
        return InPython(self._reorder)

    def check(self, job: Job, answer: Answer) -> str | None:
        """Calls work in place, so it makes one more, on caches whose positions tell who wrote them."""
        if job.contender != KBEST:
            return None
        caches = self._caches[0]
        rows = torch.arange(self.case.outer, device=self.device)
        writers = rows.new_zeros(self.case.outer, self.case.n)
        for step in range(self.case.n):
            writers = writers[self._rows[step - 1]]
            writers[:, step] = rows % 61
        marks = torch.arange(len(caches) * caches.shape[2] * _HEAD_WIDTH, device=self.device) % 127
        marks = marks.view(len(caches), 1, -1, 1, _HEAD_WIDTH).to(caches.dtype)
        torch.add(marks, writers.view(-1, 1, self.case.n, 1).to(caches.dtype), out=caches)
        right = caches.index_select(1, self._rows[-1])
        self._reorder(0)
        return None if torch.equal(caches, right) else "the caches differ from index_select's"

    def _recorded(self) -> torch.Tensor:
        recorded = torch.from_numpy(np.load(PARENTS)).long()[: self.case.n]
        own = recorded[:, :, :4] if self._beams == 4 else recorded[:, :, 4:]
        return own[:, torch.arange(self.case.outer // self._beams) % own.shape[1]].to(self.device)

    def _all_moving(self) -> torch.Tensor:
        """The beams part at the first step, and change places at the last."""
        beams = torch.arange(self._beams, device=self.device)
        parents = beams.repeat(self.case.n, self.case.outer // self._beams, 1)
        parents[0], parents[-1] = 0, beams.roll(1)
        return parents

    def _search_at(self, steps: int) -> Any:  # noqa: ANN401
        """Beam j takes word j from its recorded parent, and scores -j."""
        beams = torch.arange(self._beams, device=self.device)
        search = load_package().BeamSearch(
            self._parents.shape[1],
            self._beams,
            like=beams,
            beams=self._beams,
            max_length=steps + 1,
            is_log_probs=True,
        )
        for parents in self._parents[:steps]:
            is_parent = parents.unsqueeze(1) == beams.unsqueeze(1)
            search.step((beams.unsqueeze(1) - beams).float().where(is_parent, -torch.inf))
        if not torch.equal(search.parents, self._parents[steps - 1]):
            raise NativeError("the search did not take the recorded parents")
        return search


class _Stepper(InPython):
    """Starts its search again whenever its answer is poisoned."""

    def __init__(self, step: Callable[[int], object], reset: Callable[[], None]) -> None:
        super().__init__(step)
        self._reset = reset

    def poison(self) -> None:
        self._reset()


class _LateStepper(_Stepper):
    """Is timed at step 100, as a step's work grows with the history."""

    drifts = True

    def rewind(self, lead: int) -> None:
        self._reset()
        self.repeat(0, 100 - lead)


class _Search(Work):
    """A sentence's beams all get the same logits, so that a text's score can be checked from its words.

    The end word and the last word of each required phrase score -inf. So no term is ever met, and every step
    does the most work.
    """

    _MAX_LENGTH = 8_192
    _HISTORY_LENGTH = 512

    def __init__(self, op: str, case: Case, device: torch.device) -> None:
        super().__init__(op, case, device, case.items)
        self._beams = beams_of(case)
        self._words = case.n // self._beams
        self._logits = make_input(replace(case, n=self._words), device, 0).squeeze(2)
        self._logits[:, 0] = -torch.inf
        self._inputs = [self._logits.unsqueeze(1).repeat(1, self._beams, 1) for _ in range(self.count)]

        draw = random.Random(0)

        def words(count: int) -> list[int]:
            return [draw.randrange(1, self._words) for _ in range(count)]

        self._terms = [[[*words(2), 0], [*words(3), 0]] for _ in range(5)]
        likely = self._logits[0].topk(3).indices.tolist()
        self._bans = [list(pair) for pair in itertools.combinations_with_replacement(likely, 2)]
        self._bans += [words(draw.randint(2, 4)) for _ in range(100 - len(self._bans))]

    def contender(self, job: Job, folders: Sequence[Path], stream: int) -> Contender:
        if job.contender == TORCH:
            scores = self._logits.new_zeros((self.case.outer, self._beams, 1), dtype=torch.float32)
            return InPython(
                lambda which: (
                    (self._inputs[which].log_softmax(2, dtype=torch.float32) + scores)
                    .flatten(1)
                    .topk(self.case.k)
                )
            )
        op = None if job.contender == WITHOUT else self.op
        batch = {"required_phrases": [self._terms] * self.case.outer} if op == STEP_TERMS else {}
        rules = {"no_repeat_ngram_size": 3, "repetition_penalty": REPETITION_PENALTY}
        self._search = search = load_package().BeamSearch(
            self.case.outer,
            self._words,
            like=self._logits,
            beams=self._beams,
            max_length=self._HISTORY_LENGTH if self.op == STEP_HISTORY else self._MAX_LENGTH,
            end_tokens=[0],
            banned_sequences=self._bans if op == STEP_BANS else [],
            **(rules if op == STEP_HISTORY else {}),
        )
        if op != ADMIT:
            stepper = _LateStepper if self.op == STEP_HISTORY else _Stepper
            return stepper(lambda which: search.step(self._inputs[which]), lambda: search.reset(**batch))
        slots = itertools.cycle(range(self.case.outer))
        prompt = self._bans[-1]
        return _Stepper(
            lambda _: search.admit(next(slots), prompt=prompt, max_length=100, required_phrases=self._terms),
            search.reset,
        )

    def check(self, job: Job, answer: Answer) -> str | None:
        if job.contender != KBEST:
            return None
        if self.op == ADMIT:
            return None if self._search.tokens[0, 0] == self._bans[-1][-1] else "the prompt did not arrive"
        steps = int(self._search.step_counts[0])
        if steps == 0 or self._search.done_flags.any():
            return "the search has not stepped, or has ended"
        texts = self._search.live_tokens(steps).tokens
        if self.op == STEP_BANS:
            pairs = {pair for text in texts[0].tolist() for pair in itertools.pairwise(text)}
            if pairs & set(map(tuple, self._bans)):
                return "a beam holds a banned sequence"
        starts = texts.new_tensor([phrase[0] for term in self._terms for phrase in term])
        if self.op == STEP_TERMS and not torch.isin(texts, starts).flatten(1).any(1).all():
            return "no beam of a sentence has started a term"
        log_probs = self._logits.log_softmax(1, dtype=torch.float64)
        word_scores = log_probs.gather(1, texts.flatten(1).long()).view(texts.shape)
        if self.op == STEP_HISTORY:
            if bool(_has_occurred(texts, 3).any()):
                return "a beam holds a trigram twice"
            word_scores = torch.where(_has_occurred(texts, 1), word_scores * REPETITION_PENALTY, word_scores)
        # Each step rounds a sum that has grown with the steps.
        return differs(
            "beams' scores", self._search.scores, word_scores.sum(2), 1e-4 * steps + 1e-6 * steps**2
        )


def _has_occurred(texts: torch.Tensor, size: int) -> torch.Tensor:
    """For each run of `size` words along the last axis, whether an earlier run is the same."""
    if texts.shape[-1] < size:
        return texts[..., :0].bool()
    runs = texts.unfold(-1, size, 1)
    return (runs.unsqueeze(-2) == runs.unsqueeze(-3)).all(-1).tril(-1).any(-1)


DECODING_WORK: dict[str, Callable[[str, Case, torch.device], Work]] = {
    **dict.fromkeys((PROJECT, SHORTLIST), _Project),
    **dict.fromkeys((REORDER, REORDER_ALL), _Reorder),
    **dict.fromkeys((STEP_TERMS, STEP_BANS, STEP_HISTORY, ADMIT), _Search),
}
