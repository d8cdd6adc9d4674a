"""The benchmark of whole translations, on a tiny model."""

import importlib.util
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

if importlib.util.find_spec("transformers") is None:
    raise unittest.SkipTest("needs Transformers")

import transformers
from kbench.timing import Cpu
from kbench.translations import (
    SENTENCES,
    TITLES,
    Plan,
    WrongError,
    batches,
    corpus,
    floor,
    in_generate,
    models,
    random_settings,
    real_text,
    scenarios,
    settings,
    ways_in,
)
from kbench.translations.folders import Folders

HAS_PEER = importlib.util.find_spec("ctranslate2") is not None
BOTH = ("translator", "ctranslate2")[: 1 + HAS_PEER]
PLAN = Plan(
    contenders=BOTH,
    types=("float32",),
    build=Path(os.environ["KBEST_BENCH_LIBS"]).parent,
    sentences=(1, 3),
    threads=1,
    rounds=1,
    vectors=None,
    processor_time=False,
    corpus_size=6,
    settings=30,
    seed=0,
    text=SENTENCES,
    lines=2,
)
SIZES = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}


def tiny():
    return transformers.MarianConfig(
        vocab_size=200, d_model=16, pad_token_id=199, decoder_start_token_id=199, **SIZES
    )


def tiny_nllb():
    return transformers.M2M100Config(vocab_size=50, d_model=16, **SIZES)


def tiny_t5():
    return transformers.T5Config(
        vocab_size=200, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
    )


@mock.patch.dict(models.CONFIGS, marian=tiny, nllb=tiny_nllb, t5=tiny_t5)
@mock.patch.object(batches, "NEW_TOKENS", 4)
@mock.patch.object(in_generate, "STREAM_BATCHES", 4)
@mock.patch.object(floor, "measure", lambda *_: floor.Ceilings(1e6, 1e6, 0))
class TranslationsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        temporary = tempfile.TemporaryDirectory()
        cls.addClassCleanup(temporary.cleanup)
        cls.folders = Folders(Path(temporary.name))

    def lines(self, name, **options):
        return "\n".join(scenarios.run(name, Cpu(1), PLAN._replace(**options), self.folders)).splitlines()

    def rows(self, name, **options):
        lines = self.lines(name, **options)
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]

    def test_each_batch_size_gets_a_time_for_each_contender_and_its_types(self):
        header, *rows = self.rows(
            "marian", contenders=("translator", "hf", "generate"), types=("float32", "int8")
        )
        self.assertEqual(header[2:], ["Floor, ms", "Translator, ms", "kbest.hf, ms", "generate, ms"])
        self.assertEqual(
            [row[:2] for row in rows], [[size, kind] for size in "13" for kind in ("float32", "int8")]
        )
        self.assertEqual(
            [[cell != "-" for cell in row[2:]] for row in rows], [[True] * 4, [True, True, False, False]] * 2
        )

    @unittest.skipUnless(HAS_PEER, "needs CTranslate2")
    def test_ctranslate2_runs_both_families(self):
        scenarios.prepare(["marian", "nllb"], PLAN, self.folders)
        for name in ("marian", "nllb"):
            header, *rows = self.rows(name, contenders=["ctranslate2"])
            self.assertEqual(header[3:], ["CTranslate2, ms"])
            self.assertNotIn("-", [row[3] for row in rows])

    def test_without_ctranslate2_there_is_a_note(self):
        with mock.patch.dict(sys.modules, ctranslate2=None):
            lines = self.lines("marian", contenders=["ctranslate2", "generate"])
        self.assertEqual(
            lines[:3],
            ["CTranslate2 is not installed.", "", "| Sentences | Type | Floor, ms | generate, ms |"],
        )

    def test_a_stream_is_reported_by_quarters(self):
        self.assertEqual(
            [row[0] for row in self.rows("stream")[1:]], [f"the first {n}" for n in (1, 2, 3, 4)]
        )

    def assert_refused(self, name, maker, spoil, message):
        real = getattr(batches, maker)

        def wrong(*given):
            return lambda *arguments: list(map(spoil, real(*given)(*arguments)))

        with mock.patch.object(batches, maker, wrong):
            self.assertRaisesRegex(
                WrongError, f"{TITLES[name]} gives {message}", self.rows, "marian", contenders=[name]
            )

    def test_a_wrong_translation_is_not_timed(self):
        for name, maker in (("hf", "in_kbest_hf"), ("translator", "in_translator")):
            self.assert_refused(
                name, maker, lambda tokens: [token + 1 for token in tokens], ".* and generate"
            )

    def test_a_short_translation_is_not_timed(self):
        self.assert_refused("generate", "in_transformers", lambda tokens: tokens[:3], r"\[3\] tokens")
        self.assert_refused("generate", "in_transformers", lambda _: [7, 0, 49, 49], r"\[2\] tokens")

    def test_a_corpus_gets_a_rate_for_each_way_to_submit_it(self):
        rates = [float(row[2]) for row in self.rows("corpus")[1:]]
        self.assertEqual(len(rates), 3 + HAS_PEER)
        self.assertGreater(min(rates), 0)

    def test_a_corpus_with_a_lost_sentence_is_refused(self):
        with mock.patch.object(corpus, "_singly", lambda _, sources: sources[1:]):
            self.assertRaisesRegex(
                WrongError, "Translator gives", self.rows, "corpus", contenders=["translator"]
            )

    def test_every_task_runs_through_every_way_in(self):
        drawn = [
            settings.Setting(model, way, task, 1 if task == "sampling" else 2, 7, 3)
            for model in ("marian", "t5")
            for way, tasks in settings.TASKS.items()
            for task in tasks
        ]
        with mock.patch.object(random_settings, "draw", return_value=drawn):
            rows = self.rows("random", processor_time=True)[1:]
        self.assertEqual([row[:6] for row in rows], [list(map(str, one)) for one in drawn])
        self.assertEqual({(row[7] != "-", row[8] != "-") for row in rows}, {(True, HAS_PEER)})

    def test_a_program_that_stops_is_reported_with_its_message(self):
        driver = ways_in.start_driver(PLAN.build, self.folders.model("marian"), "cpu", "int3", 1)
        self.addCleanup(driver.close)
        self.assertRaisesRegex(WrongError, 'computeType is "int3"', driver.ask, [""])

    def test_text_is_timed_in_fresh_processes(self):
        folder = self.folders.model("t5")
        text = folder.parent / "text.txt"
        text.write_text("aaab aaac\n\naaad\n", encoding="utf-8")
        with (
            mock.patch.object(Folders, "trained", return_value=folder),
            mock.patch.object(real_text, "TASK", ""),
        ):
            rows = self.rows("text", contenders=["translator"], text=text)[1:]
        peaks = [float(row[2]) for row in rows if "MiB" in row[0]]
        self.assertEqual((len(rows), len(peaks)), (5, 2))
        # This process holds torch, which alone takes more.
        self.assertLess(max(peaks), 150)


