"""Bad data belongs to the call that met it: as a BadDataError, or in a status."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import kbest
import numpy as np
import pytest
from backends import normal
from kbest import FaultKind

ROWS, BAD_ROW, LATER_BAD_ROW = 64, 37, 50

SAMPLE = {
    "logits": normal(ROWS, 300),
    "temperature": np.ones(ROWS, np.float32),
    "top_k": np.full(ROWS, 20, np.int32),
    "top_p": np.full(ROWS, 0.9, np.float32),
    "min_p": np.zeros(ROWS, np.float32),
    "seed": 1,
}
BEAM_STEP = {
    "logits": normal(ROWS, 2, 300),
    "beam_scores": normal(ROWS, 2),
    "k": 2,
    "banned_tokens": np.full((ROWS, 2), 3, np.int32),
    "repeated_tokens": np.full((ROWS, 2), 4, np.int32),
    "repetition_penalty": 1.5,
    "forced_tokens": np.full(ROWS, -1, np.int32),
}
TOPK = {"x": normal(ROWS, 300), "k": 2, "lengths": np.full(ROWS, 200, np.int32)}
TOPK_MERGE = {"values": normal(ROWS, 4), "indices": np.tile(np.arange(4, dtype=np.int32), (ROWS, 1)), "k": 2}
CLEAN = {"sample": SAMPLE, "beam_step": BEAM_STEP, "topk": TOPK, "topk_merge": TOPK_MERGE}


class Fault(NamedTuple):
    operator: str
    argument: str
    value: float
    kind: FaultKind

    def __str__(self):
        return f"{self.operator}-{self.argument}-{self.value}"

    def arguments(self, xp, bad_rows=()):
        """The operator's arguments, with one bad item in each of these rows."""
        spoilt = CLEAN[self.operator][self.argument].copy()
        spoilt.reshape(ROWS, -1)[list(bad_rows), -1] = self.value
        arguments = xp.put_all(CLEAN[self.operator] | {self.argument: spoilt})
        if self.operator == "topk_merge":
            arguments |= {name: [arguments[name]] for name in ("values", "indices")}
        return arguments

    def run(self, xp, bad_rows=(), **options):
        return getattr(kbest, self.operator)(**self.arguments(xp, bad_rows), **options)


NAN_LOGIT = Fault("sample", "logits", np.nan, FaultKind.SCORE)
FAULTS = [
    NAN_LOGIT,
    Fault("sample", "logits", np.inf, FaultKind.SCORE),
    Fault("sample", "temperature", -1, FaultKind.SETTING),
    Fault("sample", "top_k", -5, FaultKind.SETTING),
    Fault("sample", "top_p", 1.5, FaultKind.SETTING),
    Fault("sample", "min_p", np.nan, FaultKind.SETTING),
    Fault("beam_step", "logits", np.nan, FaultKind.SCORE),
    Fault("beam_step", "beam_scores", np.inf, FaultKind.SCORE),
    Fault("beam_step", "banned_tokens", 300, FaultKind.INDEX),
    Fault("beam_step", "repeated_tokens", -2, FaultKind.INDEX),
    Fault("beam_step", "forced_tokens", 300, FaultKind.INDEX),
    Fault("topk", "lengths", 301, FaultKind.ROW_LENGTH),
    Fault("topk_merge", "indices", -2, FaultKind.INDEX),
]
ONE_FOR_EACH_OPERATOR = list({fault.operator: fault for fault in FAULTS}.values())


def synchronize(xp):
    kbest.synchronize(xp.put(np.zeros(1, np.float32)))


def error_of(xp, fault, bad_rows):
    """A call that can wait raises by itself. Any other leaves that to its stream."""
    if xp.is_asynchronous:
        fault.run(xp, bad_rows)
    with pytest.raises(kbest.BadDataError) as caught:
        synchronize(xp) if xp.is_asynchronous else fault.run(xp, bad_rows)
    return caught.value


def fields(error):
    return error.operator, error.argument, error.kind, error.row


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_first_bad_row_is_reported_once(xp, fault):
    error = error_of(xp, fault, [LATER_BAD_ROW, BAD_ROW])
    assert fields(error) == (fault.operator, fault.argument, fault.kind, BAD_ROW)
    assert type(error.kind) is FaultKind
    assert str(error).startswith(f"{fault.operator}: bad data in {fault.argument}, ")
    fault.run(xp)
    synchronize(xp)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_status_takes_the_report_and_the_other_rows_are_kept(xp, fault, dtype):
    status, is_bad = xp.new_status(ROWS, dtype), np.isin(np.arange(ROWS), [BAD_ROW, LATER_BAD_ROW])
    spoilt = fault.run(xp, [BAD_ROW, LATER_BAD_ROW], status=status)
    synchronize(xp)
    np.testing.assert_array_equal(xp.get_status(status), is_bad * int(fault.kind))

    clean = fault.run(xp, status=status)
    np.testing.assert_array_equal(xp.get_status(status), np.zeros(ROWS))
    for ours, theirs in zip(spoilt, clean, strict=True):
        assert xp.get(ours)[~is_bad].tobytes() == xp.get(theirs)[~is_bad].tobytes()


