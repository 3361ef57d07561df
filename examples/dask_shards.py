"""Counts each shard of a corpus in a Dask task, adds the counts as a tree, and trains on the sum.

usage: dask_shards.py OUT SHARD... [--address SCHEDULER] [--tokenizer SOURCE]

Shards are files of records, such as JSONL or Parquet, that every worker can read. With no address
it starts a cluster on this machine. Needs `pip install distributed`.
"""

import argparse
import tempfile
from pathlib import Path

import bigram
from distributed import Client, LocalCluster

# This split goes by each document's own text, so the sum is exactly the run on all the shards.
COUNT_ONLY = {"data.split": "grouped", "train.steps": 0}
RUNS_IN_A_SUM = 4


def count(shard: Path, first: bigram.Model) -> bigram.Model:
    """Counts `shard` with the tokenizer of `first`, which Dask has sent to this worker."""
    with tempfile.TemporaryDirectory() as folder:
        first.save(folder)
        tokenizer = {"tokenizer.kind": "pretrained", "tokenizer.source": folder}
        return bigram.train(shard, settings=COUNT_ONLY | tokenizer, progress=False)


def add(*counted: bigram.Model) -> bigram.Model:
    return bigram.train(counted, settings=COUNT_ONLY, progress=False)


def train(client: Client, shards: list[Path], source: str | None, out: Path) -> bigram.Model:
    # The tokenizer is named, or else fitted on the first shard.
    tokenizer = {"tokenizer.kind": "pretrained" if source else "bpe", "tokenizer.source": source}
    first = bigram.train(shards[0], settings=COUNT_ONLY | tokenizer)
    # Unlike scattered data, the result of a task can be made again if its worker dies.
    shared = client.submit(lambda: first)
    runs = [shared] + [client.submit(count, shard.resolve(), shared) for shard in shards[1:]]
    while len(runs) > 1:
        starts = range(0, len(runs), RUNS_IN_A_SUM)
        runs = [client.submit(add, *runs[start : start + RUNS_IN_A_SUM]) for start in starts]
    return bigram.train(runs[0].result(), out=out)


def local_cluster() -> LocalCluster:
    """Each count uses all of a machine's cores, so two workers keep it busy."""
    return LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(description="Count shards on a Dask cluster, and train.")
    parser.add_argument("out", type=Path, help="the folder for the run")
    parser.add_argument("shards", type=Path, nargs="+")
    parser.add_argument("--address", help="of a Dask scheduler")
    parser.add_argument("--tokenizer", help="a tokenizer.json, a run or a Hub name")
    arguments = parser.parse_args()
    with Client(arguments.address or local_cluster()) as client:
        model = train(client, arguments.shards, arguments.tokenizer, arguments.out)
    print(model, f"test perplexity {model.evaluate('test')['perplexity']:.2f}")


if __name__ == "__main__":
    main()
