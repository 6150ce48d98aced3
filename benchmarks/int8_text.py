"""Write DistilBERT for SST-2 as ONNX, and sentences for it, into FOLDER. Needs transformers.

`manual` are sentences of Python's language reference, on which the model is often undecided.
`reviews` are film reviews, joined at random from phrases that a language model wrote. In both,
no sentence and no phrase of `-calib.npz` is in `-eval.npz`.
"""

import random
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import transformers

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOKENS, CALIBRATION, EVALUATION = 64, 128, 1000

SUBJECTS = """the plot, the cast, this sequel, the score, the dialogue, the ending, the first hour,
the camera work, her performance, the script, the villain, the editing, his debut, the romance,
the last act, the whole film, the humour, the premise, the remake, the direction"""
VERDICTS = """is a delight, drags on and on, never rings true, stays with you for days, feels
borrowed, is better than it has any right to be, falls flat, earns every tear, is merely adequate,
has its moments, could have been worse, tries too hard, is quietly moving, goes nowhere, is not
without charm, left me cold, crackles with wit, is hard to follow, takes real risks, is what you
would expect, deserves a wider audience, wears out its welcome, is never dull, is odd, looks cheap,
is made with great care, almost works, is no masterpiece, rewards patience,
made me check my watch"""
JOINTS = (", but ", ", and ", ", although ", "; still, ", ", even if ")


def manual() -> list[list[str]]:
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z][\w ,'-]{30,200}\.", text)))
    random.Random(0).shuffle(found)
    return [found[:CALIBRATION], found[CALIBRATION:][:EVALUATION]]


def reviews(half: int, count: int) -> list[str]:
    subjects, verdicts = (" ".join(t.split()).split(", ")[half::2] for t in (SUBJECTS, VERDICTS))
    clauses, choose = [f"{s} {v}" for s in subjects for v in verdicts], random.Random(0).choice
    return [f"{choose(clauses)}{choose(JOINTS)}{choose(clauses)}." for _ in range(count)]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    names = ["input_ids", "attention_mask"]
    texts = {"manual": manual(), "reviews": [reviews(0, CALIBRATION), reviews(1, EVALUATION)]}
    for source, parts in texts.items():
        for part, sentences in zip(("calib", "eval"), parts, strict=True):
            tokens = tokenizer(sentences, padding="max_length", truncation=True, max_length=TOKENS)
            np.savez(folder / f"{source}-{part}.npz", **{name: tokens[name] for name in names})
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL, attn_implementation="eager"
    )
    example = tuple(torch.tensor(tokens[name][:1]) for name in names)
    options = {"opset_version": 18, "external_data": False, "verbose": False}
    path = folder / "distilbert.onnx"
    torch.onnx.export(model, example, path, input_names=names, output_names=["logits"], **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
