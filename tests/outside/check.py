"""Checks that other programs read runs and their exports, and get bigram's figures.

usage: check.py BIGRAM KENLM TRAINING HELD_OUT

KENLM is the folder of lmplz and query. The last two are UTF-8 files of sentences, one a line.
Needs numpy, safetensors and tokenizers 1.x. Exits with 1 on any disagreement.
"""

import json
import math
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Array = NDArray[np.float64]
Tensors = dict[str, NDArray[Any]]

WORDS = ["data.document=line", "tokenizer.kind=word", "tokenizer.min_count=1"]
RUNS = {
    "words": WORDS,
    "words, no classes": [*WORDS, "model.classes=0"],
    "running subwords, no classes": ["tokenizer.kind=bpe", "model.classes=0"],
}


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.check_output(command, input=given, encoding="utf-8")


def class_factors(weights: Tensors, counts: Tensors) -> list[Array]:
    """Each token's e and u, as docs/files.md says."""
    embeddings = np.vstack([weights["embeddings"], np.zeros(16)])
    x = embeddings[counts["row_embeddings"]].sum(axis=1)
    factors = []
    for role in ("input", "output"):
        of_rows = x @ weights[f"{role}_projection"]
        of_rows[: len(weights[f"{role}_factors"])] += weights[f"{role}_factors"]
        of_rows[-len(weights["band_biases"]) :] += weights[f"unseen_{role}_factors"]
        if role == "output":
            of_rows[-len(weights["band_biases"]) :] += weights["band_biases"][:, None]
        factors.append(of_rows[counts["row_of"]])
    return factors


def rows_of_run(run: Path, spellings: list[str]) -> Callable[[int], Array]:
    weights, counts = load_file(run / "best.safetensors"), load_file(run / "counts.safetensors")
    factors = class_factors(weights, counts) if "embeddings" in weights else []
    a, b = map(np.exp, factors or [np.zeros((len(spellings), 1))] * 2)

    def row(before: int) -> Array:
        logits: Array = weights["bias"] + np.log(b @ a[before])
        seen = counts["train.inputs"] == before
        logits[counts["train.targets"][seen]] += weights["pair_weights"][seen]
        logits -= np.logaddexp.reduce(logits)
        return logits

    return row


def loss_of(row: Callable[[int], Array], sentences: list[list[int]]) -> float:
    after: dict[int, Counter[int]] = {}
    for before, target in (pair for ids in sentences for pair in pairwise(ids)):
        after.setdefault(before, Counter())[target] += 1
    total = sum(row(before)[[*seen]] @ [*seen.values()] for before, seen in after.items())
    return float(-total / sum(seen.total() for seen in after.values()))


def agree(name: str, ours: float, theirs: float, tolerance: float) -> bool:
    print(f"  {name}: {theirs:.5f}, and bigram {ours:.5f}")
    return abs(theirs - ours) <= tolerance


def kenlm_losses(query: Path, arpa: Path, sentences: str) -> list[float]:
    """-ln p of each line of `sentences`."""
    answers = output_of(query, "-v", "sentence", arpa, given=sentences)
    return [-math.log(10) * float(total) for total in re.findall(r"Total: (\S+)", answers)]


def in_order_for_lmplz(corpus: str) -> str:
    """The same lines, in an order in which lmplz estimates its discounts as the formula says.

    It tallies the last word that it meets by that word's count, and all others by their numbers of
    predecessors. So the lines are shuffled until those two are equal for the last word.
    """
    lines = [["<s>", *line.split()] for line in corpus.splitlines()]
    predecessors = Counter(word for _, word in {pair for line in lines for pair in pairwise(line)})
    for seed in range(100):
        random.Random(seed).shuffle(lines)
        word, count = Counter(word for line in lines for word in line).popitem()
        if count == predecessors[word]:
            break
    return "".join(" ".join(line[1:]) + "\n" for line in lines)


