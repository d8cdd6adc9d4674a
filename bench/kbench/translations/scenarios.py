"""Each scenario times its contenders, and gives the lines of a Markdown table as they become known."""

import importlib.metadata
import importlib.util
from collections.abc import Collection, Iterator

import torch
import transformers

from ..timing import Machine
from . import Plan, batches, corpus, in_generate, random_settings, real_text, settings
from .folders import Folders


def _quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def versions() -> str:
    names = [name for name in ("Transformers", "CTranslate2") if importlib.util.find_spec(name.lower())]
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)


def prepare(names: Collection[str], plan: Plan, folders: Folders) -> None:
    """Makes the models of all these scenarios at once."""
    _quieten()
    needs = {
        "nllb": ["nllb"],
        "random": sorted({one.model for one in settings.draw(plan.settings, plan.seed)}),
        "marian": ["marian"],
        "corpus": ["marian"],
    }
    wanted = dict.fromkeys(model for name in needs if name in names for model in needs[name])
    folders.prepare(wanted, plan.has_peer)


def run(name: str, machine: Machine, plan: Plan, folders: Folders) -> Iterator[str]:
    _quieten()
    # cuDNN's attention plans each new shape anew, which in a stream takes longer than all else.
    torch.backends.cuda.enable_cudnn_sdp(name != "stream")
    if name not in ("llama", "stream", "t5") and "ctranslate2" in plan.contenders and not plan.has_peer:
        yield "CTranslate2 is not installed.\n"
    device = machine.device
    if name == "stream":
        yield from in_generate.stream(device, plan)
    elif name == "t5":
        yield from in_generate.t5(device)
    elif name == "corpus":
        yield from corpus.run(device.type, plan, folders)
    elif name == "random":
        yield from random_settings.run(device.type, plan, folders)
    elif name == "text":
        yield from real_text.run(plan, folders)
    else:
        yield from batches.run(name, machine, plan, folders)
