"""Times `token_log_probs` beside a loop over the kenlm module's `full_scores`.

usage: python_scoring.py TEXT

TEXT is a UTF-8 file of a million GPT-2 tokens or more. Needs the packages bigram and kenlm.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bigram
import kenlm
import numpy as np

TOKENS = 1_000_000
ROUNDS = 9


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main(text: Path, folder: Path) -> None:
    run, arpa = folder / "run", folder / "model.arpa"
    settings = {"tokenizer.kind": "pretrained", "tokenizer.source": "openai-community/gpt2"}
    model = bigram.train(text, settings=settings, out=run)
    export = ["export", str(run), "--format=arpa", f"--out={arpa}"]
    subprocess.run([sys.executable, "-m", "bigram", *export], check=True)

    ids = model.encode(text.read_text(encoding="utf-8"))[-TOKENS:]
    vocabulary = json.loads((run / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    spellings = {token_id: spelling for spelling, token_id in vocabulary.items()}
    sentence, peer = " ".join(spellings[token_id] for token_id in ids), kenlm.Model(str(arpa))

    def theirs() -> list[float]:
        return [score for score, _, _ in peer.full_scores(sentence, bos=False, eos=False)]

    first = seconds(lambda: model.token_log_probs(ids))
    rounds = [(seconds(lambda: model.token_log_probs(ids)), seconds(theirs)) for _ in range(ROUNDS)]
    our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
    print(f"bigram: {our_time:.4f} s, loss {-model.token_log_probs(ids).mean():.4f}")
    print(f"kenlm:  {their_time:.4f} s, loss {-math.log(10) * np.mean(theirs()[1:]):.4f}")
    print(f"on {len(ids):,} tokens, bigram is {their_time / our_time:.1f} times faster")
    print(f"its first call, which normalizes the rows: {their_time / first:.1f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