def test_bad_rows_have_their_defined_results(xp):
    logits, status = xp.put(np.float32([[0, np.nan, 2, 3], [-np.inf] * 4])), xp.new_status(2)
    tokens, log_probs = kbest.sample(logits, status=status)
    assert xp.get(tokens).tolist() == [1, 0]
    assert np.isnan(xp.get(log_probs)).all()
    assert xp.get_status(status).tolist() == [FaultKind.SCORE] * 2

    x = xp.put(np.float32([[1, 2, 3], [1, 2, 3]]))
    indices = kbest.topk(x, 2, lengths=xp.put(np.int32([7, -1])), status=status).indices
    assert xp.get(indices).tolist() == [[2, 1], [-1, -1]]
    assert xp.get_status(status).tolist() == [FaultKind.ROW_LENGTH] * 2


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault.operator == "sample"], ids=str)
def test_a_bad_draw_has_no_log_probability(xp, fault):
    log_probs = fault.run(xp, [BAD_ROW], status=xp.new_status(ROWS)).log_probs
    assert np.flatnonzero(np.isnan(xp.get(log_probs))).tolist() == [BAD_ROW]


@pytest.mark.parametrize("rows", [1, 40])
def test_a_bad_token_has_no_logit(xp, rows):
    hidden, weight = xp.put(np.ones((rows, 4), np.float32)), xp.put(-np.ones((6, 4), np.float32))
    logits = kbest.project(hidden, weight, tokens=[1, 99, -1], status=xp.new_status(3))
    np.testing.assert_array_equal(xp.get(logits), [[-4, np.nan, np.nan]] * rows)


@pytest.mark.on("jax")
@pytest.mark.parametrize("transform", ["jit", "vmap", "shard_map"])
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_in_xla_a_bad_row_shows_in_every_result(xp, fault, transform):
    jax, arguments = xp.module, fault.arguments(xp, [BAD_ROW])
    arrays = {name: value for name, value in arguments.items() if not isinstance(value, int | float)}

    def call(arrays):
        return tuple(getattr(kbest, fault.operator)(**arguments | arrays))

    if transform == "vmap":
        results = [part[1] for part in jax.vmap(call)(jax.tree.map(lambda x: x[None].repeat(2, 0), arrays))]
    elif transform == "shard_map":
        mesh, rows = jax.sharding.Mesh([xp.device], ("rows",)), jax.P("rows")
        results = jax.shard_map(call, mesh=mesh, in_specs=rows, out_specs=rows)(arrays)
    else:
        results = jax.jit(call)(arrays)
    for result, clean in zip(results, fault.run(xp), strict=True):
        expected = xp.get(clean).copy()
        expected[BAD_ROW] = np.nan if expected.dtype.kind == "f" else -1
        np.testing.assert_array_equal(np.asarray(result), expected, strict=True)


@pytest.mark.on("torch")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("fault", ONE_FOR_EACH_OPERATOR, ids=str)
def test_a_compiled_call_reports_it_at_each_run(xp, fault):
    xp.module.compiler.reset()
    operator, arguments = getattr(kbest, fault.operator), fault.arguments(xp, [BAD_ROW])
    options = {"mode": "reduce-overhead"} if xp.on_gpu else {"backend": "aot_eager"}
    compiled = xp.module.compile(lambda given: operator(**given), fullgraph=True, **options)
    for _ in range(4):  # a GPU warms up, captures, and then replays
        with pytest.raises(kbest.BadDataError) as caught:
            kbest.synchronize(compiled(arguments)[0])
        assert fields(caught.value) == (fault.operator, fault.argument, fault.kind, BAD_ROW)


def test_a_status_has_the_shape_of_the_rows(xp):
    x, lengths, status = xp.put(normal(2, 5, 3)), np.full((2, 3), 5, np.int32), xp.new_status((2, 3))
    kbest.topk(x, 1, dim=1, status=status)
    assert xp.get_status(status).tolist() == [[0, 0, 0], [0, 0, 0]]
    lengths[1, 0] = 6
    kbest.topk(x, 1, dim=1, lengths=xp.put(lengths), status=status)
    assert xp.get_status(status).tolist() == [[0, 0, 0], [FaultKind.ROW_LENGTH, 0, 0]]


