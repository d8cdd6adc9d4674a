#!/usr/bin/env python3
"""Record the decoder's logits while a T5 model translates an English sentence into German.

Needs `pip install numpy torch transformers`. The model is downloaded on first use.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


def record(model_name: str, sentence: str, max_steps: int, folder: Path) -> str:
    """Decode greedily, write the demo's three files into `folder`, and return the translation."""
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    model = AutoModelForSeq2SeqLM.from_pretrained(model_name)
    prompt = tokenizer(f"translate English to German: {sentence}", return_tensors="pt")
    output = model.generate(
        **prompt,
        max_new_tokens=max_steps,
        num_beams=1,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits = torch.cat(output.logits).float().numpy()

    # T5 pads its output layer past the tokenizer's last piece.
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    pieces += ["<unused>"] * (logits.shape[1] - len(pieces))

    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "logits.npy", logits)
    (folder / "vocabulary.txt").write_text("\n".join(pieces) + "\n", encoding="utf-8")
    (folder / "source.txt").write_text(sentence + "\n", encoding="utf-8")
    return str(tokenizer.decode(output.sequences[0], skip_special_tokens=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentence", nargs="?", default="We are looking for the best words.")
    parser.add_argument("--model", default="google-t5/t5-small", help="a model's name, or its folder")
    parser.add_argument("--max-steps", type=int, default=64, help="each step takes 126 KiB")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "t5-small", help="a folder")
    args = parser.parse_args()
    print(record(args.model, args.sentence, args.max_steps, args.out))


if __name__ == "__main__":
    main()
