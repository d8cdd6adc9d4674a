"""A kbest.Glossary, in the tokens of a Transformers tokeniser."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import kbest
from kbest import _native
from kbest._tokenizer import UNKNOWN, Adapter

# One sentence's required phrases: terms, each a list of alternatives, each a list of tokens.
Terms = list[list[list[int]]]

# T5's task is no part of the sentence that follows it.
_TASK = re.compile(r"\A\s*translate \w+ to \w+:\s*", re.IGNORECASE)


class UnmetTermsError(ValueError):
    """Too few outputs hold every term within the maximum length. `row` is the input's number in its batch."""

    def __init__(self, row: int, found: int, wanted: int) -> None:
        super().__init__(row, found, wanted)
        self.row = row

    def __str__(self) -> str:
        return "kbest.hf: input {} has {} of {} outputs that hold every term within max_length".format(
            *self.args
        )


class Glossary:
    """Source terms and their translations.

        glossary = Glossary(tokenizer, {"lift": ["Aufzug", "Fahrstuhl"], "ground floor": "Erdgeschoss"})
        model.generate(**inputs, num_beams=4, custom_generate=kbest.hf.generate, glossary=glossary)

    Terms are found as a kbest.Glossary finds them, and `terms` may be one. A translation that the tokeniser
    cannot spell is an error only for a sentence that needs it, unless it can spell none at all.
    """

    def __init__(self, tokenizer: Any, terms: Mapping[str, str | Iterable[str]] | kbest.Glossary) -> None:
        self._adapter = Adapter(tokenizer)
        self._in_text = terms if isinstance(terms, kbest.Glossary) else kbest.Glossary(terms)
        entries = list(self._in_text.to_dict().values())
        if entries and not any(_native.spell_term(one, self._adapter, False) for one in entries):
            self._spell(entries[0], in_any_place=False)  # which raises

    @classmethod
    def read(cls, tokenizer: Any, path: str | os.PathLike[str]) -> Self:
        """From a file, as kbest.Glossary.read takes it."""
        return cls(tokenizer, kbest.Glossary.read(path))

    def required_phrases(self, source: str | Iterable[int]) -> Terms:
        """For one sentence, given as text or as tokens: what BeamSearch takes under this name."""
        return [self._spell(one, in_any_place=False) for one in self._find(source, None)]

    def unmet_phrases(self, source: str | Iterable[int], output: str | Iterable[int]) -> Terms:
        """The same for only those terms that an output lacks, and spelt for any place in a sentence."""
        text = output if isinstance(output, str) else self._adapter.decode(output)
        return [self._spell(one, in_any_place=True) for one in self._find(source, text)]

    def _find(self, source: str | Iterable[int], output: str | None) -> Iterable[list[str]]:
        """The translations of each term."""
        if isinstance(source, str):
            return self._in_text.find(_TASK.sub("", source), unmet_in=output).values()
        text = _TASK.sub("", self._adapter.decode(source))
        glossary = self._in_tokens if UNKNOWN in text else self._in_text
        return glossary.find(text, unmet_in=output).values()

    @cached_property
    def _in_tokens(self) -> kbest.Glossary:
        """Tokens have lost the letters that the tokeniser lacks, so here the terms have lost them too."""
        adapter, terms = self._adapter, self._in_text.to_dict()
        letters = set().union(*terms)
        lacking = {letter for letter in letters if adapter.unknown_token in adapter.encode(letter, False)}
        for term in [term for term in terms if not lacking.isdisjoint(term)]:
            spelt = adapter.decode(adapter.encode(term, False))
            if not spelt.strip(f" {UNKNOWN}"):
                raise ValueError(
                    f"Glossary: the tokeniser cannot spell the term {term!r}, so tokens do not show it. "
                    "Pass required_phrases that were looked up in the text"
                )
            terms[spelt] = terms[term]
        return kbest.Glossary(terms)

    def _spell(self, translations: list[str], in_any_place: bool) -> list[list[int]]:
        spellings: list[list[int]] = _native.spell_term(translations, self._adapter, in_any_place)
        if not spellings:
            raise ValueError(f"Glossary: the tokeniser cannot spell the translation {translations[0]!r}")
        return spellings
