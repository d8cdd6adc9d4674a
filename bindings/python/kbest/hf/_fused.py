"""Our own loop: the model, the projection, the search and the caches' reordering as one step."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

import kbest
from kbest.hf._decoder import Decoder, rounded
from kbest.hf._engine import Engine
from kbest.hf._glossary import Terms
from kbest.hf._request import Request
from kbest.hf._rules import Rules
from kbest.hf._sampler import Sampler

# With fewer rows a step's time on a GPU hardly depends on them, and dropping some would only cost a graph.
_LEAST_ROWS_TO_DROP = 128


class _DoneWatcher:
    """Reads which sentences are done. On a GPU it lags a step behind, so that the GPU always has work."""

    def __init__(self, search: kbest.BeamSearch) -> None:
        self._search = search
        self._pending: deque[tuple[torch.Tensor, torch.cuda.Event]] = deque()

    def poll(self) -> list[int] | None:
        flags = self._search.done_flags
        if not flags.is_cuda:
            return list(flags.tolist())
        self._pending.append((flags.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()))
        if len(self._pending) == 1:
            return None
        flags, copied = self._pending.popleft()
        copied.synchronize()
        return list(flags.tolist())


class FusedLoop:
    """One batch.

    Attributes:
        trail: If asked for, each step's parent rows and tokens.
    """

    def __init__(
        self, engine: Engine, model: PreTrainedModel, request: Request, rules: Rules, terms: Sequence[Terms]
    ) -> None:
        self._engine, self._request, self._rules = engine, request, rules
        self._decoder = Decoder(engine, model, request)
        self._sentences = self._decoder.sentences
        self.trail: list[tuple[torch.Tensor, torch.Tensor]] = []

        changes_logits = request.beams == 1 and (rules.samples or rules.repetition_penalty != 1)
        self._sampler = Sampler(engine, rules, self._sentences) if changes_logits else None
        # Which sentence each group of the decoder's rows belongs to.
        self._order = list(range(self._sentences))
        self._slots = torch.arange(
            self._sentences, out=engine.buffer("slots", (self._sentences,), torch.int64)
        )
        self._offset = engine.buffer("offset", (1,), torch.int64).fill_(self._decoder.start)
        self._allowed = None
        if rules.first_bans is not None:
            self._allowed = engine.buffer(
                "allowed", (-(-engine.twin.vocabulary_size // 32),), torch.int32
            ).fill_(-1)

        options = self._search_options(any(terms))
        self._search_key: Hashable = (self._sentences, rules.renormalises, *options.items())
        self._search = engine.search(self._search_key, lambda: self._new_search(options))
        self._reset(terms)

    def run(self, keeps_trail: bool) -> list[list[kbest.Hypothesis]]:
        watcher = _DoneWatcher(self._search)
        for step in range(self._request.steps):
            self._prepare(step)
            sampling = None if self._sampler is None else self._sampler.shape
            self._engine.run(
                (self._search_key, self._decoder.shape, sampling, self._allowed is None), self._step
            )
            if keeps_trail:
                self.trail.append((self._search.parent_rows, self._search.tokens.view(-1)))
            if step + 1 < self._rules.min_length or (done := watcher.poll()) is None:
                continue
            if all(done):
                break
            self._drop(done)
        return self._search.results()[: self._request.sentences]

    def _step(self) -> None:
        search, decoder = self._search, self._decoder
        slots = self._slots[: decoder.sentences]
        some = slots if decoder.sentences < self._sentences else None
        tokens = search.tokens if some is None else search.tokens[some]
        logits = decoder.step(tokens)
        if self._sampler is not None:
            logits = self._sampler.apply(logits, tokens, slots)
        search.step(logits, slots=some, allowed_tokens=self._allowed)
        search.reorder_caches(decoder.caches, 3, offset=self._offset.expand(len(slots)), slots=some)

    def _prepare(self, step: int) -> None:
        self._decoder.prepare()
        if self._sampler is not None:
            self._sampler.prepare(step)
        if self._allowed is None or self._rules.first_bans is None:
            return
        at, tokens = self._rules.first_bans
        if step == at:
            entries = [0] * len(self._allowed)
            for token in tokens:
                entries[token // 32] |= 1 << token % 32
            self._allowed.copy_(~torch.tensor(entries).to(torch.int32))
        if step == at + 1:
            self._allowed.fill_(-1)

    def _drop(self, done: list[int]) -> None:
        """The last sentences that go on take the places of those that are done."""
        order = self._order
        count = sum(not done[slot] for slot in order)
        if self._engine.is_static:
            # Halving bounds the number of graphs.
            needed, count = count, len(order)
            while count * self._request.beams >= _LEAST_ROWS_TO_DROP and count // 2 >= needed:
                count //= 2
        if count == len(order):
            return
        fillers = [place for place in range(count, len(order)) if not done[order[place]]]
        holes = [place for place in range(count) if done[order[place]]][: len(fillers)]
        for hole, filler in zip(holes, fillers, strict=True):
            order[hole] = order[filler]
        del order[count:]
        self._decoder.keep(count, holes, fillers)
        self._slots[:count].copy_(torch.tensor(order), non_blocking=True)

    def _search_options(self, has_terms: bool) -> dict[str, Any]:
        """Those that last for a search's life. What differs between batches is rounded, or left to _reset."""
        rules, request = self._rules, self._request
        return {
            "beams": request.beams,
            "n_best": request.beams,
            "max_length": max(256, 1 << (request.steps - 1).bit_length()),
            "max_prompt_length": rounded(max(256, request.prompts.shape[1])),
            "end_tokens": rules.end_tokens,
            "length_penalty": "power",
            "length_exponent": rules.length_exponent,
            # The default makes t5-small run on into nonsense before every other term that it dislikes.
            "length_penalty_with_phrases": rules.length_exponent != 1,
            "stop_rule": rules.stop_rule,
            "forced_last_token": rules.last_token,
            "score_forced_tokens": False,
            "repetition_penalty": rules.repetition_penalty if request.beams > 1 else 1,
            "no_repeat_ngram_size": rules.ngram_size,
            "banned_tokens": tuple(sorted(rules.banned_tokens)),
            "banned_sequences": tuple(rules.banned_sequences),
            "reserve": ("phrases",) * has_terms + ("bans",) * (rules.min_length > 1),
        }

    def _new_search(self, options: dict[str, Any]) -> kbest.BeamSearch:
        vocabulary_size = self._engine.twin.vocabulary_size
        if self._rules.renormalises and options["banned_tokens"]:
            # Unlike a ban, a bias shares a token's probability among the others.
            bias = torch.zeros(vocabulary_size, device=self._slots.device)
            bias[list(options["banned_tokens"])] = -torch.inf
            options = options | {"banned_tokens": (), "logit_bias": bias}
        return kbest.BeamSearch(self._sentences, vocabulary_size, like=self._slots, **options)

    def _reset(self, terms: Sequence[Terms]) -> None:
        rules, sentences = self._rules, self._request.sentences
        spare = self._sentences - sentences
        prefix = [] if rules.first_token is None else [rules.first_token]
        self._search.reset(
            prompts=[prompt if rules.reads_history else prompt[-1:] for prompt in rules.prompts]
            + [[]] * spare,
            prefixes=[prefix] * sentences + [[]] * spare,
            max_lengths=[self._request.steps] * sentences + [0] * spare,
            min_lengths=[rules.min_length] * self._sentences,
            required_phrases=[*terms, *[[]] * spare] if terms else [],
        )
