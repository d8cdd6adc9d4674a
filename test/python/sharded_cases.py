"""What each process of distributed_test.py runs: random sharded calls, against the same calls unsharded.

Every process draws the same cases. Usage: sharded_cases.py STORE RANK PROCESSES BACKEND DEVICE
"""

import contextlib
import datetime
import itertools
import math
import os
import random
import sys
from functools import partial
from unittest import mock

import kbest
import kbest.distributed
import pytest
import torch
from torch import distributed
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

CASES = int(os.environ.get("KBEST_TEST_CASES", "60"))


class Case:
    def __init__(self, seed, device):
        self.random, self.device = random.Random(seed), device
        torch.manual_seed(seed)
        self.words = self.random.choice([1, 3, 9, 70, 70, 300, 3000])
        cuts = sorted(self.random.randint(0, self.words) for _ in range(distributed.get_world_size() - 1))
        self.sizes = [end - start for start, end in zip([0, *cuts], [*cuts, self.words], strict=True)]

    def chance(self, probability):
        return self.random.random() < probability

    def logits(self, *rows):
        """Often tied or masked, and sometimes bad."""
        x = torch.randn(*rows, self.words) * self.random.choice([0.5, 3, 20])
        x = x.round() if self.chance(0.4) else x
        x[torch.rand(x.shape) < self.random.choice([0, 0, 0.3, 0.95])] = -math.inf
        if self.chance(0.1):
            x.view(-1)[self.random.randrange(x.numel())] = self.random.choice([math.nan, math.inf])
        return x.to(self.device, self.random.choice([torch.float32, torch.float16, torch.bfloat16]))

    def tokens(self, *shape):
        """Sometimes with one that is outside the vocabulary."""
        return torch.randint(-1, self.words + self.chance(0.1), shape)

    def some(self, probability, **options):
        return {name: value for name, value in options.items() if self.chance(probability)}

    def token_rules(self, *rows):
        def leading():
            return rows[: self.random.randint(0, len(rows))]

        return self.some(
            0.3,
            logit_bias=torch.randn(*leading(), self.words).round(),
            banned_tokens=self.tokens(*leading(), 5),
            repeated_tokens=self.tokens(*leading(), 20),
            allowed_tokens=torch.randint(-(2**31), 2**31, (*leading(), (self.words + 31) // 32)).int(),
            index_dtype="int32",
        )

    def compare(self, name, x, *arguments, dim=-1, rows=None, **options):
        def own(value):
            return value.to(self.device, copy=True) if isinstance(value, torch.Tensor) else value

        def call(function, x, **more):
            given = {name: own(value) for name, value in options.items()} | more
            if rows is not None:
                given["status"] = own(torch.full(rows, -7))
            if "next_offsets" in given:
                given["next_offsets"] = given["offset"]
            results = function(x, *map(own, arguments), **given)
            return [*results, *(given[name] for name in ("status", "next_offsets") if name in given)]

        shard = x.split(self.sizes, dim)[distributed.get_rank()]
        found = call(getattr(kbest.distributed, name), shard, **self.some(0.5, sizes=self.sizes))
        rounding = 0 if name == "topk" else 1e-5
        for part, expected in zip(found, call(getattr(kbest, name), x), strict=True):
            tolerance = rounding if part.is_floating_point() else 0
            torch.testing.assert_close(part, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def topk(case):
    x, dim = case.logits(2, 3), case.random.randrange(-3, 3)
    if case.chance(0.4):
        x = (
            x.float()
            .nan_to_num(0, 9, 0)
            .abs()
            .to(case.random.choice([torch.bool, torch.int8, torch.float64]))
        )
    k, options = case.random.randint(0, case.words), case.some(0.3, index_dtype=torch.int32)
    case.compare("topk", x.movedim(-1, dim), k, dim, case.chance(0.5), dim=dim, **options)


def beam_step(case):
    sentences, beams = 3, case.random.randint(1, 4)
    options = case.token_rules(sentences, beams) | case.some(
        0.25,
        is_log_probs=True,
        temperature=case.random.choice([0.5, 1.7]),
        forced_tokens=case.tokens(sentences).where(torch.rand(sentences) < 0.5, -1),
        finished=torch.rand(sentences, beams) < 0.4,
    )
    if "finished" in options:
        options["pad_token"] = case.random.randrange(case.words)
    if "repeated_tokens" in options:
        options["repetition_penalty"] = case.random.choice([0.01, 1.3])
    scores = -torch.rand(sentences, beams)
    scores[0, -1] = case.random.choice([0, 0, 0, -math.inf, -math.inf, math.nan])
    k = case.random.randint(1, min(beams * case.words, 12))
    case.compare("beam_step", case.logits(sentences, beams), scores, k, rows=(sentences,), **options)


def sample(case):
    rows = case.random.choice([(), (6,), (6,), (6,)])

    def setting(*choices, bad):
        if case.chance(0.5):
            return case.random.choice(choices)
        each = case.random.choices([*choices * 4, bad], k=math.prod(rows))
        return torch.tensor(each).reshape(rows)

    options = case.token_rules(*rows) | case.some(
        0.4,
        temperature=setting(0, 0.05, 0.7, 4.0, bad=-1.0),
        top_k=setting(-1, 0, 1, 5, 40, 2000, bad=-2),
        top_p=setting(0, 0.3, 0.9, 1, bad=1.5),
        min_p=setting(0, 0.02, 0.3, 1, bad=math.nan),
        epsilon=setting(0, 0.001, 0.2, bad=2.0),
        offset=setting(0, 5, 2**40, bad=-3),
    )
    options["seed"] = torch.randint(-(2**63), 2**63 - 1, rows) if case.chance(0.5) else 2**64 - 5
    if "repeated_tokens" in options:
        options |= case.some(
            0.7,
            repetition_penalty=setting(0.7, 1.3, bad=0.0),
            presence_penalty=setting(-0.3, 1.1, bad=math.inf),
            frequency_penalty=setting(0.1, bad=math.nan),
        )
    if isinstance(options.get("top_k"), torch.Tensor):
        options |= case.some(0.5, max_top_k=case.random.choice([30, 1500]))
    if isinstance(options.get("offset"), torch.Tensor):
        options["next_offsets"] = None
    options |= case.some(0.2, top_log_probs=case.random.randint(0, min(case.words, 4)))
    case.compare("sample", case.logits(*rows), rows=rows, **options)


def own_part(x):
    return x.tensor_split(distributed.get_world_size(), -1)[distributed.get_rank()]


def check_many_draws(device):
    """In a flat row each token is narrow, so one weight that is off would move many draws."""
    torch.manual_seed(0)
    x = torch.randn(64, 50_001).to(device)
    for options in ({}, {"top_p": 0.9, "temperature": 0.8}):
        found = kbest.distributed.sample(own_part(x), seed=3, **options)
        assert torch.equal(found.tokens, kbest.sample(x, seed=3, **options).tokens)


@contextlib.contextmanager
def messages():
    """A list that receives what this process has sent, once the block ends."""
    sent = []
    with mock.patch.object(
        distributed, "all_gather_into_tensor", wraps=distributed.all_gather_into_tensor
    ) as spy:
        yield sent
    sent += [call.args[-1] for call in spy.call_args_list]


def check_messages_do_not_grow(device):
    def bytes_sent(words):
        x, total = torch.zeros(2, 2, words, device=device), words * distributed.get_world_size()
        rules = {
            "logit_bias": torch.zeros(total, device=device),
            "banned_tokens": torch.arange(total // 2, device=device),
            "allowed_tokens": torch.full(((total + 31) // 32,), -1, dtype=torch.int32, device=device),
            "repeated_tokens": torch.tensor([3, total - 1], device=device),
            "repetition_penalty": 1.3,
        }
        with messages() as sent:
            kbest.distributed.topk(x, 8)
            for options in ({}, rules):
                kbest.distributed.beam_step(x, x[..., 0], 8, **options)
                kbest.distributed.sample(x[0], top_k=8, top_log_probs=2, **options)
                kbest.distributed.sample(
                    x[0], top_k=torch.tensor([3, 0], device=device), max_top_k=8, top_p=0.5, **options
                )
                kbest.distributed.sample(x[0], temperature=0, **options)
        return sum(message.nbytes for message in sent)

    assert 0 < bytes_sent(100) == bytes_sent(100_000) < 50_000


def check_draws_with_no_seed(device):
    torch.manual_seed(distributed.get_rank())
    x = torch.zeros(8, 1000, device=device)
    tokens = torch.stack([kbest.distributed.sample(x).tokens for _ in range(2)])
    first = tokens.clone()
    distributed.broadcast(first, 0)
    assert torch.equal(tokens, first) and not torch.equal(*tokens)


def check_dtensors(device):
    processes = distributed.get_world_size()
    shape, placements = ((2, 2), [Replicate(), Shard(2)]) if processes == 4 else ((processes,), [Shard(2)])
    mesh = init_device_mesh(device, shape)
    torch.manual_seed(0)
    for words in (1, 1001):
        x, scores = torch.randn(2, 3, words).to(device), torch.randn(2, 3).to(device)
        sharded = distribute_tensor(x, mesh, placements, src_data_rank=None)
        copies = distribute_tensor(scores, mesh, src_data_rank=None)
        torch.testing.assert_close(kbest.distributed.topk(sharded, 1), kbest.topk(x, 1))
        torch.testing.assert_close(
            kbest.distributed.beam_step(sharded, copies, 3), kbest.beam_step(x, scores, 3)
        )
        torch.testing.assert_close(kbest.distributed.sample(sharded[0], seed=1), kbest.sample(x[0], seed=1))
    with pytest.raises(ValueError, match=r"must have one Shard\(0\)"):
        kbest.distributed.topk(sharded, 1, 0)
    if processes in (2, 3):
        usual = partial(kbest.distributed.beam_step, sharded, scores, 3)
        split = distribute_tensor(scores, mesh, [Shard(0)], src_data_rank=None)
        odd = partial(kbest.distributed.beam_step, sharded, split, 3)
        expect_all_to_raise(device, ValueError, "same beam_scores", usual, odd)
        odd = partial(kbest.distributed.beam_step, distribute_tensor(x, mesh, src_data_rank=None), scores, 3)
        expect_all_to_raise(device, ValueError, r"must have one Shard\(2\)", usual, odd)


def check_a_part_of_the_processes(device):
    last = distributed.get_world_size() - 1
    group, x = distributed.new_group([last]), torch.tensor([1.0, 5, 3], device=device)
    if distributed.get_rank() == last:
        assert kbest.distributed.topk(x, 2, group=group).indices.tolist() == [1, 2]
    else:
        with pytest.raises(ValueError, match="not in the group"):
            kbest.distributed.topk(x, 2, group=group)


def check_empty_results(device):
    x = torch.zeros(2, 3, 5, device=device)
    assert kbest.distributed.beam_step(x, x[..., 0], 0).tokens.shape == (2, 0)
    assert kbest.distributed.beam_step(x[:0], x[:0, :, 0], 2).tokens.shape == (0, 2)
    assert kbest.distributed.sample(x[0, :0], top_log_probs=2).top_tokens.shape == (0, 2)


def check_errors_reach_every_process(device):
    x, processes = torch.zeros(2, 5, device=device), distributed.get_world_size()
    for call, error, message in [
        (lambda: kbest.distributed.topk(x, 99), ValueError, f"k is 99 .* only {5 * processes} items"),
        (lambda: kbest.distributed.topk(x, 1, sizes=[4] * processes), ValueError, "with 5 for rank"),
        (lambda: kbest.distributed.topk(x, 1, 2), ValueError, "dim is 2"),
        (lambda: kbest.distributed.topk(x.tolist(), 1), TypeError, "must be a torch.Tensor"),
        (lambda: kbest.distributed.topk(x.clone().requires_grad_(), 1), ValueError, "requires grad"),
        (lambda: kbest.distributed.sample(x, top_p=2), ValueError, "top_p is 2"),
        (lambda: kbest.distributed.sample(x, logit_bias=x[0, 1:]), ValueError, f"are {5 * processes} words"),
        (lambda: kbest.distributed.beam_step(x[None], x[None, :, 0], 1, beams=2), TypeError, "'beams'"),
    ]:
        with pytest.raises(error, match=message):
            call()
    if processes > 1:
        with pytest.raises(ValueError, match="must all have the same number"):
            kbest.distributed.topk(x[: distributed.get_rank()], 1)
    if distributed.get_rank() == 0:
        x[1, 2] = math.nan
    for call in (kbest.distributed.sample, lambda x: kbest.distributed.beam_step(x[:, None], x[:, :1], 2)):
        with pytest.raises(kbest.BadDataError) as caught:
            call(x)
            kbest.synchronize(x)
        assert (caught.value.argument, caught.value.row) == ("logits", 1)


def expect_all_to_raise(device, error, message, usual, odd):
    """The last process makes the odd call. The group must then serve a call that is right."""
    last = distributed.get_world_size() - 1
    with pytest.raises(error, match=message):
        (odd if distributed.get_rank() == last else usual)()
    x = torch.arange(20.0, device=device)
    assert kbest.distributed.topk(own_part(x), 2).indices.tolist() == [19, 18]


def check_calls_that_differ(device):
    processes = distributed.get_world_size()
    if processes == 1:
        return
    x, tokens = torch.zeros(2, 3, 5, device=device), torch.zeros(4, dtype=torch.long, device=device)
    topk = partial(kbest.distributed.topk, x=x, k=2)
    step = partial(kbest.distributed.beam_step, logits=x, beam_scores=x[..., 0], k=2)
    draw = partial(kbest.distributed.sample, logits=x[0], top_k=2, seed=1)
    # The second group of a GPU has no backend for the CPU, like one of NCCL alone.
    groups = [None, distributed.new_group(backend="cuda:gloo")] if device == "cuda" else [None]
    for group, sizes in itertools.product(groups, [None, [5] * processes]):
        for usual, odd, error, message in [
            (partial(topk, x=x.half()), {"x": x.bfloat16()}, ValueError, "dtype is float16 .* and bfloat16"),
            (topk, {"x": x.view(3, 2, 5)}, ValueError, r"rows is \[2, 3\] on rank 0 and \[3, 2\]"),
            (topk, {"k": 3}, ValueError, f"k is 2 on rank 0 and 3 on rank {processes - 1}"),
            (partial(topk, k=torch.tensor(2)), {"k": torch.tensor(3)}, ValueError, "same k"),
            (topk, {"k": 99}, ValueError, "same k"),
            (topk, {"dim": 0}, ValueError, "same dim"),
            (topk, {"largest": False}, ValueError, "same largest"),
            (topk, {"index_dtype": "int32"}, ValueError, "same index_dtype"),
            (topk, {"sizes": [4] * processes}, ValueError, "same sizes"),
            (topk, {"sizes": [6] + [5] * (processes - 1)}, ValueError, "same sizes"),
            (topk, {"sizes": [5] * processes if sizes is None else None}, ValueError, "same sizes"),
            (topk, {"sizes": 5}, TypeError, "sizes is 5 but must be a list"),
            (topk, {"x": x.tolist()}, TypeError, "must be a torch.Tensor"),
            (topk, {"x": x.clone().requires_grad_()}, ValueError, "requires grad"),
            (topk, {"k": 2.0}, TypeError, "k is of type float"),
            (topk, {"dim": "last"}, TypeError, "dim is of type str"),
            (topk, {"dim": 7}, ValueError, "dim is 7"),
            (topk, {"sorted": True}, TypeError, "'sorted'"),
            (step, {"temperature": 0.5}, ValueError, "temperature is None on rank 0 and 0.5"),
            (step, {"banned_tokens": tokens}, ValueError, "same banned_tokens"),
            (step, {"beam_scores": x[0]}, ValueError, "same beam_scores"),
            (draw, {"seed": 2}, ValueError, "same seed"),
            (draw, {"seed": None}, ValueError, "same seed"),
            (draw, {"top_k": 0}, ValueError, "same top_k"),
            (draw, {"top_log_probs": 1}, ValueError, "same top_log_probs"),
            (partial(draw, banned_tokens=tokens), {"banned_tokens": tokens[1:]}, ValueError, "same banned"),
        ]:
            call = partial(usual, group=group, sizes=sizes)
            expect_all_to_raise(device, error, message, call, partial(call, **odd))
        calls = (partial(call, group=group, sizes=sizes) for call in (step, draw))
        expect_all_to_raise(device, ValueError, "operator is beam_step on rank 0 and sample", *calls)


def check_calls_that_differ_only_in_spelling(device):
    x, sizes = torch.zeros(2, 5, device=device), [5] * distributed.get_world_size()
    if distributed.get_rank():
        best = kbest.distributed.topk(x, torch.tensor(2), 1, sizes=tuple(sizes), index_dtype=torch.int32)
        draws = kbest.distributed.sample(x, seed=1, temperature=2.0, logit_bias=None)
    else:
        best = kbest.distributed.topk(x, 2, -1, sizes=sizes, index_dtype="int32")
        draws = kbest.distributed.sample(x, temperature=2, seed=1)
    assert best.indices.tolist() == [[0, 1], [0, 1]]
    assert torch.equal(draws.tokens, kbest.sample(x.repeat(1, len(sizes)), seed=1).tokens)


def check_a_failure_in_the_middle_of_a_call(device):
    x = torch.zeros(2, 3, 5, device=device)
    for call in (
        lambda: kbest.distributed.topk(x, 2),
        lambda: kbest.distributed.beam_step(x, x[..., 0], 2),
        lambda: kbest.distributed.sample(x[0], top_k=2),
    ):
        # The first comes before the candidates are exchanged, and the second after.
        for name in ("topk", "topk_merge"):
            failing = mock.patch(
                f"kbest.distributed._shard.{name}", mock.Mock(side_effect=MemoryError("no room"))
            )
            expect_all_to_raise(device, MemoryError, "no room", call, failing(call))


def check_calls_are_compared_on_the_cpu(device):
    """So they wait for no GPU. A single process has nothing to compare."""
    x, processes = torch.zeros(2, 5, device=device), distributed.get_world_size()
    with messages() as sent:
        kbest.distributed.topk(x, 2)
    headers = [message.device.type for message in sent if message.dtype == torch.int64]
    assert set(headers) == ({"cpu"} if processes > 1 else set())


def check_a_captured_call_does_not_wait(device):
    """In a group that has only NCCL, which is simulated here."""
    x, sizes = torch.zeros(2, 5, device=device), [5] * distributed.get_world_size()
    with (
        mock.patch.object(distributed, "get_backend_config", return_value="cuda:nccl"),
        mock.patch.object(torch.cuda, "is_current_stream_capturing", return_value=True),
        messages() as sent,
    ):
        best = kbest.distributed.topk(x, 2, sizes=sizes)
        with pytest.raises(ValueError, match="sizes is None but must be given"):
            kbest.distributed.topk(x, 2)
    assert len(sent) == 1 and best.indices.tolist() == [[0, 1], [0, 1]]


def check_a_graph(device):
    if distributed.get_backend() != "nccl":
        return
    x, banned = torch.zeros(2, 3, 70, device=device), torch.tensor([4, 9], device=device)

    def calls(module, **more):
        return [
            module.topk(x, 2, **more),
            module.beam_step(x, x[..., 0], 2, banned_tokens=banned, **more),
            module.sample(x[0], top_k=5, seed=1, banned_tokens=banned, **more),
            module.sample(x[0], seed=1, **more),
        ]

    calls(kbest.distributed, sizes=[70])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = calls(kbest.distributed, sizes=[70])
    x.normal_()
    graph.replay()
    torch.testing.assert_close(found, calls(kbest), rtol=1e-5, atol=1e-5)


def main(store, rank, processes, backend, device):
    patience = datetime.timedelta(seconds=120)
    distributed.init_process_group(backend, f"file://{store}", patience, int(processes), int(rank))
    for seed in range(1000 * int(processes), 1000 * int(processes) + CASES):
        for check in (topk, beam_step, sample):
            try:
                check(Case(seed, device))
            except Exception as error:
                error.add_note(f"in case {seed} of {check.__name__}")
                raise
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check(device)
    distributed.destroy_process_group()
    print("all agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
