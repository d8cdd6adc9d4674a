"""Transformers' settings, stopping criteria and logits processors, as options of kbest's search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers import GenerationConfig

from kbest.hf._glossary import Terms
from kbest.hf._request import OUTPUT_FLAGS, NoFastPathError, Request, check_device, most_steps

_OUTPUTS_OF_EVERY_STEP = ("output_scores", "output_logits", *OUTPUT_FLAGS)


@dataclass(frozen=True)
class Search:
    """All that kbest's search needs, if Transformers applies the processors."""

    beams: int
    wanted: int  # hypotheses for each sentence
    steps: int  # at most
    end_tokens: list[int]
    stop_rule: str
    length_exponent: float
    terms: list[Terms]  # for each sentence, or empty
    # The default length penalty makes t5-small run on into nonsense before every other term that it dislikes.
    risks_running_on: bool = False

    def as_options(self) -> dict[str, Any]:
        """Those that BeamSearch and the decoder's own search name alike."""
        return {
            "beams": self.beams,
            "end_tokens": self.end_tokens,
            "stop_rule": self.stop_rule,
            "length_exponent": self.length_exponent,
            "length_penalty_with_phrases": self.length_exponent != 1 or self.risks_running_on,
            "required_phrases": self.terms,
        }


def read_search(
    input_ids: torch.Tensor, config: GenerationConfig, criteria: Iterable[Any], terms: list[Terms]
) -> Search:
    """Raises NoFastPathError unless kbest's search stops where Transformers' would, and has its outputs."""
    if config.do_sample:
        raise NoFastPathError("a sample takes PyTorch's random numbers")
    for name in _OUTPUTS_OF_EVERY_STEP:
        if config.return_dict_in_generate and getattr(config, name):
            raise NoFastPathError(f"{name} asks for an output of every step")
    if getattr(config, "low_memory", False):
        raise NoFastPathError("low_memory is set")
    if input_ids.dim() != 2 or len(input_ids) == 0:
        raise NoFastPathError("input_ids is not a batch of rows of tokens")
    check_device(input_ids.device)

    end_tokens: list[int] = []
    for one in criteria:
        if type(one) is transformers.EosTokenCriteria and not end_tokens:
            end_tokens = one.eos_token_id.flatten().tolist()
        elif type(one) is not transformers.MaxLengthCriteria or one.max_length != config.max_length:
            raise _lacks_rule(one)
    beams, steps = int(config.num_beams), most_steps(input_ids, config)
    if beams == 1:
        # `generate` then stops at the first end token.
        return Search(1, 1, steps, end_tokens, "list_full", 0, terms)
    # `generate` takes 1 and NumPy's True for False.
    early, wanted = config.early_stopping, int(config.num_return_sequences)
    stop_rule = "list_full" if early is True else "exact" if early == "never" else "current_length"
    return Search(beams, wanted, steps, end_tokens, stop_rule, float(config.length_penalty), terms)


def check_processors(processors: Iterable[Any]) -> None:
    """That each is one of Transformers' own that looks at a row's tokens alone, and keeps no state."""
    for one in processors:
        if type(one) not in _READERS:
            raise _lacks_rule(one)


