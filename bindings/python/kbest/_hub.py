"""Finds the folder of a model on the Hugging Face hub."""

import os
import re

# What a Translator reads. A repository may also hold the same weights for several other frameworks.
_FILES = ["*.json", "model*.safetensors", "*.spm", "*.model"]


def find_model(model: str) -> str:
    """A name such as "google-t5/t5-small" is downloaded, unless there is a folder of that name."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model) or os.path.lexists(model):
        return model
    try:
        import huggingface_hub.utils
    except ImportError:
        raise OSError(
            f"Translator: there is no folder {model}. For the model of that name on the hub, "
            "pip install huggingface_hub"
        ) from None

    class TerminalBar(huggingface_hub.utils.tqdm):  # type: ignore[misc]
        """The hub's own bar also writes to a log, and stays, even if every file was there already."""

        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(*arguments, **options | {"disable": None, "leave": False})

    try:
        return str(
            huggingface_hub.snapshot_download(
                model, allow_patterns=_FILES, ignore_patterns=["*/*"], tqdm_class=TerminalBar
            )
        )
    except Exception as error:  # which may be of its HTTP library's types too
        raise OSError(
            f"Translator: there is no folder {model}, and the hub does not give it: {error}"
        ) from error
