"""What Transformers' loops get in the place of a model, so that kbest can take over a part of each step.

Neither changes the model, which other threads may be using.
"""

from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList
from transformers.modeling_outputs import CausalLMOutput

import kbest
from kbest.hf import _private
from kbest.hf._borrowed import Steps, refusals
from kbest.hf._outputs import Trace
from kbest.hf._rules import Search


class _StandIn:
    def __init__(self, model: Any) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


class OnDecoder(_StandIn):
    """kbest's decoder in the place of the model's layers. The cache that the loop holds stays empty."""

    def __init__(self, model: Any, steps: Steps) -> None:
        super().__init__(model)
        self._steps = steps
        self._parent_rows: torch.Tensor | None = None

    def _prefill(self, *_: object, **__: object) -> CausalLMOutput:
        return CausalLMOutput(logits=self._steps.predict())

    def prepare_inputs_for_generation(self, input_ids: torch.Tensor, **_: object) -> dict[str, Any]:
        return {"tokens": input_ids[:, -1]}

    def __call__(self, tokens: torch.Tensor, **_: object) -> CausalLMOutput:
        self._steps.append(tokens, self._parent_rows)
        return CausalLMOutput(logits=self._steps.predict())

    def _update_model_kwargs_for_generation(self, _outputs: object, inputs: Any, **_: object) -> Any:
        return inputs

    def _reorder_cache(self, cache: object, parent_rows: torch.Tensor) -> object:
        self._parent_rows = parent_rows
        return cache


class UnderSearch(_StandIn):
    """kbest's search in Transformers' greedy loop, which so calls any model as `generate` does.

    That loop has a row for each beam. The search reads the scores as its only logits processor, and as its
    only stopping criterion it replaces the rows by the beams that it chose.
    """

    def __init__(self, model: Any, search: Search, processors: LogitsProcessorList) -> None:
        super().__init__(model)
        self._settings, self._processors = search, processors
        self._search: kbest.BeamSearch | None = None
        self._inputs: dict[str, Any] = {}

    def run(
        self, input_ids: torch.Tensor, config: GenerationConfig, inputs: dict[str, Any]
    ) -> tuple[list[list[Trace] | None], object]:
        """Each sentence's hypotheses, or None if it met a NaN; and the model's cache."""
        self._status = input_ids.new_zeros(len(input_ids) // self._settings.beams, dtype=torch.int32)
        criteria = StoppingCriteriaList([self._take_beams])
        _private.run_greedy_loop(self, config, input_ids, self._read_scores, criteria, **inputs)
        assert self._search is not None
        found = self._search._state.call("results", True)
        faults = self._search.status.tolist()
        cache = self._inputs.get(_private.cache_name(self._inputs) or "")
        return [None if fault else own for own, fault in zip(found, faults, strict=True)], cache

    def __call__(self, **inputs: object) -> Any:
        return self._model(**inputs)

    def _update_model_kwargs_for_generation(self, *arguments: object, **keywords: object) -> Any:
        self._inputs = self._model._update_model_kwargs_for_generation(*arguments, **keywords)
        return self._inputs

    def _read_scores(self, input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        settings = self._settings
        # In `generate`, the processors get log-probabilities from beams, and else logits.
        if settings.beams > 1:
            scores = self._processors(input_ids, logits.log_softmax(-1))
        else:
            scores = self._processors(input_ids, logits)
        if self._search is None:
            with refusals():
                self._search = kbest.BeamSearch(
                    len(self._status),
                    scores.shape[1],
                    like=scores,
                    n_best=settings.beams,
                    max_length=settings.steps,
                    length_penalty="power",
                    pad_token=0,
                    is_log_probs=settings.beams > 1,
                    **settings.as_options(),
                )
        self._search.step(scores, status=self._status)
        return scores[:, :1]  # the loop's own choice is overwritten, so it may as well be quick

    def _take_beams(self, input_ids: torch.Tensor, _scores: object) -> torch.Tensor:
        search = self._search
        assert search is not None
        if self._settings.beams > 1:
            parent_rows = search.parent_rows
            input_ids.copy_(input_ids[parent_rows])
            _private.reorder_cache(self._model, self._inputs, parent_rows)
        input_ids[:, -1] = search.tokens.view(-1)
        return search.all_done_flag.bool()
