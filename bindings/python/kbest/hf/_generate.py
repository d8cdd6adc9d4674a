"""The function that `generate` calls, and its choice of a path."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from kbest.hf import _private
from kbest.hf._engine import Engine, engine_of, log
from kbest.hf._fused import FusedLoop
from kbest.hf._glossary import Glossary, Terms, UnmetTermsError
from kbest.hf._graphed import graphed_model
from kbest.hf._outputs import make_output
from kbest.hf._request import NoFastPathError, Request, read_request
from kbest.hf._rules import Rules, read_rules

# The settings behind each other way of decoding.
_OTHER_MODES = {
    "assisted_generation": "assistant_model, prompt_lookup_num_tokens, assistant_early_exit or use_mtp",
    "constrained_beam_search": "constraints or force_words_ids (pass a glossary or required_phrases instead)",
    "contrastive_search": "penalty_alpha",
    "dola_generation": "dola_layers",
    "group_beam_search": "num_beam_groups",
}
_OUR_MODES = ("greedy_search", "sample", "beam_search", "beam_sample")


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
    withheld = _private.withheld_arguments()
    _check_mode(config, withheld.pop("assistant_model", None))
    terms = _terms_of(len(input_ids) // config.num_beams, config, inputs_tensor, glossary, required_phrases)

    with contextlib.ExitStack() as stack:
        engine = request = None
        try:
            engine = stack.enter_context(engine_of(model))
            if stopping_criteria.max_length != config.max_length:
                raise NoFastPathError("a MaxLengthCriteria takes the place of max_length")
            request = read_request(model, input_ids, config, inputs)
            _check_fusable(config, withheld)
            rules = read_rules(
                request, engine.twin.vocabulary_size, config, logits_processor, stopping_criteria
            )
            return _run_fused(engine, model, request, rules, terms, config)
        except NoFastPathError as error:
            reason = str(error)
        if any(terms):
            raise ValueError(
                f"kbest.hf: a glossary or required_phrases needs kbest's own search, but {reason}"
            )

        is_graphed = engine is not None and engine.why_no_graph is None and request is not None
        log.info("Transformers' loop%s, since %s", " around a graph of the model" * is_graphed, reason)
        if engine is not None and request is not None and is_graphed:
            model = graphed_model(engine, model, request)
        output = _private.run_own_loop(
            model, config, input_ids, logits_processor, stopping_criteria, **withheld, **inputs
        )
        is_plain = not is_graphed or isinstance(output, torch.Tensor)
        return output if is_plain else dataclasses.replace(output, **{_private.CACHE: None})


def _check_mode(config: GenerationConfig, assistant: object) -> None:
    mode = config.get_generation_mode(assistant).value
    if mode not in _OUR_MODES:
        raise ValueError(f"kbest.hf: {_OTHER_MODES.get(mode, 'a setting')} asks for {mode}, which it lacks")


def _check_fusable(config: GenerationConfig, withheld: dict[str, Any]) -> None:
    for name in [*withheld, *["low_memory"] * bool(getattr(config, "low_memory", False))]:
        raise NoFastPathError(f"{name} is set")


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
    return [
        own + glossary.required_phrases(source) for own, source in zip(terms, sources.tolist(), strict=True)
    ]


def _run_fused(
    engine: Engine,
    model: PreTrainedModel,
    request: Request,
    rules: Rules,
    terms: list[Terms],
    config: GenerationConfig,
) -> Any:
    if engine.why_no_graph is None:
        log.info("kbest's loop, with one graph a step")
    else:
        log.info("kbest's loop, with no graph since %s", engine.why_no_graph)
    with torch.inference_mode():
        loop = FusedLoop(engine, model, request, rules, terms)
        found = loop.run(keeps_trail=config.return_dict_in_generate and request.beams > 1)
    wanted = config.num_return_sequences if request.beams > 1 else 1
    for number, own in enumerate(found):
        if len(own) < wanted and terms and terms[number]:
            raise UnmetTermsError(number, len(own), wanted)
        if len(own) < wanted:
            # `generate` then fills the list with sequences that break the rules.
            raise NoFastPathError(
                f"input {number} has {len(own)} of {wanted} outputs that keep every rule within max_length"
            )
    return make_output([own[:wanted] for own in found], loop.trail, request, rules, config)
