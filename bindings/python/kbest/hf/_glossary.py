"""Terms that a translation must use."""

import csv
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Self

# One sentence's required phrases: terms, each a list of alternatives, each a list of tokens.
Terms = list[list[list[int]]]

_UNKNOWN = "\N{REPLACEMENT CHARACTER}"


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

    A sentence that holds a source term, as whole words in any letter case, gets one of its translations. Of
    terms that overlap in the source, the first and then the longest counts.
    """

    def __init__(self, tokenizer: Any, terms: Mapping[str, str | Iterable[str]]) -> None:
        self._tokenizer = tokenizer
        self._terms: dict[str, list[list[int]]] = {}
        for source, targets in terms.items():
            texts = [targets] if isinstance(targets, str) else list(targets)
            if not source.strip() or not texts:
                raise ValueError(f"Glossary: {source!r} must be a term with at least one translation")
            known = self._terms.setdefault(_folded(source), [])
            for text in texts:
                known += [tokens for tokens in self._spellings(text) if tokens not in known]
        self._in_text = _Finder({term: term for term in self._terms})
        # Tokens have lost the letters that the tokeniser lacks, so a term must lose them too.
        sources = tokenizer(list(terms), add_special_tokens=False).input_ids if terms else []
        spelt = {self._text_of(tokens): _folded(term) for term, tokens in zip(terms, sources, strict=True)}
        self._lost = [term for text, term in spelt.items() if not text.strip(f" {_UNKNOWN}")]
        self._in_tokens = _Finder(
            {text: term for text, term in spelt.items() if term not in self._lost}
            | {term: term for term in self._terms}
        )

    @classmethod
    def read(cls, tokenizer: Any, path: str | os.PathLike[str]) -> Self:
        """From UTF-8 text. Each line has a source term and its translations, with tabs between them."""
        terms: dict[str, list[str]] = {}
        try:
            with open(path, encoding="utf-8-sig", newline="") as file:
                rows = csv.reader(file, delimiter="\t", strict=True)
                for row in rows:
                    source, *targets = [cell.strip() for cell in row] or [""]
                    targets = [target for target in targets if target]
                    if source and targets:
                        terms.setdefault(source, []).extend(targets)
                    elif source or targets:
                        raise ValueError(
                            f"Glossary: line {rows.line_num} of {path} needs a term, a tab and a translation"
                        )
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(
                f"Glossary: {path} must be UTF-8 text with tabs between its cells: {error}"
            ) from None
        return cls(tokenizer, terms)

    def required_phrases(self, source: str | Iterable[int]) -> Terms:
        """For one sentence, given as text or as tokens: what BeamSearch takes under this name."""
        if isinstance(source, str):
            return [self._terms[term] for term in self._in_text.find(_folded(source))]
        text = self._text_of(source)
        if self._lost and _UNKNOWN in text:
            raise ValueError(
                f"Glossary: the tokeniser cannot spell the term {self._lost[0]!r}, so tokens do not show it. "
                "Pass required_phrases that were looked up in the text"
            )
        return [self._terms[term] for term in self._in_tokens.find(text)]

    def _text_of(self, tokens: Iterable[int]) -> str:
        """Folded, and with a mark for each run of letters that the tokeniser lacks."""
        unknown = self._tokenizer.unk_token_id
        # Some tokenisers lack no letter, and have their end token under this name too.
        is_mark = unknown not in (self._tokenizer.eos_token_id, self._tokenizer.pad_token_id)
        runs = itertools.groupby(tokens, lambda token: is_mark and token == unknown)
        return _folded(
            "".join(
                _UNKNOWN if is_unknown else self._tokenizer.decode(list(run), skip_special_tokens=True)
                for is_unknown, run in runs
            )
        )

    def _spellings(self, text: str) -> list[list[int]]:
        """Some tokenisers spell a word differently after a space."""
        texts = [text.strip(), " " + text.strip()]
        spellings: list[list[int]] = self._tokenizer(text_target=texts, add_special_tokens=False).input_ids
        if not spellings[0] or self._tokenizer.unk_token_id in spellings[0]:
            raise ValueError(f"Glossary: the tokeniser cannot spell the translation {text!r}")
        return spellings[:1] if spellings[0] == spellings[1] else spellings


class _Finder:
    """Finds terms by their folded spellings."""

    def __init__(self, terms: dict[str, str]) -> None:
        self._terms = terms
        longest_first = sorted(terms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_as_whole_words, longest_first)) or "(?!)")

    def find(self, text: str) -> Iterable[str]:
        return dict.fromkeys(self._terms[found] for found in self._pattern.findall(text))


def _folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(plain.casefold().split())


# A letter of a script with spaces between words: not Thai, Lao, Burmese, Khmer, Japanese or Chinese.
_SPACED_LETTER = r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


def _as_whole_words(term: str) -> str:
    before = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, term[0]) else ""
    after = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, term[-1]) else ""
    return before + re.escape(term) + after
