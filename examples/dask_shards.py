"""Counts each shard of a corpus in a Dask task, adds the counts as a tree, and trains on the sum.

usage: dask_shards.py OUT SHARD... [--address SCHEDULER] [--tokenizer SOURCE]

Shards are files of records, such as JSONL or Parquet, that every worker can read. With no address
it starts a cluster on this machine. Needs `pip install distributed`, and bigram on the workers.
"""

import argparse
import pickle
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from distributed import Client, LocalCluster

# The scheduler unpickles the tasks, and need not have bigram. So each function imports it.
if TYPE_CHECKING:
    from bigram import Model

# This split goes by each document's own text, so the sum is exactly the run on all the shards.
COUNT_ONLY = {"data.split": "grouped", "train.steps": 0}
RUNS_IN_A_SUM = 4


def count(shard: Path, pickled_tokenizer: bytes) -> "Model":
    import bigram

    settings = COUNT_ONLY | {"tokenizer.source": pickle.loads(pickled_tokenizer)}
    return bigram.train(shard, settings=settings, progress=False)


def add(*counted: "Model") -> "Model":
    import bigram

    return bigram.train(counted, settings=COUNT_ONLY, progress=False)


def tokenizer_for(shards: list[Path], source: "str | Model | None") -> "Model":
    """A model with no counts, and the tokenizer of `source` or of the first shard with text."""
    import bigram

    if source is None:
        settings = COUNT_ONLY | {"tokenizer.kind": "bpe"}
        fitted = (bigram.train(shard, settings=settings) for shard in shards)
        source = next((model for model in fitted if model.counts()[2].any()), None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the text has nothing to read")
        return bigram.train(texts=[], settings=COUNT_ONLY | {"tokenizer.source": source})


def train(client: Client, shards: list[Path], source: str | None, out: Path) -> "Model":
    import bigram

    # Unlike scattered data, the result of a task can be made again if its worker dies.
    tokenizer = client.submit(bytes, pickle.dumps(tokenizer_for(shards, source)))
    # A link is not resolved, because its own name says what format the shard has.
    runs = [client.submit(count, shard.absolute(), tokenizer) for shard in shards]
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
    if arguments.out.exists() and (not arguments.out.is_dir() or any(arguments.out.iterdir())):
        parser.error(f"{arguments.out} exists already: choose another folder")
    with Client(arguments.address or local_cluster()) as client:
        model = train(client, arguments.shards, arguments.tokenizer, arguments.out)
    print(model, f"test perplexity {model.evaluate('test')['perplexity']:.2f}")


if __name__ == "__main__":
    main()
