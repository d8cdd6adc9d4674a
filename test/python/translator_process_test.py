"""Translator as a guest in a process: the GIL, signals, forks and the exit."""

import pytest
from processes import run_python
from tiny_bart import ENDLESS, LONG, SOURCES, make_weights, write_folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("long"), make_weights(LONG))

    def run(code, device="cpu", **variables):
        start = f"""
import os, signal, sys, threading, time, kbest
signal.alarm(100)
SOURCES, ENDLESS = {SOURCES}, {ENDLESS}
def load(**options):
    return kbest.Translator({str(folder)!r}, device={device!r}, **options)
"""
        return run_python(start + code, **variables)

    return run


def test_no_framework_is_needed(run, where):
    code = """
assert load().translate_tokens(SOURCES)[0][0].tokens
assert not {"numpy", "torch", "transformers"} & sys.modules.keys()
"""
    run(code, where)


def test_loading_and_translating_release_the_gil(run):
    # With no forced switch, the other thread can run only while this one lets go of the GIL by itself.
    run("""
translator = load()
kept = []  # since a translator's end lets go of it too
calls = (
    lambda: load(),
    lambda: translator.translate_tokens(SOURCES),
    lambda: translator.score_tokens(SOURCES, SOURCES),
)
sys.setswitchinterval(1000)
for call in calls:
    gate, passed = threading.Lock(), []
    gate.acquire()
    threading.Thread(target=lambda: passed.append(gate.acquire())).start()
    gate.release()
    assert any(kept.append(call()) or passed for _ in range(200))
""")


def test_ctrl_c_ends_every_wait(run, where):
    code = """
def interrupt(call):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        return
    raise AssertionError("it was not interrupted")

signal.signal(signal.SIGINT, signal.default_int_handler)
translator = load(max_batch_rows=16, max_queued_requests=1)
expected = translator.translate_tokens(SOURCES[:1])
interrupt(lambda: translator.translate_tokens(SOURCES * 100, **ENDLESS))
assert translator.translate_tokens(SOURCES[:1]) == expected  # and so the others were cancelled

jobs = [translator.submit_tokens(SOURCES[0], **ENDLESS) for _ in range(2)]
interrupt(jobs[1].result)
interrupt(lambda: list(jobs[1]))
interrupt(lambda: translator.submit_tokens(SOURCES[0], **ENDLESS))
assert not jobs[1].done()
"""
    run(code, where)


@pytest.mark.parametrize("before", ["", "translator.translate_tokens(SOURCES)"], ids=["loaded", "used"])
def test_a_forked_child_translates(run, before):
    run(f"""
expected = load(threads=1).translate_tokens(SOURCES * 20)
translator = load(threads=2)
{before}
if os.fork() == 0:
    signal.alarm(60)
    assert translator.translate_tokens(SOURCES * 20) == load().translate_tokens(SOURCES * 20) == expected
    sys.exit()
assert os.wait()[1] == 0
assert translator.translate_tokens(SOURCES * 20) == expected
""")


def test_forks_while_other_threads_load_and_translate(run):
    run("""
translator = load(threads=2)
expected = translator.translate_tokens(SOURCES)
job = translator.submit_tokens(SOURCES[0], **ENDLESS | {"beams": 4})
done, wrong = threading.Event(), []
def repeat(get):
    while not done.is_set():
        wrong.append(get().translate_tokens(SOURCES) != expected)
threads = [threading.Thread(target=repeat, args=[get]) for get in (load, lambda: translator)]
for thread in threads:
    thread.start()
try:
    for _ in range(20):
        if os.fork() == 0:
            signal.alarm(60)
            is_right = translator.translate_tokens(SOURCES) == load().translate_tokens(SOURCES) == expected
            del job
            os._exit(int(not is_right))
        assert os.wait()[1] == 0
finally:
    done.set()
for thread in threads:
    thread.join()
assert wrong and not any(wrong)
""")


@pytest.mark.parametrize(
    "work",
    [
        "translator.translate_tokens(SOURCES, **ENDLESS)",
        "translator.translate_tokens(SOURCES)",
        "list(translator.submit_tokens(SOURCES[0], **ENDLESS))",
        "load().translate_tokens(SOURCES)",
    ],
)
def test_exit_while_daemon_threads_translate(run, where, work):
    code = f"""
class SlowToGo:
    # It keeps the interpreter in its exit until the threads have asked for the GIL.
    def __del__(self, sleep=time.sleep):
        sleep(0.15)

def repeat():
    while True:
        {work}

translator = load()
translator.translate_tokens(SOURCES)
sys.slow = SlowToGo()
for _ in range(2):
    threading.Thread(target=repeat, daemon=True).start()
time.sleep(0.1)
"""
    run(code, where)


def test_exit_with_a_job_that_has_not_ended(run, where):
    run("job = load().submit_tokens(SOURCES[0], prefix=[7], **ENDLESS)\nnext(iter(job))", where)


def test_the_default_threads_keep_to_the_processs_cores(run):
    code = """
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
translator = load()
translator.score_tokens([[5] * 300] * 16, [[5]] * 16)
print(len(os.listdir("/proc/self/task")))
"""
    assert int(run(code, OMP_NUM_THREADS="64")) <= int(run(code, OMP_NUM_THREADS="2"))
