"""The textbook bigram in PyTorch: an embedding table, cross-entropy and fused AdamW.

usage: pytorch_bigram.py CORPUS STEPS BATCH_SIZE
Prints JSON: the validation loss on the last tenth of the text, and the median seconds a step.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy


def main(corpus: Path, steps: int, batch_size: int) -> None:
    text = corpus.read_text(encoding="utf-8")
    alphabet = {character: index for index, character in enumerate(sorted(set(text)))}
    ids = torch.tensor([alphabet[character] for character in text])
    cut = len(ids) * 9 // 10
    training, validation = ids[:cut], ids[cut:]

    torch.manual_seed(0)
    table = torch.nn.Embedding(len(alphabet), len(alphabet))
    optimizer = torch.optim.AdamW(table.parameters(), lr=0.01, fused=True)
    seconds = []
    for _ in range(steps):
        began = time.perf_counter()
        places = torch.randint(len(training) - 1, (batch_size,))
        loss = cross_entropy(table(training[places]), training[places + 1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - began)

    with torch.no_grad():
        validation_loss = cross_entropy(table(validation[:-1]), validation[1:]).item()
    print(json.dumps({"loss": validation_loss, "step_seconds": statistics.median(seconds)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
