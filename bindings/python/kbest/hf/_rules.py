"""Transformers' logits processors and stopping criteria, as options of BeamSearch and of the Sampler."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from transformers import GenerationConfig

from kbest.hf._request import NoFastPathError, Request

_STOP_RULES = {"never": "exact", False: "current_length", True: "list_full"}
_OUTPUTS_OF_EVERY_STEP = ("output_scores", "output_logits")


@dataclass
class Rules:
    """Steps count from 0."""

    stop_rule: str
    length_exponent: float
    samples: bool
    prompts: list[list[int]]  # as the rules see them
    end_tokens: tuple[int, ...] = ()
    min_length: int = 0  # with the end token
    banned_tokens: set[int] = field(default_factory=set)
    banned_sequences: list[tuple[int, ...]] = field(default_factory=list)
    first_bans: tuple[int, list[int]] | None = None  # a step, and the tokens that it may not choose
    first_token: int | None = None
    last_token: int | None = None
    repetition_penalty: float = 1
    ngram_size: int = 0
    renormalises: bool = False

    temperature: float = 1
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    epsilon: float = 0

    @property
    def reads_history(self) -> bool:
        return self.repetition_penalty != 1 or self.bans_by_history

    @property
    def bans_by_history(self) -> bool:
        return self.ngram_size > 0 or bool(self.banned_sequences)

    @property
    def filters(self) -> bool:
        return self.top_k > 0 or self.top_p < 1 or self.min_p > 0 or self.epsilon > 0


def read_rules(
    request: Request,
    vocabulary_size: int,
    config: GenerationConfig,
    processors: Iterable[Any],
    criteria: Iterable[Any],
) -> Rules:
    """Raises NoFastPathError unless the rules give what the processors and criteria would."""
    if config.do_sample and request.beams > 1:
        raise NoFastPathError("the beams are sampled")
    for name in _OUTPUTS_OF_EVERY_STEP:
        if config.return_dict_in_generate and getattr(config, name):
            raise NoFastPathError(f"{name} asks for every token's score")
    # With one beam, `generate` stops at the first end token.
    stop_rule = _STOP_RULES[request.beams == 1 or config.early_stopping]
    exponent = config.length_penalty if request.beams > 1 else 0
    rules = Rules(stop_rule, exponent, bool(config.do_sample), request.prompts.tolist())
    reader = _Reader(rules, request, vocabulary_size)
    reader.read_criteria(criteria)
    reader.read_processors(processors)
    reader.check_together()
    return rules


class _Reader:
    """Each method takes one processor, and returns whether the rules can hold it."""

    def __init__(self, rules: Rules, request: Request, vocabulary_size: int) -> None:
        self._rules = rules
        self._beams = request.beams
        self._start = request.prompts.shape[1]
        self._max_length = self._start + request.steps
        self._vocabulary = range(vocabulary_size)
        self._skips_prompt = False

    def read_criteria(self, criteria: Iterable[Any]) -> None:
        for one in criteria:
            if type(one) is transformers.EosTokenCriteria and not self._rules.end_tokens:
                self._rules.end_tokens = tuple(one.eos_token_id.flatten().tolist())
            elif type(one) is not transformers.MaxLengthCriteria or one.max_length != self._max_length:
                raise NoFastPathError(f"kbest has no rule for this {type(one).__name__}")

    def read_processors(self, processors: Iterable[Any]) -> None:
        # The rules apply in the order of their stages. Within a stage, the order makes no difference.
        readers: dict[type, tuple[int, Callable[[Any], bool]]] = {
            transformers.RepetitionPenaltyLogitsProcessor: (0, self._repetition),
            transformers.NoRepeatNGramLogitsProcessor: (0, self._ngrams),
            transformers.NoBadWordsLogitsProcessor: (0, self._bad_words),
            transformers.MinLengthLogitsProcessor: (0, lambda one: self._least(one, one.min_length)),
            transformers.MinNewTokensLengthLogitsProcessor: (
                0,
                lambda one: self._least(one, one.prompt_length_to_skip + one.min_new_tokens),
            ),
            transformers.ForcedBOSTokenLogitsProcessor: (1, self._first_token),
            transformers.ForcedEOSTokenLogitsProcessor: (2, self._last_token),
            transformers.SuppressTokensLogitsProcessor: (3, self._suppressed),
            transformers.SuppressTokensAtBeginLogitsProcessor: (3, self._suppressed_first),
            transformers.TemperatureLogitsWarper: (4, lambda one: self._warp(one, "temperature")),
            transformers.TopKLogitsWarper: (5, lambda one: self._warp(one, "top_k")),
            transformers.TopPLogitsWarper: (6, lambda one: self._warp(one, "top_p")),
            transformers.MinPLogitsWarper: (7, lambda one: self._warp(one, "min_p")),
            transformers.EpsilonLogitsWarper: (8, lambda one: self._warp(one, "epsilon")),
            transformers.LogitNormalization: (9, self._normalise),
        }
        reached = 0
        for one in processors:
            stage, read = readers.pop(type(one), (-1, bool))
            if stage < reached or not read(one):
                raise NoFastPathError(f"kbest has no rule for this {type(one).__name__}")
            reached = stage

    def check_together(self) -> None:
        rules = self._rules
        changes_by_step = rules.reads_history or rules.min_length > 1 or rules.first_bans is not None
        if rules.renormalises and changes_by_step:
            raise NoFastPathError("renormalize_logits follows a rule that changes from step to step")
        if rules.bans_by_history and (rules.filters or self._skips_prompt):
            raise NoFastPathError(
                "a ban on sequences comes with a filter, or with a penalty that skips padding"
            )
        forced = {rules.first_token, rules.last_token} - {None}
        used = {*forced, *rules.end_tokens}.union(
            *rules.banned_sequences, *(rules.prompts if rules.reads_history else ())
        )
        if not all(token in self._vocabulary for token in used):
            raise NoFastPathError("a rule names a token outside the vocabulary")

    def _repetition(self, one: Any) -> bool:
        self._rules.repetition_penalty = one.penalty
        skipped = torch.as_tensor(0 if one.prompt_ignore_length is None else one.prompt_ignore_length)
        lengths = skipped.expand(len(self._rules.prompts) * self._beams)[:: self._beams].tolist()
        self._rules.prompts = [
            prompt[length:] for prompt, length in zip(self._rules.prompts, lengths, strict=True)
        ]
        self._skips_prompt = any(lengths)
        return all(self._rules.prompts)  # the last token is also the first step's input

    def _ngrams(self, one: Any) -> bool:
        self._rules.ngram_size = one.ngram_size
        return True

    def _bad_words(self, one: Any) -> bool:
        self._rules.banned_tokens.update(words[0] for words in one.sequence_bias if len(words) == 1)
        self._rules.banned_sequences = [words for words in one.sequence_bias if len(words) > 1]
        # Versions of Transformers disagree on a sequence that begins with a prompt's very first token.
        firsts = {prompt[0] for prompt in self._rules.prompts}
        is_known = all(token in self._vocabulary for token in self._rules.banned_tokens)
        return is_known and not any(
            words[0] in firsts and len(words) > self._start for words in self._rules.banned_sequences
        )

    def _least(self, one: Any, total: int) -> bool:
        self._rules.min_length = max(self._rules.min_length, total - self._start + 1)
        return set(one.eos_token_id.flatten().tolist()) == set(self._rules.end_tokens)

    def _first_token(self, one: Any) -> bool:
        self._rules.first_token = one.bos_token_id if self._start == 1 else None
        return isinstance(one.bos_token_id, int)

    def _last_token(self, one: Any) -> bool:
        tokens = one.eos_token_id.flatten().tolist()
        self._rules.last_token = tokens[0]
        if self._max_length == self._start + 1:
            self._rules.first_token = None
        return len(tokens) == 1 and one.max_length == self._max_length

    def _suppressed(self, one: Any) -> bool:
        tokens = {token for token in one.suppress_tokens.tolist() if token in self._vocabulary}
        self._rules.banned_tokens |= tokens
        return not tokens & {self._rules.first_token, self._rules.last_token}

    def _suppressed_first(self, one: Any) -> bool:
        step = one.begin_index - self._start
        tokens = [token for token in one.begin_suppress_tokens.tolist() if token in self._vocabulary]
        self._rules.first_bans = step, tokens
        bans_last = one.begin_index + 1 == self._max_length and self._rules.last_token in tokens
        return not bans_last and not (step == 0 and self._rules.first_token in tokens)

    def _warp(self, one: Any, name: str) -> bool:
        setattr(self._rules, name, getattr(one, name))
        is_plain = (
            getattr(one, "min_tokens_to_keep", 1) == 1
            and getattr(one, "filter_value", -torch.inf) == -torch.inf
        )
        return self._rules.samples and is_plain

    def _normalise(self, _one: Any) -> bool:
        self._rules.renormalises = self._beams > 1  # it changes no single row's choice
        return True
