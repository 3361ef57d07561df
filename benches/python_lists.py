"""Times `score` of a list of 100,000 texts beside the command's `score --lines` on the same lines.

usage: python_lists.py TEXT BIGRAM

BIGRAM is the compiled command. Both sides open the run, and then score.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bigram

TEXTS = 100_000
ROUNDS = 7


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main(text: Path, folder: Path) -> None:
    run = folder / "run"
    bigram.train(text, settings={"tokenizer.kind": "bpe", "data.document": "line"}, out=run)
    texts = [line for line in text.read_text(encoding="utf-8").split("\n") if line.strip()][:TEXTS]
    lines = folder / "lines.txt"
    lines.write_text("\n".join(texts), encoding="utf-8")

    def in_python() -> object:
        return bigram.load(run).score(texts)

    def by_command() -> object:
        return subprocess.run(
            [sys.argv[2], "score", run, "--lines", lines], capture_output=True, check=True
        )

    rounds = [(seconds(in_python), seconds(by_command)) for _ in range(ROUNDS)]
    ours, commands = map(statistics.median, zip(*rounds, strict=True))
    print(f"a list: {ours:.3f} s; score --lines: {commands:.3f} s; {ours / commands:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