class PiecesTest(unittest.TestCase):
    def test_the_floor_is_the_slowest_of_reads_products_and_links(self):
        def floor_of(*ceilings):
            return floor.seconds(
                floor.Ceilings(*ceilings), tiny(), "float32", sentences=2, source=3, target=2
            )

        square = 16 * 16
        encoder, step = (6 + 2) * square, 8 * square + 200 * 16
        self.assertAlmostEqual(floor_of(1, 1e30, 0), 4 * (encoder + 2 * step + 2 * (3 + 4) * 2 * 16))
        self.assertAlmostEqual(floor_of(1e30, 1, 0), 2 * (6 * encoder + (2 + 8) * step))
        self.assertAlmostEqual(floor_of(1e30, 1e30, 1), 6 + 2 * 10)

    def test_ceilings_are_measured(self):
        ceilings = floor.measure(Cpu(1), tiny(), "int8")
        self.assertGreater(min(ceilings.bytes_per_second, ceilings.operations_per_second), 0)
        self.assertEqual(ceilings.link_seconds, 0)

    def test_a_seed_fixes_the_draw_and_the_draw_covers_its_ranges(self):
        drawn = settings.draw(5_000, 1)
        self.assertEqual(drawn[:30], settings.draw(30, 1))
        self.assertNotEqual(drawn[:30], settings.draw(30, 2))
        self.assertEqual({one.model for one in drawn}, set(settings.MODELS))
        self.assertEqual({one.beams for one in drawn}, set(range(1, 13)))
        tokens = [one.tokens for one in drawn]
        self.assertEqual(min(tokens), 3)
        self.assertIn(max(tokens), range(390, 401))
