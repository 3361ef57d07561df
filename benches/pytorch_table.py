"""A full-batch step of the table model in PyTorch, on a run's own counts.

usage: pytorch_table.py RUN V
Prints JSON: the median seconds a step.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
from safetensors.numpy import load_file

STEPS = 200


def main(run: Path, vocab_size: int) -> None:
    stored = load_file(run / "counts.safetensors")
    inputs, targets, counts = (
        torch.from_numpy(stored[f"train.{name}"].astype("int64"))
        for name in ("inputs", "targets", "counts")
    )
    shares = torch.zeros(vocab_size, vocab_size)
    shares[inputs, targets] = counts / counts.sum()

    table = torch.zeros(vocab_size, vocab_size, requires_grad=True)
    optimizer = torch.optim.Adam([table], lr=0.3, betas=(0.7, 0.85), fused=True)
    seconds = []
    for _ in range(STEPS):
        began = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(table, shares, reduction="sum")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - began)
    print(json.dumps({"step_seconds": statistics.median(seconds)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