def read_rules(
    request: Request, search: Search, vocabulary_size: int, processors: Sequence[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs and rules of the decoder's own search, which give what the processors would."""
    rules, readers, reached = _Rules(request, search, vocabulary_size), dict(_READERS), 0
    for one in processors:
        stage, _ = readers.pop(type(one), (-1, None))
        if stage < reached:
            raise _lacks_rule(one)
        reached = stage
    for one in sorted(processors, key=lambda one: list(_READERS).index(type(one))):
        if not _READERS[type(one)][1](rules, one):
            raise _lacks_rule(one)
    return rules.finish()


def _lacks_rule(one: object) -> NoFastPathError:
    return NoFastPathError(f"kbest has no rule for this {type(one).__name__}")


class _Rules:
    """Each method that takes a processor returns whether the rules can hold it."""

    def __init__(self, request: Request, search: Search, vocabulary_size: int) -> None:
        self._request, self._search = request, search
        self._start = len(request.prompts[0])
        self._max_length = self._start + request.steps
        self._vocabulary = range(vocabulary_size)
        self._options = search.as_options() | {"n_best": search.wanted}
        self._min_length = 0  # with the end token
        self._banned_tokens: set[int] = set()
        self._prefix: list[int] = []
        self._last_token: int | None = None
        # Whether each rule on a row's earlier tokens counts its padding among them.
        self._sees_padding: set[bool] = set()

    def finish(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if len(self._sees_padding) > 1 and any(self._request.paddings):
            raise NoFastPathError("a ban on sequences comes with a penalty that skips padding")
        return self._request.as_inputs(keeps_padding=True in self._sees_padding), self._options | {
            "min_length": self._min_length,
            "banned_tokens": sorted(self._banned_tokens),
            "prefix": self._prefix,
            "forced_last_token": self._last_token,
        }

    def repetition(self, one: Any) -> bool:
        self._options["repetition_penalty"] = one.penalty
        skipped = torch.as_tensor(0 if one.prompt_ignore_length is None else one.prompt_ignore_length)
        beams = self._request.beams
        lengths = skipped.expand(len(self._request.prompts) * beams)[::beams].tolist()
        self._sees_padding.add(not any(lengths))
        return not any(lengths) or lengths == self._request.paddings

    def ngrams(self, one: Any) -> bool:
        self._options["no_repeat_ngram_size"] = one.ngram_size
        self._sees_padding.add(True)
        return True

    def bad_words(self, one: Any) -> bool:
        self._banned_tokens.update(int(words[0]) for words in one.sequence_bias if len(words) == 1)
        sequences = self._options["banned_sequences"] = [
            words for words in one.sequence_bias if len(words) > 1
        ]
        if not sequences:
            return True
        self._sees_padding.add(True)
        # Versions of Transformers disagree on a sequence that begins with a prompt's very first token.
        firsts = {prompt[0] for prompt in self._request.prompts}
        return not any(words[0] in firsts and len(words) > self._start for words in sequences)

    def least(self, one: Any) -> bool:
        total = getattr(one, "min_length", None)
        total = one.prompt_length_to_skip + one.min_new_tokens if total is None else total
        self._min_length = max(self._min_length, int(total) - self._start + 1)
        return set(one.eos_token_id.flatten().tolist()) == set(self._search.end_tokens)

    def first_token(self, one: Any) -> bool:
        self._prefix = [one.bos_token_id] if self._start == 1 else []
        return type(one.bos_token_id) is int

    def last_token(self, one: Any) -> bool:
        tokens = one.eos_token_id.flatten().tolist()
        self._last_token = tokens[0]
        if self._request.steps == 1:
            self._prefix = []
        return len(tokens) == 1 and bool(one.max_length == self._max_length)

    def suppressed(self, one: Any) -> bool:
        tokens = {token for token in one.suppress_tokens.tolist() if token in self._vocabulary}
        self._banned_tokens |= tokens
        return not tokens & {*self._prefix, self._last_token}

    def suppressed_first(self, one: Any) -> bool:
        """A ban at one step is a ban after the tokens before that step, if those can never come again."""
        tokens = [token for token in one.begin_suppress_tokens.tolist() if token in self._vocabulary]
        if one.begin_index != self._start + len(self._prefix):
            return False
        if one.begin_index + 1 == self._max_length and self._last_token in tokens:
            return False
        never_inside = {*self._banned_tokens, *self._search.end_tokens}
        bans = self._options["own_banned_sequences"] = []
        for prompt, padding in zip(self._request.prompts, self._request.paddings, strict=True):
            before = prompt[padding:] + self._prefix
            places = [place for place, token in enumerate(before) if token in never_inside]
            if not places:
                return False
            bans.append([[*before[places[-1] :], token] for token in tokens])
        return True

    def normalise(self, _one: Any) -> bool:
        self._options["renormalize"] = self._search.beams > 1  # it changes no single row's choice
        return True


# The rules apply in the order of their stages. Within a stage, the order makes no difference.
# They are read in the order of this table, since a reader may need what an earlier one has found.
_READERS: dict[type, tuple[int, Callable[[_Rules, Any], bool]]] = {
    transformers.RepetitionPenaltyLogitsProcessor: (0, _Rules.repetition),
    transformers.NoRepeatNGramLogitsProcessor: (0, _Rules.ngrams),
    transformers.NoBadWordsLogitsProcessor: (0, _Rules.bad_words),
    transformers.MinLengthLogitsProcessor: (0, _Rules.least),
    transformers.MinNewTokensLengthLogitsProcessor: (0, _Rules.least),
    transformers.ForcedBOSTokenLogitsProcessor: (1, _Rules.first_token),
    transformers.ForcedEOSTokenLogitsProcessor: (2, _Rules.last_token),
    transformers.SuppressTokensLogitsProcessor: (3, _Rules.suppressed),
    transformers.SuppressTokensAtBeginLogitsProcessor: (3, _Rules.suppressed_first),
    transformers.LogitNormalization: (4, _Rules.normalise),
}
