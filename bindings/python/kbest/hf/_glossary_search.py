"""A glossary steps in only where a free search's outputs lack its terms."""

import dataclasses
from collections import Counter
from collections.abc import Callable

import torch

from kbest.hf._glossary import Glossary
from kbest.hf._outputs import Trace
from kbest.hf._rules import Search

Found = list[list[Trace] | None]


class GlossarySearch:
    """It is false if no input has a term."""

    def __init__(
        self,
        glossary: Glossary | None,
        sources: torch.Tensor | None,
        input_ids: torch.Tensor,
        has_encoder: bool,
        beams: int,
    ) -> None:
        self._terms = []
        if glossary is None or sources is None:
            return
        self._glossary, self._sources = glossary, sources.tolist()
        # After an encoder, the decoder's first tokens are the start of the translation.
        self._prefixes = input_ids[::beams].tolist() if has_encoder else [[] for _ in self._sources]
        self._terms = list(map(glossary.unmet_phrases, self._sources, self._prefixes))

    def __bool__(self) -> bool:
        return any(self._terms)

    def with_all_terms(self, search: Search) -> Search:
        if not self:
            return search
        return dataclasses.replace(
            search, terms=[a + b for a, b in zip(search.terms, self._terms, strict=True)]
        )

    def run(self, search: Search, run: Callable[[Search], Found]) -> Found:
        found = run(search)
        free = {row: own[: search.wanted] for row, own in enumerate(found) if own}
        kept = {row: [one for one in own if self._holds_terms(row, one)] for row, own in free.items()}
        rows = [row for row in free if kept[row] != free[row]]
        if not rows:
            return found

        strict = self.with_all_terms(search)
        searches = [run(strict)]
        # With no length penalty a search may drop a clause, and with one it may run on.
        if search.length_exponent == 1 and any(
            len(own[0][0]) < len(free[row][0][0]) for row in rows if (own := searches[0][row])
        ):
            searches.append(run(dataclasses.replace(strict, risks_running_on=True)))
        for row in rows:
            lists = [own for one in searches if (own := one[row])]
            changes = [_changed_tokens(free[row][0][0], own[0][0]) for own in lists]
            nearest = lists[changes.index(min(changes))] if lists else []
            found[row] = kept[row] + [one for one in nearest if all(one[0] != old[0] for old in kept[row])]
        return found

    def _holds_terms(self, row: int, trace: Trace) -> bool:
        output = self._prefixes[row] + trace[0]
        return not self._terms[row] or not self._glossary.unmet_phrases(self._sources[row], output)


def _changed_tokens(one: list[int], other: list[int]) -> int:
    return (Counter(one) - Counter(other)).total() + (Counter(other) - Counter(one)).total()
