"""kbest's decoder on a model's own tensors. One is kept for each model, until the model changes."""

import contextlib
import json
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

import kbest
from kbest import _native
from kbest._frameworks import framework_of
from kbest.hf import _modules
from kbest.hf._outputs import Trace
from kbest.hf._request import NoFastPathError, Request, is_raised_by

_LEAST_ROTARY_POSITIONS = 4096
_MOST_ROTARY_POSITIONS = 1 << 17
# The decoder reads every other tensor where it lies, but these only when it is made.
_COPIED = ("inv_freq", "embed_scale")
_PLAIN_TENSORS = (torch.nn.Parameter, torch.Tensor)


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """What kbest refuses, or has no memory for, Transformers may still do."""
    try:
        yield
    except (ValueError, OSError, MemoryError) as error:
        if not is_raised_by(error, ("kbest",)):
            raise
        raise NoFastPathError(str(error).partition(": ")[2].removeprefix("in ") or repr(error)) from None


def _layout(tensor: Any) -> object:
    if type(tensor) not in _PLAIN_TENSORS or tensor.layout != torch.strided:
        return type(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


class _Place(NamedTuple):
    """Where a module keeps a tensor. It keeps neither alive."""

    module: weakref.ref[torch.nn.Module]
    table: str  # of parameters or of buffers
    key: str

    def get(self) -> Any:
        return getattr(self.module(), self.table, {}).get(self.key)


class BorrowedDecoder:
    """Many threads may use it at once. Raises NoFastPathError for a model that it cannot stand for."""

    def __init__(self, model: PreTrainedModel, positions: int) -> None:
        _check_type(model)
        _modules.check_code(model)
        self._places = {
            f"{name}.{key}" if name else key: _Place(weakref.ref(module), table, key)
            for name, module in _modules.decoder_modules(model)
            for table in ("_parameters", "_buffers")
            for key in getattr(module, table)
        }
        self._like = torch.empty(0, device=model.device)
        self._framework = framework_of(self._like)
        self._threads = torch.get_num_threads()
        self._rotary: dict[str, torch.Tensor] = {}
        self._aligned: dict[object, tuple[_Place, torch.Tensor]] = {}
        self._copies = [
            (place, place.get().clone()) for place in self._places.values() if place.key in _COPIED
        ]

        def find(name: str) -> torch.Tensor | None:
            if name in ("rotary_cos", "rotary_sin"):
                self._rotary = self._rotary or _rotary_tables(model, positions)
                return self._rotary[name]
            if (place := self._places.get(name)) is None:
                return None
            tensor = _plain(name, place.get(), model.device)
            if tensor is None or tensor.data_ptr() % tensor.dtype.itemsize == 0:
                return tensor
            # PyTorch maps a model's file as it is, and older files do not align their tensors.
            if _layout(tensor) not in self._aligned:
                self._aligned[_layout(tensor)] = place, tensor.clone()
            return self._aligned[_layout(tensor)][1]

        with refusals():
            decoder: Any = _native.BorrowedDecoder(
                self._framework, self._like, self._config_of(model), find, self._threads
            )
        self._decoder = decoder
        _modules.check_structure(model)
        self._snapshot = _modules.Snapshot(model)
        self._layouts = [_layout(tensor) for tensor in self._tensors()]
        self.vocabulary_size: int = self._decoder.vocabulary_size()
        self.positions: int = self._decoder.positions()

    def hold(self, model: PreTrainedModel, positions: int) -> list[object] | None:
        """The memory that the decoder reads, to be kept during a call. None if the decoder is out of date."""
        tensors = self._tensors()
        is_current = (
            self._snapshot.is_current(model)
            and [_layout(tensor) for tensor in tensors] == self._layouts
            and all(torch.equal(place.get(), copy) for place, copy in self._copies)
            and (self._like.is_cuda or self._threads == torch.get_num_threads())
            and (not self._rotary or self.positions >= min(positions, _MOST_ROTARY_POSITIONS))
        )
        if not is_current:
            return None
        for place, copy in self._aligned.values():
            with torch.inference_mode():
                copy.copy_(place.get())
        return [tensor.untyped_storage() for tensor in tensors if tensor is not None]

    def search(
        self, inputs: dict[str, Any], rules: dict[str, Any], with_beams: bool
    ) -> list[list[Trace] | None]:
        if self._like.is_cuda:
            # kbest's loop has a stream of its own, and this one may still be writing weights or sources.
            torch.cuda.current_stream(self._like.device).synchronize()
        with refusals():
            return list(self._decoder.search(self._framework, self._like, inputs, rules, with_beams))

    @contextlib.contextmanager
    def steps(self, request: Request) -> Iterator["Steps"]:
        with refusals():
            steps = self._decoder.start(self._framework, self._like, request.as_inputs(), request.beams)
        try:
            yield Steps(steps, self._like, self.vocabulary_size)
        finally:
            steps.close()

    def _tensors(self) -> list[Any]:
        return [place.get() for place in self._places.values()]

    def _config_of(self, model: PreTrainedModel) -> str:
        fields = model.config.to_dict()
        fields.pop("auto_map", None)  # which code the model runs, its modules show
        for place, scale in self._copies:
            if place.key == "embed_scale":
                fields[place.key] = scale.to(model.dtype).item()
        return json.dumps(fields, default=str, skipkeys=True)


class Steps:
    """One batch on the decoder, for a loop of Transformers'."""

    def __init__(self, steps: Any, like: torch.Tensor, vocabulary_size: int) -> None:
        self._steps, self._like, self._vocabulary_size = steps, like, vocabulary_size
        self._framework = framework_of(like)

    def predict(self) -> torch.Tensor:
        """The logits of each row's next token, as [rows, 1, vocabulary]."""
        return self._steps.predict(self._framework, self._like)[:, None, : self._vocabulary_size]

    def append(self, tokens: torch.Tensor, parent_rows: torch.Tensor | None) -> None:
        self._steps.append(self._framework, tokens, parent_rows)


def _check_type(model: PreTrainedModel) -> None:
    if not hasattr(_native, "BorrowedDecoder"):
        raise NoFastPathError("this kbest was built with KBEST_BUILD_TRANSLATE=OFF")
    if model.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise NoFastPathError(f"the model is {model.dtype}")


def _plain(name: str, tensor: torch.Tensor | None, device: torch.device) -> torch.Tensor | None:
    if tensor is None:
        return None
    if type(tensor) not in _PLAIN_TENSORS:
        raise NoFastPathError(f"{name} is a {type(tensor).__name__}")
    is_dense = tensor.layout == torch.strided and not tensor.is_neg()
    if (
        not is_dense
        or not tensor.is_floating_point()
        or tensor.dtype.itemsize == 1
        or tensor.device != device
    ):
        raise NoFastPathError(f"{name} is not a dense tensor of floats on {device}")
    return tensor.detach()


def _rotary_tables(model: PreTrainedModel, positions: int) -> dict[str, torch.Tensor]:
    """From the model itself, so that they have its rule of scaling and its rounding."""
    count = min(max(1 << (positions - 1).bit_length(), _LEAST_ROTARY_POSITIONS), _MOST_ROTARY_POSITIONS)
    like = torch.empty(0, dtype=model.dtype, device=model.device)
    tables = model.base_model.rotary_emb(like, torch.arange(count, device=model.device)[None])
    # Each angle stands twice in a row.
    cos, sin = (table[0].chunk(2, dim=1)[0].contiguous() for table in tables)
    if like.is_cuda:
        torch.cuda.current_stream(like.device).synchronize()  # another thread's stream may read them next
    return {"rotary_cos": cos, "rotary_sin": sin}


_decoders: weakref.WeakKeyDictionary[PreTrainedModel, BorrowedDecoder] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def borrow(model: PreTrainedModel, positions: int) -> Iterator[BorrowedDecoder]:
    """The model's decoder, for a call that needs so many positions."""
    decoder = _decoders.get(model)
    held = None if decoder is None else decoder.hold(model, positions)
    if decoder is None or held is None:
        _decoders.pop(model, None)
        decoder = _decoders[model] = BorrowedDecoder(model, positions)
        held = decoder.hold(model, positions)
    if held is None:
        raise NoFastPathError("the model is being changed")
    if positions > decoder.positions:
        raise NoFastPathError(f"max_length exceeds the model's {decoder.positions} positions")
    yield decoder


def release(model: PreTrainedModel) -> None:
    """Frees the thread and the memory that are kept for a model. So does its end, but into kbest's pool."""
    if _decoders.pop(model, None) is not None and model.device.type in ("cpu", "cuda"):
        kbest.empty_cache(torch.empty(0, device=model.device))
