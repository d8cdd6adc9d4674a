"""The benchmark of whole translations, on a tiny model."""

import importlib.util
import sys
import unittest
from unittest import mock

if importlib.util.find_spec("transformers") is None:
    raise unittest.SkipTest("needs Transformers")

import torch
import transformers
from kbench.translations import TITLES, Plan, models, scenarios

CPU = torch.device("cpu")
SIZES = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}


def tiny():
    return transformers.MarianConfig(
        vocab_size=50, d_model=16, pad_token_id=49, decoder_start_token_id=49, **SIZES
    )


def tiny_nllb():
    return transformers.M2M100Config(vocab_size=50, d_model=16, **SIZES)


@mock.patch.dict(models.CONFIGS, marian=tiny, nllb=tiny_nllb)
@mock.patch.multiple(scenarios, NEW_TOKENS=4, STREAM_BATCHES=4)
class TranslationsTest(unittest.TestCase):
    def lines(self, name, contenders=("translator", "hf", "generate")):
        plan = Plan(contenders, ("float32", "int8"), sentences=(1, 3), rounds=1)
        return "\n".join(scenarios.run(name, CPU, plan)).splitlines()

    def rows(self, *arguments):
        lines = self.lines(*arguments)
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]

    def test_each_batch_size_gets_a_time_for_each_contender_and_its_types(self):
        header, *rows = self.rows("marian")
        self.assertEqual(header, ["Sentences", "Type", "Translator, ms", "kbest.hf, ms", "generate, ms"])
        self.assertEqual(
            [row[:2] for row in rows], [[size, kind] for size in "13" for kind in ("float32", "int8")]
        )
        self.assertEqual(
            [[cell != "-" for cell in row[2:]] for row in rows], [[True] * 3, [True, False, False]] * 2
        )

    @unittest.skipUnless(importlib.util.find_spec("ctranslate2"), "needs CTranslate2")
    def test_ctranslate2_runs_both_families(self):
        for name in ("marian", "nllb"):
            header, *rows = self.rows(name, ["ctranslate2"])
            self.assertEqual(header[2:], ["CTranslate2, ms"])
            self.assertNotIn("-", [row[2] for row in rows])

    def test_without_ctranslate2_there_is_a_note(self):
        with mock.patch.dict(sys.modules, ctranslate2=None):
            lines = self.lines("marian", ["ctranslate2", "generate"])
        self.assertEqual(
            lines[:3], ["CTranslate2 is not installed.", "", "| Sentences | Type | generate, ms |"]
        )

    def test_a_stream_is_reported_by_quarters(self):
        self.assertEqual(
            [row[0] for row in self.rows("stream")[1:]], [f"the first {n}" for n in (1, 2, 3, 4)]
        )

    def assert_refused(self, name, maker, spoil, message):
        real = getattr(scenarios, maker)

        def wrong(*given):
            return lambda *arguments: list(map(spoil, real(*given)(*arguments)))

        with mock.patch.object(scenarios, maker, wrong):
            self.assertRaisesRegex(
                scenarios.WrongError, f"{TITLES[name]} gives {message}", self.rows, "marian", [name]
            )

    def test_a_wrong_translation_is_not_timed(self):
        for name, maker in (("hf", "in_kbest_hf"), ("translator", "in_translator")):
            self.assert_refused(
                name, maker, lambda tokens: [token + 1 for token in tokens], ".* and generate"
            )

    def test_a_short_translation_is_not_timed(self):
        self.assert_refused("generate", "in_transformers", lambda tokens: tokens[:3], r"\[3\] tokens")
        self.assert_refused("generate", "in_transformers", lambda _: [7, 0, 49, 49], r"\[2\] tokens")
