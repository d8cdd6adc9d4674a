"""The benchmark of whole translations, on a tiny model."""

import importlib.util
import unittest
from unittest import mock

if importlib.util.find_spec("transformers") is None:
    raise unittest.SkipTest("needs Transformers")

import torch
import transformers
from kbench.translations import models, scenarios

CPU = torch.device("cpu")


def tiny():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    return transformers.MarianConfig(
        vocab_size=50, d_model=16, pad_token_id=49, decoder_start_token_id=49, **sizes
    )


@mock.patch.dict(models.CONFIGS, marian=tiny)
@mock.patch.dict(scenarios.BATCHES, marian=((1, 3), 8))
@mock.patch.multiple(scenarios, ROUNDS=1, NEW_TOKENS=4, STREAM_BATCHES=4)
class TranslationsTest(unittest.TestCase):
    def rows(self, name):
        lines = "\n".join(scenarios.run(name, CPU)).splitlines()
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]

    def test_each_batch_size_gets_a_time_for_each_contender(self):
        header, *rows = self.rows("marian")
        self.assertEqual(header[:3], ["Sentences", "kbest, ms", "generate, ms"])
        self.assertEqual([row[0] for row in rows], ["1", "3"])
        self.assertTrue(all(len(row) == len(header) and min(map(float, row)) > 0 for row in rows))

    def test_a_stream_is_reported_by_quarters(self):
        self.assertEqual(
            [row[0] for row in self.rows("stream")[1:]], [f"the first {n}" for n in (1, 2, 3, 4)]
        )

    def test_a_wrong_translation_is_not_timed(self):
        def wrong(model):
            return lambda *arguments: scenarios.in_transformers(model)(*arguments) + 1

        with mock.patch.object(scenarios, "in_kbest", wrong), self.assertRaises(scenarios.WrongError):
            self.rows("marian")
