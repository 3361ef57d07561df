"""Checks that other programs read a run and its exports, and get bigram's loss.

usage: check.py BIGRAM RUN TEXT KENLM_QUERY

RUN is a word-level run without a rank, trained on line documents, and TEXT is a UTF-8 file of more
such lines. Needs numpy, safetensors and tokenizers 1.x. Exits with 1 on any disagreement.
"""

import json
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Pairs = Counter[tuple[int, int]]


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def count_pairs(run: Path, lines: list[str]) -> Pairs:
    with safe_open(run / "counts.safetensors", "numpy") as counts:
        boundary = json.loads(counts.metadata()["bigram"])["body"]["vocabulary"]["boundary"]
    tokenizer = Tokenizer.from_file(str(run / "tokenizer.json")).compile()
    pairs: Pairs = Counter()
    for line in lines:
        ids = tokenizer.encode(line, add_special_tokens=False, encode_special_tokens=True).ids
        pairs.update(pairwise([boundary, *ids, boundary]))
    return pairs


def loss_of_run(run: Path, pairs: Pairs) -> float:
    weights, counts = load_file(run / "best.safetensors"), load_file(run / "counts.safetensors")
    total, current = 0.0, None
    for (before, after), count in sorted(pairs.items()):
        if before != current:
            if "table" in weights:
                logits = weights["table"][before].astype(np.float64)
            else:
                logits = weights["bias"].astype(np.float64)
                seen = counts["train.inputs"] == before
                logits[counts["train.targets"][seen]] += weights["pair_weights"][seen]
            log_probs, current = logits - np.logaddexp.reduce(logits), before
        total -= count * log_probs[after]
    return total / pairs.total()


def loss_of_dense_export(export: Path, pairs: Pairs) -> float:
    log_probs = load_file(export)["log_probs"]
    return -sum(count * float(log_probs[pair]) for pair, count in pairs.items()) / pairs.total()


def loss_of_arpa_export(export: Path, query: Path, lines: list[str]) -> float:
    summary = output_of(query, "-v", "summary", export, given="\n".join(lines) + "\n")
    return math.log(float(re.findall(r"Perplexity including OOVs:\s*(\S+)", summary)[0]))


def main(bigram: Path, run: Path, text: Path, query: Path) -> int:
    lines = [line.rstrip() for line in text.read_text(encoding="utf-8").split("\n") if line.strip()]
    pairs = count_pairs(run, lines)
    ours = json.loads(output_of(bigram, "eval", run, text, "--json"))["perplexity"]
    with tempfile.TemporaryDirectory() as folder:
        dense, arpa = Path(folder, "model.safetensors"), Path(folder, "model.arpa")
        output_of(bigram, "export", run, "--format", "safetensors", "--out", dense)
        output_of(bigram, "export", run, "--format", "arpa", "--out", arpa)
        losses = {
            "Python, from the run": loss_of_run(run, pairs),
            "Python, from the dense export": loss_of_dense_export(dense, pairs),
            "KenLM, from the ARPA export": loss_of_arpa_export(arpa, query, lines),
        }
    print(f"perplexity {ours:.5f}: bigram")
    for name, loss in losses.items():
        print(f"perplexity {math.exp(loss):.5f}: {name}")
    return 0 if all(abs(math.exp(loss) - ours) <= 0.01 for loss in losses.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
