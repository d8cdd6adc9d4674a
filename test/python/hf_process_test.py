"""kbest.hf disturbs nothing else in its process, and nothing there disturbs it."""

import contextlib
import importlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hf = importlib.import_module("kbest.hf")
from hf_compare import FAST  # noqa: E402
from hf_models import make_inputs, make_model  # noqa: E402

pytestmark = [pytest.mark.transformers, pytest.mark.on("torch")]
on_gpu_only = pytest.mark.on("torch-gpu")


def translate(model, inputs, **settings):
    settings = {"num_beams": 2, "max_new_tokens": 9, "custom_generate": hf.generate} | settings
    return model.generate(**inputs, **settings).tolist()


@pytest.mark.parametrize("has_hook", [False, True])
def test_threads_may_share_a_model_and_change_no_setting(device, has_hook):
    model, seen = make_model("llama", device), set()

    def note_settings(*_):
        backend = torch.backends.cuda
        seen.add((backend.flash_sdp_enabled(), backend.cudnn_sdp_enabled(), torch.get_num_threads()))

    note_settings()
    if has_hook:
        model.model.layers[0].register_forward_hook(note_settings)
    batches = [make_inputs(model, 1 + seed, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        ours = list(pool.map(lambda inputs: translate(model, inputs), batches))
    assert ours == [translate(model, inputs, custom_generate=None) for inputs in batches]
    note_settings()
    assert len(seen) == 1


def test_a_new_threads_first_call_takes_the_fast_path(compare, device):
    model = make_model("llama", device)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(compare, model, make_inputs(model, 1, 1), num_beams=2).result()[1] == FAST
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_an_interrupted_call_lets_go_of_the_model(compare, device, error):
    model = make_model("t5", device)

    def interrupt(*_):
        raise error

    before = signal.signal(signal.SIGALRM, interrupt)
    translate(model, make_inputs(model))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(error):
            translate(model, make_inputs(model, 200), max_new_tokens=100_000, eos_token_id=[])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    model.double().float()  # which frees every weight
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST


@on_gpu_only
def test_nothing_of_the_users_is_written_after_torch_frees_its_workspaces(device):
    model = make_model("marian", device).half()
    inputs = make_inputs(model, 70)
    first = translate(model, inputs)
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    others = [torch.full((1 << 20,), 7, dtype=torch.uint8, device=device) for _ in range(100)]
    assert translate(model, inputs) == first
    assert all((other == 7).all() for other in others)


@on_gpu_only
def test_memory_is_flat_while_weights_are_replaced(device):
    model = make_model("marian", device, d_model=256, decoder_ffn_dim=4096)
    inputs, layer, used = make_inputs(model), model.get_decoder().layers[0].fc1, []
    for _ in range(30):
        layer.weight = torch.nn.Parameter(layer.weight.detach() * 1.01)
        translate(model, inputs)
        used.append((torch.cuda.memory_reserved(), len(os.listdir("/proc/self/task"))))
    assert all(late <= early for late, early in zip(used[-1], used[4], strict=True))


@on_gpu_only
def test_work_on_the_callers_stream_comes_first(device):
    model = make_model("llama", device)
    inputs, weight = make_inputs(model), model.lm_head.weight.data
    before = translate(model, inputs)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        weight.neg_()
        ours = [translate(model, inputs), translate(model, inputs, sequence_bias=[[[5], 0.0]])]
    assert ours == [translate(model, inputs, custom_generate=None)] * 2 and ours[0] != before


def random_numbers(device):
    generator = torch.Generator(device).manual_seed(5)
    torch.rand(8, device=device)  # the process's own generator must work too
    return torch.rand(64, device=device, generator=generator).tolist()


def count_on_fresh_streams(device):
    total = torch.zeros((), device=device)
    for _ in range(48):
        with contextlib.ExitStack() as stack:
            if device == "cuda":
                torch.cuda.current_stream().synchronize()
                stream = stack.enter_context(torch.cuda.Stream())
                stack.callback(stream.synchronize)
            total.add_(1)
    return total.item()


def wait_for_the_device(device):
    return torch.cuda.synchronize() if device == "cuda" else None


def run_beside(translations, others):
    """Repeats each of `others` on a thread of its own, and returns each one's distinct results."""
    is_over = threading.Event()

    def repeat(work):
        results = [work()]
        while not is_over.is_set():
            if (result := work()) not in results:
                results.append(result)
            time.sleep(0.001)
        return results

    with ThreadPoolExecutor(len(others)) as pool:
        futures = [pool.submit(repeat, work) for work in others]
        try:
            translations()
        finally:
            is_over.set()
        return [future.result() for future in futures]


def test_translating_beside_other_threads_changes_no_bit(device):
    models = [make_model(family, device) for family in ("marian", "llama")]
    calls = [
        (model, make_inputs(model, sentences, seed=sentences), settings)
        for model, sentences, settings in itertools.product(
            models, (1, 5, 40), ({}, {"num_beams": 5}, {"sequence_bias": [[[5], 1.0]]})
        )
    ]

    def outputs():
        for model in models:
            hf.release(model)  # so that each round builds its steps anew
        settings = {"max_new_tokens": 9, "return_dict_in_generate": True, "custom_generate": hf.generate}
        found = [model.generate(**inputs, **settings, **own) for model, inputs, own in calls]
        return [[value.tolist() for value in output.values()] for output in found]

    alone = outputs()

    def translations():
        for _ in range(3 if device == "cuda" else 1):
            assert outputs() == alone

    others = [random_numbers, count_on_fresh_streams, wait_for_the_device]
    expected = [[random_numbers(device)], [48], [None]]
    assert run_beside(translations, [lambda work=work: work(device) for work in others]) == expected


@on_gpu_only
@pytest.mark.filterwarnings("ignore")
def test_translating_beside_torch_compile_changes_no_bit(device):
    model = make_model("marian", device)
    # While torch.compile traces, no other thread may run a torch module. So the encoder has run before.
    batches = [make_inputs(model, sentences) for sentences in (1, 5, 40)]
    with torch.no_grad():
        batches = [inputs | {"encoder_outputs": model.get_encoder()(**inputs)} for inputs in batches]

    def outputs():
        hf.release(model)
        # `generate` repeats the encoder's output in place.
        fresh = [
            one | {"encoder_outputs": type(one["encoder_outputs"])(**one["encoder_outputs"])}
            for one in batches
        ]
        return [translate(model, inputs, num_beams=4) for inputs in fresh]

    def chain(x):
        return (x @ x).relu() @ x

    inputs = [torch.randint(-2, 3, (size, size), device=device).float() for size in (8, 16, 24)]
    expected = [chain(x).tolist() for x in inputs]

    def compile_and_replay():
        compiled = torch.compile(chain, mode="reduce-overhead", dynamic=False)
        for _ in range(20):
            assert [compiled(x).tolist() for x in inputs] == expected

    alone = outputs()
    assert run_beside(compile_and_replay, [outputs]) == [[alone]]


SHARDED = """
import sys, torch, torch.distributed as dist, kbest.hf
from hf_models import make_inputs, make_model
from torch.distributed.fsdp import fully_shard

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
whole, model = make_model("llama"), make_model("llama")
mesh = dist.init_device_mesh("cpu", (2,))
for module in (*model.model.layers, model):
    fully_shard(module, mesh=mesh)
inputs = make_inputs(model, 2, seed=rank)
# One rank ends long before the other, and must go on taking part.
for settings in ({"num_beams": 3}, {}, {"num_beams": 2, "required_phrases": [[[[7, 8]]]] * 2}):
    settings |= {"max_new_tokens": 3 + 6 * rank}
    ours = model.generate(**inputs, **settings, custom_generate=kbest.hf.generate)
    extra = {"custom_generate": kbest.hf.generate} if "required_phrases" in settings else {}
    assert ours.tolist() == whole.generate(**inputs, **settings, **extra).tolist()
inputs["max_new_tokens"] = 3 + 6 * rank
ours = whole.generate(**inputs, synced_gpus=True, custom_generate=kbest.hf.generate)
assert ours.tolist() == whole.generate(**inputs).tolist()
dist.destroy_process_group()
"""


@pytest.mark.torch
def test_a_model_under_fsdp_on_two_ranks(tmp_path):
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", SHARDED, str(rank), tmp_path / "meeting"],
            cwd=Path(__file__).parent,
            env=environment,
        )
        for rank in range(2)
    ]
    try:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