def check_kneser_ney(bigram: Path, kenlm: Path, training: Path, text: Path, folder: Path) -> bool:
    """Whether the export gives each sentence the probability that lmplz's own model does."""
    # lmplz refuses the word <unk>.
    corpus, sentences = (
        path.read_text(encoding="utf-8").replace("<unk>", "UNK") for path in (training, text)
    )
    ours, theirs = folder / "bigram.arpa", folder / "lmplz.arpa"
    lmplz: list[str | Path] = [kenlm / "lmplz", "-o", "2", "-S", "200M", "--arpa", theirs]
    output_of(*lmplz, given=in_order_for_lmplz(corpus))
    settings = [*WORDS, "model.kind=kneser-ney", "data.validation=0", "data.test=0"]
    flags = [f"--set={key}" for key in settings]
    output_of(bigram, "train", "-", *flags, "--out", folder / "run", given=corpus)
    output_of(bigram, "export", folder / "run", "--format", "arpa", "--out", ours)

    own, lmplzs = (kenlm_losses(kenlm / "query", arpa, sentences) for arpa in (ours, theirs))
    print(f"  {len(own)} sentences")
    worst = max(zip(own, lmplzs, strict=True), key=lambda both: abs(both[0] - both[1]))
    return agree("lmplz's -ln p, on the sentence that agrees least", *worst, 2e-4)


def check(bigram: Path, query: Path, run: Path, text: Path) -> bool:
    scored = output_of(bigram, "score", run, "--lines", text, "--json").rstrip("\n").split("\n")
    lines = [*map(json.loads, scored)]
    pairs = sum(line["pairs"] for line in lines)
    ours = -sum(line["log_probability"] for line in lines) / pairs

    with safe_open(run / "counts.safetensors", "numpy") as counts:
        boundary = json.loads(counts.metadata()["bigram"])["body"]["vocabulary"]["boundary"]
    vocabulary = json.loads((run / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    spellings = sorted(vocabulary, key=vocabulary.get)
    tokenizer = Tokenizer.from_file(str(run / "tokenizer.json")).compile()
    ids = [
        tokenizer.encode(line["text"], add_special_tokens=False, encode_special_tokens=True).ids
        for line in lines
    ]
    sentences = ids if boundary is None else [[boundary, *own, boundary] for own in ids]

    dense, arpa = run.with_suffix(".safetensors"), run.with_suffix(".arpa")
    output_of(bigram, "export", run, "--format", "safetensors", "--out", dense)
    exported = output_of(bigram, "export", run, "--format", "arpa", "--out", arpa)
    words = "".join(" ".join(spellings[token] for token in own) + "\n" for own in ids)
    kenlm = kenlm_losses(query, arpa, words)

    from_export = loss_of(load_file(dense)["log_probs"].__getitem__, sentences)
    results = [
        agree("loss, from the run", ours, loss_of(rows_of_run(run, spellings), sentences), 1e-5),
        agree("loss, from the dense export", ours, from_export, 1e-5),
    ]
    if "nearest" in exported:
        printed = float(re.findall(r"(\S+) for the file", exported)[0])
        return agree("KenLM's perplexity", printed, math.exp(sum(kenlm) / pairs), 0.01) & all(
            results
        )
    # Running text pays for its first token too, which bits per byte holds.
    whole = [
        line["bits_per_byte"] * math.log(2) * len(line["text"].encode())
        if boundary is None
        else -line["log_probability"]
        for line in lines
    ]
    worst = max(zip(whole, kenlm, strict=True), key=lambda both: abs(both[0] - both[1]))
    return agree("KenLM's -ln p, on the sentence that agrees least", *worst, 1e-3) & all(results)


def main(bigram: Path, kenlm: Path, training: Path, validation: Path) -> int:
    results = []
    for name, settings in RUNS.items():
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--set={key}" for key in [*settings, f"data.validation_files={validation}"]]
            output_of(bigram, "train", training, *flags, "--out", Path(folder, "run"))
            results.append(check(bigram, kenlm / "query", Path(folder, "run"), validation))
    print("kneser-ney", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        results.append(check_kneser_ney(bigram, kenlm, training, validation, Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
