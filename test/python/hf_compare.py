"""Runs `generate` with and without kbest.hf, for the fixture `compare`."""

import torch
import transformers
from kbest import hf

# How the log names each path.
FAST = "kbest's search on kbest's decoder"
ON_DECODER = "Transformers' loop on kbest's decoder, since"
ON_FORWARD = "kbest's search on the model's forward, since"
OWN_LOOP = "Transformers' loop on the model's forward, since"


def compare(caplog, model, inputs, **settings):
    """Runs both under one seed, and returns our output and the log's last line."""
    generate = model.generate
    # Whisper's own generate wraps this one, and needs the settings of a real model.
    if model.config.model_type == "whisper" and not model.name_or_path:
        generate = transformers.GenerationMixin.generate.__get__(model)
    outputs, states = [], []
    for extra in ({"custom_generate": hf.generate}, {}):
        torch.manual_seed(1)
        outputs.append(generate(**inputs, **{"max_new_tokens": 12} | settings, **extra))
        states.append(torch.cuda.get_rng_state() if model.device.type == "cuda" else torch.get_rng_state())
    ours, theirs = outputs
    assert torch.equal(*states), settings
    if not isinstance(theirs, torch.Tensor):
        assert type(ours) is type(theirs)
        for name in theirs.keys() - {"cache", "cache_params", "past_key_values"}:
            torch.testing.assert_close(
                ours[name], theirs[name], atol=2e-4, rtol=1e-4, msg=f"{name}, {settings}"
            )
    else:
        assert ours.tolist() == theirs.tolist(), settings
        assert (ours.dtype, ours.device, ours.is_inference()) == (theirs.dtype, theirs.device, False)
    return ours, [record.getMessage() for record in caplog.records if record.name == "kbest.hf"][-1]