def test_a_status_may_be_a_column(xp):
    table = xp.new_status((ROWS, 2))
    NAN_LOGIT.run(xp, [BAD_ROW], status=table[:, 1])
    expected = [[-7, FaultKind.SCORE * (row == BAD_ROW)] for row in range(ROWS)]
    assert xp.get_status(table).tolist() == expected


@pytest.mark.parametrize("fault", ONE_FOR_EACH_OPERATOR, ids=str)
def test_a_wrong_status_is_a_wrong_call(xp, fault):
    for status in (xp.new_status(ROWS + 1), xp.new_status(ROWS, np.float32)):
        with pytest.raises(ValueError, match="status") as caught:
            fault.run(xp, [BAD_ROW], status=status)
        assert type(caught.value) is ValueError
        assert (xp.get_status(status) == -7).all()
    with pytest.raises(TypeError, match="status"):
        fault.run(xp, status=[0] * ROWS)


@pytest.mark.on("jax")
def test_a_jax_array_is_no_status(xp):
    with pytest.raises(TypeError, match="status must be a NumPy array"):
        NAN_LOGIT.run(xp, status=xp.put(np.zeros(ROWS, np.int32)))


@pytest.mark.on("numpy")
def test_the_error_is_a_value_error_that_can_cross_processes(xp):
    error = error_of(xp, NAN_LOGIT, [BAD_ROW])
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, ValueError)
    assert (type(copy), fields(copy), str(copy)) == (kbest.BadDataError, fields(error), str(error))


@pytest.mark.on("torch-gpu", "cupy")
def test_a_stream_reports_its_first_bad_call(xp):
    NAN_LOGIT.run(xp, [LATER_BAD_ROW])
    assert fields(error_of(xp, FAULTS[-1], [0])) == ("sample", "logits", FaultKind.SCORE, LATER_BAD_ROW)
    synchronize(xp)


@pytest.mark.on("torch-gpu", "cupy")
@pytest.mark.parametrize("has_captured", [False, True])
def test_only_its_own_stream_reports_it(xp, has_captured):
    own, other = xp.new_stream(), xp.new_stream()
    with own:
        if has_captured:
            arguments = NAN_LOGIT.arguments(xp)
            _outputs, replay = xp.capture(lambda: kbest.sample(**arguments))
            replay()
        # Reading the tokens waits, so that the fault is there for the others to find.
        xp.get(NAN_LOGIT.run(xp, [BAD_ROW]).tokens)
    synchronize(xp)
    with other:
        NAN_LOGIT.run(xp)
        synchronize(xp)
    with own, pytest.raises(kbest.BadDataError) as caught:
        synchronize(xp)
    assert caught.value.row == BAD_ROW


@pytest.mark.on("torch-gpu", "cupy")
def test_each_replay_of_a_graph_reports_its_own(xp):
    with xp.new_stream():
        arguments, spoilt = NAN_LOGIT.arguments(xp), NAN_LOGIT.arguments(xp, [BAD_ROW])["logits"]
        synchronize(xp)
        _outputs, replay = xp.capture(lambda: kbest.sample(**arguments))
    # As in PyTorch's usual way, the replays are not on the stream that captured.
    with xp.new_stream():
        replay()
        synchronize(xp)
        arguments["logits"][...] = spoilt
        for _ in range(2):
            replay()
            with pytest.raises(kbest.BadDataError) as caught:
                synchronize(xp)
            assert caught.value.row == BAD_ROW
            synchronize(xp)


@pytest.mark.on("torch-gpu", "cupy")
def test_a_graph_with_a_status_reports_there(xp):
    with xp.new_stream():
        arguments, status = NAN_LOGIT.arguments(xp), xp.new_status(ROWS)
        _outputs, replay = xp.capture(lambda: kbest.sample(**arguments, status=status))
        for bad_rows in ([BAD_ROW], [], [0, LATER_BAD_ROW]):
            arguments["logits"][...] = NAN_LOGIT.arguments(xp, bad_rows)["logits"]
            replay()
            synchronize(xp)
            assert np.flatnonzero(xp.get_status(status)).tolist() == bad_rows


def test_threads_hear_of_their_own_requests_alone(xp):
    def bits(result):
        return [xp.get(part).tobytes() for part in result]

    alone = {fault: bits(fault.run(xp)) for fault in FAULTS}

    def serve(seed, stream):
        choose = random.Random(seed)
        with stream:
            for fault in choose.choices(FAULTS, k=30):
                if choose.random() < 0.5:
                    row = choose.randrange(ROWS)
                    assert fields(error_of(xp, fault, [row])) == (*fault[:2], fault.kind, row)
                else:
                    assert bits(fault.run(xp)) == alone[fault]
                synchronize(xp)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4), [xp.new_stream() for _ in range(4)]))
