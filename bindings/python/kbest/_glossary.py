"""Terms that a translation must use."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from kbest import _native
from kbest._errors import require_translate


class Glossary:
    """Source terms and their translations. It needs no model or tokeniser, and it pickles.

        glossary = Glossary({"lift": ["Aufzug", "Fahrstuhl"], "ground floor": "Erdgeschoss"})
        translator.translate(texts, target_language="de", glossary=glossary)

    A sentence that holds a term as whole words gets one of its translations. Letter case does not count,
    unless the term is in capitals. Of terms that overlap, the first and then the longest counts.
    """

    def __init__(
        self,
        terms: Mapping[str, str | Iterable[str]],
        *,
        source_language: str | None = None,
        target_language: str | None = None,
    ) -> None:
        """With the languages' codes, a call to translate between other languages is refused."""
        require_translate("Glossary")
        if not isinstance(terms, Mapping):
            raise TypeError(
                f"Glossary: terms is a {type(terms).__name__} but must be a dict. "
                "For a file, call Glossary.read"
            )
        pairs = [(term, [own] if isinstance(own, str) else own) for term, own in terms.items()]
        self._glossary: Any = _native.make_glossary(pairs, source_language, target_language)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        source_language: str | None = None,
        target_language: str | None = None,
    ) -> Self:
        """From UTF-8 text. Each line has a term and its translations, with tabs between them.

        A first line that names languages, or "source" and "target", says which columns count. The languages
        that are given here choose among those columns.
        """
        require_translate("Glossary")
        with open(path, "rb") as file:
            content = file.read(_native.max_glossary_bytes + 1)
        self = cls.__new__(cls)
        self._glossary = _native.parse_glossary(content, path, source_language, target_language)
        return self

    def find(self, text: str, *, unmet_in: str | None = None) -> dict[str, list[str]]:
        """The terms that the text holds, in its order, each with its translations.

        With `unmet_in`, a translation of the text, only those that this translation lacks.
        """
        found: dict[str, list[str]] = self._glossary.find(text, unmet_in)
        return found

    def to_dict(self) -> dict[str, list[str]]:
        """Each term with its translations."""
        entries: dict[str, list[str]] = self._glossary.entries()
        return entries

    def __len__(self) -> int:
        return int(self._glossary.size())

    def __getstate__(self) -> tuple[object, ...]:
        return list(self.to_dict().items()), *self._glossary.languages()

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self._glossary = _native.make_glossary(*state)
