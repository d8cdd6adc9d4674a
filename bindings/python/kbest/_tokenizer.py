"""A tokeniser of Transformers', as the extension module calls one."""

import itertools
import threading
from collections.abc import Iterable
from typing import Any

UNKNOWN = "\N{REPLACEMENT CHARACTER}"


class Adapter:
    def __init__(self, tokenizer: Any) -> None:
        if not callable(tokenizer) or not hasattr(tokenizer, "decode"):
            raise TypeError(
                f"tokenizer is a {type(tokenizer).__name__} but must have the interface of "
                "Transformers' tokenisers"
            )
        self._tokenizer = tokenizer
        # A call switches the tokeniser between its source's and its target's settings.
        self._lock = threading.Lock()
        unknown = tokenizer.unk_token_id
        # Some tokenisers lack no letter, and have their end token under this name too.
        is_own = unknown not in (None, tokenizer.eos_token_id, tokenizer.pad_token_id)
        self.unknown_token: int = unknown if is_own else -1
        self._size = len(tokenizer)
        # M2M100's tags for languages are not among its special tokens, nor in its size.
        names = [*tokenizer.all_special_tokens, *getattr(tokenizer, "lang_token_to_id", {})]
        self._special_names = dict(zip(tokenizer.convert_tokens_to_ids(names), names, strict=True))
        self._special_names.pop(self.unknown_token, None)

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return Adapter, (self._tokenizer,)

    def encode(self, text: str, is_target: bool) -> list[int]:
        # One for many languages spells both sides alike, and fails on a target until it is told its language.
        side = "text_target" if is_target and getattr(self._tokenizer, "tgt_lang", "") is not None else "text"
        tokens = []
        for token in self._call(**{side: text}, add_special_tokens=False, split_special_tokens=True):
            # A unigram model has its special tokens among its pieces, and so spells them all the same.
            name = self._special_names.get(token, "")
            if len(name) > 1 and name in text:
                tokens += self.encode(name[0], is_target) + self.encode(name[1:], is_target)
            else:
                tokens.append(token)
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        """With a mark for each run of letters that the tokeniser lacks."""
        unknown = self.unknown_token
        # A model may have more rows than its tokeniser has pieces.
        tokens = [one if one < self._size else unknown for one in tokens if one not in self._special_names]
        parts, start, shown = [], 0, 0
        # What follows a mark is decoded together with what comes before, so that it keeps its space.
        for is_unknown, run in itertools.groupby(tokens, lambda token: token == unknown):
            start += len(list(run))
            with self._lock:
                text = self._tokenizer.decode(
                    [token for token in tokens[:start] if token != unknown],
                    skip_special_tokens=True,
                    clean_up_tokenization_spaces=False,
                )
            parts.append(UNKNOWN if is_unknown else text[shown:])
            shown = len(text)
        return "".join(parts)

    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens before a source, and those after it."""
        plain, whole = self.encode("a", is_target=False), self._call(text="a")
        start = next(i for i in range(len(whole)) if whole[i : i + len(plain)] == plain)
        return whole[:start], whole[start + len(plain) :]

    def tags(self) -> dict[str, list[int]]:
        """The tokens that may name a language, as they stand at the start of a text."""
        requests = [name for name in self._tokenizer.get_vocab() if name.startswith((">>", "<2"))]
        special = {name: [token] for token, name in self._special_names.items()}
        return special | {name: self._call(text=name, add_special_tokens=False) for name in requests}

    def _call(self, **arguments: object) -> list[int]:
        with self._lock:
            return list(self._tokenizer(**arguments, verbose=False)["input_ids"])
