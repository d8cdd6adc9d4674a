"""Terms that a translation must use."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Self

# One sentence's required phrases: terms, each a list of alternatives, each a list of tokens.
Terms = list[list[list[int]]]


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
        longest_first = sorted(self._terms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_as_whole_words, longest_first)) or "(?!)")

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
        text = source if isinstance(source, str) else self._tokenizer.decode(source, skip_special_tokens=True)
        return [self._terms[term] for term in dict.fromkeys(self._pattern.findall(_folded(text)))]

    def _spellings(self, text: str) -> list[list[int]]:
        """Some tokenisers spell a word differently after a space."""
        texts = [text.strip(), " " + text.strip()]
        spellings: list[list[int]] = self._tokenizer(text_target=texts, add_special_tokens=False).input_ids
        if not spellings[0] or self._tokenizer.unk_token_id in spellings[0]:
            raise ValueError(f"Glossary: the tokeniser cannot spell the translation {text!r}")
        return spellings[:1] if spellings[0] == spellings[1] else spellings


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


# A letter of a script with spaces between words: not Thai, Lao, Burmese, Khmer, Japanese or Chinese.
_SPACED_LETTER = r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


def _as_whole_words(term: str) -> str:
    before = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, term[0]) else ""
    after = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, term[-1]) else ""
    return before + re.escape(term) + after
