"""The function that `generate` calls. It chooses whose decoder runs, and under whose search."""

import contextlib
import copy
import dataclasses
import inspect
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from kbest._errors import name_some
from kbest.hf import _private
from kbest.hf._borrowed import BorrowedDecoder, borrow
from kbest.hf._glossary import Glossary, Terms, UnmetTermsError
from kbest.hf._glossary_search import GlossarySearch
from kbest.hf._outputs import NO_TRACE, Trace, make_output
from kbest.hf._request import NoFastPathError, Request, read_request
from kbest.hf._rules import Search, check_processors, read_rules, read_search
from kbest.hf._stand_ins import OnDecoder, UnderSearch

log = logging.getLogger("kbest.hf")

# The settings behind each way of decoding whose code Transformers no longer has.
_REMOTE_MODES = {
    "constrained_beam_search": "constraints or force_words_ids (pass a glossary or required_phrases instead)",
    "contrastive_search": "penalty_alpha",
    "dola_generation": "dola_layers",
    "group_beam_search": "num_beam_groups",
}


def generate(
    model: PreTrainedModel,
    input_ids: torch.Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    inputs_tensor: torch.Tensor | None = None,
    glossary: Glossary | None = None,
    required_phrases: Sequence[Terms] | None = None,
    **inputs: Any,
) -> Any:
    """Pass it to a model's `generate` as custom_generate. These two may be passed beside it.

    Args:
        glossary: Each output holds a translation of each of its terms that the input holds.
        required_phrases: Further terms for each input, as tokens: see kbest.BeamSearch.
    """
    config = generation_config
    call = _Call(model, input_ids, logits_processor, stopping_criteria, config, inputs_tensor, inputs)
    terms = _terms_of(len(input_ids) // config.num_beams, config, inputs_tensor, glossary, required_phrases)
    wanted = GlossarySearch(
        glossary, inputs_tensor, input_ids, model.config.is_encoder_decoder, config.num_beams
    )
    with call.stack:
        call.borrow_decoder()
        try:
            return call.run_kbests_search(terms if any(terms) or wanted else [], wanted)
        except NoFastPathError as error:
            reason = str(error)
        if any(terms) or wanted:
            raise ValueError(f"kbest.hf: a glossary or required_phrases needs kbest's search, but {reason}")
        return call.run_transformers_loop(reason)


class _Call:
    def __init__(
        self,
        model: PreTrainedModel,
        input_ids: torch.Tensor,
        processors: LogitsProcessorList,
        criteria: StoppingCriteriaList,
        config: GenerationConfig,
        sources: torch.Tensor | None,
        inputs: dict[str, Any],
    ) -> None:
        self._model, self._input_ids, self._config, self._inputs = model, input_ids, config, inputs
        self._processors, self._criteria, self._sources = processors, criteria, sources
        self._withheld = _private.withheld_arguments(model)
        mode = config.get_generation_mode(self._withheld.get("assistant_model"))
        if (loop := _private.own_loop(model, mode)) is None:
            setting = _REMOTE_MODES.get(mode.value, "a setting")
            raise ValueError(f"kbest.hf: {setting} asks for {mode.value}, whose code is on the hub")
        _private.check_mode(model, mode, config, self._withheld)
        self._loop = loop
        self._why_only_own_loop = (
            "it checks drafts"
            if mode.value == "assisted_generation"
            else "the model has loops of its own" * _private.has_own_loops(model)
        )

        self.stack = contextlib.ExitStack()  # which holds the decoder
        self._borrowed: tuple[BorrowedDecoder, Request] | None = None
        self._why_own_forward = self._why_only_own_loop

    def borrow_decoder(self) -> None:
        if self._why_own_forward:
            return
        try:
            # A process that has finished must then go on stepping, past any limit.
            if "synced_gpus" in self._withheld:
                raise NoFastPathError("synced_gpus is set")
            if self._criteria.max_length != self._config.max_length:
                raise NoFastPathError("a MaxLengthCriteria takes the place of max_length")
            request = read_request(self._model, self._input_ids, self._config, self._inputs)
            self._borrowed = self.stack.enter_context(borrow(self._model, request.positions)), request
        except NoFastPathError as error:
            self._why_own_forward = str(error)

    def run_kbests_search(self, terms: list[Terms], wanted: GlossarySearch) -> Any:
        if self._why_only_own_loop or "streamer" in self._withheld:
            raise NoFastPathError(self._why_only_own_loop or "a streamer is set")
        search = read_search(self._input_ids, self._config, self._criteria, terms)
        cache = None
        if not wanted:
            found, cache = self._search(search)
        elif not self._why_not_repeatable():
            found = wanted.run(search, lambda one: self._search(one, is_last=False)[0])
        else:
            found, cache = self._search(wanted.with_all_terms(search))
        has_encoder = self._model.config.is_encoder_decoder
        return make_output(
            _best(found, wanted.with_all_terms(search)),
            self._input_ids,
            search.end_tokens,
            self._config,
            has_encoder,
            cache,
        )

    def run_transformers_loop(self, reason: str) -> Any:
        model = self._stand_in()
        self._log("Transformers' loop", reason)
        arguments = self._withheld
        if self._why_only_own_loop and "inputs_tensor" in inspect.signature(self._loop).parameters:
            arguments = arguments | {"inputs_tensor": self._sources}
        output = self._loop(
            model,
            self._input_ids,
            logits_processor=self._processors,
            stopping_criteria=self._criteria,
            generation_config=self._config,
            **arguments,
            **self._inputs,
        )
        is_whole = model is self._model or isinstance(output, torch.Tensor)
        return output if is_whole else dataclasses.replace(output, **{_private.CACHE: None})

    def _search(self, search: Search, is_last: bool = True) -> tuple[list[list[Trace] | None], object]:
        try:
            found = self._search_on_decoder(search)
        except NoFastPathError as error:
            # The decoder's own search has refused, and only terms need kbest's search all the same.
            if self._borrowed is not None and not search.terms:
                raise
            return self._search_in_loop(search, str(error), is_last)
        log.info("kbest's search on kbest's decoder")
        return found, None

    def _why_not_repeatable(self) -> str:
        """Empty if a second search would find its inputs as they were."""
        if "synced_gpus" in self._withheld or _private.has_callers_cache(self._inputs):
            return "synced_gpus is set, or the cache is the caller's"
        try:
            check_processors(self._processors)
        except NoFastPathError as error:
            return str(error)
        return ""

    def _search_on_decoder(self, search: Search) -> list[list[Trace] | None]:
        if self._borrowed is None:
            raise NoFastPathError(self._why_own_forward)
        decoder, request = self._borrowed
        inputs, rules = read_rules(request, search, decoder.vocabulary_size, self._processors)
        return decoder.search(inputs, rules, with_beams=bool(self._config.return_dict_in_generate))

    def _search_in_loop(
        self, search: Search, reason: str, is_last: bool
    ) -> tuple[list[list[Trace] | None], object]:
        inputs = dict(self._inputs)
        if not search.terms:
            if search.beams == 1:
                raise NoFastPathError("one beam needs no search")
            # After too few outputs, Transformers' loop takes over and searches again.
            if obstacle := self._why_not_repeatable():
                raise NoFastPathError(obstacle)
        if not (search.terms and is_last) and (name := _private.cache_name(inputs)) is not None:
            inputs[name] = copy.deepcopy(inputs[name])  # which is still empty
        if "synced_gpus" in self._withheld:
            inputs["synced_gpus"] = True
        model = self._stand_in()
        self._log("kbest's search", reason)
        found, cache = UnderSearch(model, search, self._processors).run(self._input_ids, self._config, inputs)
        return found, cache if model is self._model else None

    def _stand_in(self) -> Any:
        """What a loop of Transformers' is to call for its logits."""
        if self._borrowed is not None:
            decoder, request = self._borrowed
            try:
                return OnDecoder(self._model, self.stack.enter_context(decoder.steps(request)))
            except NoFastPathError as error:
                self._borrowed, self._why_own_forward = None, str(error)
        return self._model

    def _log(self, search: str, reason: str) -> None:
        reasons = " and ".join(filter(None, dict.fromkeys([self._why_own_forward, reason])))
        decoder = "the model's forward" if self._borrowed is None else "kbest's decoder"
        log.info("%s on %s, since %s", search, decoder, reasons)


def _best(found: list[list[Trace] | None], search: Search) -> list[list[Trace]]:
    """The wanted number for each sentence."""
    for number, own in enumerate(found):
        if own is None or len(own) >= search.wanted:
            continue
        if search.terms and search.terms[number]:
            raise UnmetTermsError(number, len(own), search.wanted)
        # `generate` then fills the list with sequences that break the rules.
        raise NoFastPathError(
            f"input {number} has {len(own)} of {search.wanted} outputs that keep every rule within max_length"
        )
    if faulty := [number for number, own in enumerate(found) if own is None]:
        named = name_some("input", faulty)
        message = f"kbest.hf: the model gave a NaN or infinite logit, and so only padding, for {named}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return [[NO_TRACE] * search.wanted if own is None else own[: search.wanted] for own in found]


def _terms_of(
    sentences: int,
    config: GenerationConfig,
    sources: torch.Tensor | None,
    glossary: Glossary | None,
    required: Sequence[Terms] | None,
) -> list[Terms]:
    if glossary is None and required is None:
        return []
    if config.do_sample:
        raise ValueError("kbest.hf: a glossary or required_phrases needs a search, but do_sample is set")
    if required is not None and len(required) != sentences:
        raise ValueError(f"kbest.hf: required_phrases has {len(required)} entries but must have {sentences}")
    terms = [[] for _ in range(sentences)] if required is None else [list(own) for own in required]
    if glossary is None:
        return terms
    if not isinstance(glossary, Glossary):
        raise TypeError(
            f"kbest.hf: glossary is a {type(glossary).__name__} but must be a Glossary(tokenizer, terms)"
        )
    if sources is None or sources.is_floating_point():
        raise ValueError(
            "kbest.hf: a glossary needs input_ids to look its terms up in. Pass required_phrases instead"
        )
    return terms
