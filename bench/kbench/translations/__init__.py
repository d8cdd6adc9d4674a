"""Whole translations: kbest.hf beside Hugging Face's `generate` and CTranslate2."""

SCENARIOS = ("marian", "nllb", "llama", "stream", "t5")
