"""Faster decoding for Hugging Face Transformers. In float32 it gives the same tokens, near ties aside.

    model.generate(**inputs, num_beams=4, custom_generate=kbest.hf.generate)

The logger "kbest.hf" says at level INFO which path each call took, and why.
"""

from kbest.hf._borrowed import release
from kbest.hf._generate import generate
from kbest.hf._glossary import Glossary, UnmetTermsError

__all__ = ["Glossary", "UnmetTermsError", "generate", "release"]
