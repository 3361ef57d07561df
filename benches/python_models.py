"""Times `log_probs` beside NumPy's `log`, and adding up loaded models beside adding up their runs.

usage: python_models.py TEXT

TEXT is a UTF-8 file of 100,000 lines or more.
"""

import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import bigram
import numpy as np

GPT2 = {"tokenizer.source": "openai-community/gpt2"}
ROWS = 512
SHARDS = 100
LINES_IN_A_SHARD = 1000
ROUNDS = 7


def in_turns(*contenders: Callable[[], object]) -> list[float]:
    """Each contender's median seconds."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    rounds = [[seconds(work) for work in contenders] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def rows(text: Path, lines: list[str]) -> None:
    model = bigram.train(text, settings=GPT2, progress=False)
    ids = np.unique(model.encode("\n".join(lines[:2000])))[:ROWS]
    probabilities = np.exp(model.log_probs(ids))
    ours, theirs = in_turns(lambda: model.log_probs(ids), lambda: np.log(probabilities))
    print(f"{len(ids)} rows: {ours:.3f} s; NumPy's log: {theirs:.3f} s; {ours / theirs:.2f}")


def sums(lines: list[str], folder: Path) -> None:
    only_counts = {"train.steps": 0}
    paths = [folder / str(shard) for shard in range(SHARDS)]
    for shard, path in enumerate(paths):
        texts = lines[shard * LINES_IN_A_SHARD :][:LINES_IN_A_SHARD]
        bigram.train(texts=texts, settings=GPT2 | only_counts, out=path, progress=False)
    models = [bigram.load(path, progress=False) for path in paths]
    loaded, on_disk = in_turns(
        lambda: bigram.train(models, settings=only_counts, progress=False),
        lambda: bigram.train(paths, settings=only_counts, progress=False),
    )
    print(f"{SHARDS} models: {loaded:.3f} s; their paths: {on_disk:.3f} s; {loaded / on_disk:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    corpus = Path(sys.argv[1])
    corpus_lines = [line for line in corpus.read_text(encoding="utf-8").split("\n") if line.strip()]
    rows(corpus, corpus_lines)
    with tempfile.TemporaryDirectory() as temporary:
        sums(corpus_lines, Path(temporary))
