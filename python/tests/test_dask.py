"""examples/dask_shards.py, on a cluster of two worker processes on this machine."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import bigram
import pytest

distributed = pytest.importorskip("distributed")
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def shards(prose):
    texts = prose.read_text(encoding="utf-8").replace("\n", " ").split(". ")
    paths = [Path(f"{index}.jsonl").resolve() for index in range(7)]
    for index, path in enumerate(paths):
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts[index::7]))
    return paths


def assert_is_the_run_in_one_process(shards):
    tokenizer = {"tokenizer.kind": "pretrained", "tokenizer.source": "sum"}
    whole = bigram.train(shards, settings={"data.split": "grouped"} | tokenizer)
    added = bigram.load("sum")
    assert added.history == whole.history and len(added.history) > 5
    assert added.evaluate()["bits_per_byte"] == whole.evaluate()["bits_per_byte"]


def test_the_example_equals_the_run_in_one_process(shards):
    subprocess.run([sys.executable, EXAMPLES / "dask_shards.py", "sum", *shards], check=True)
    assert_is_the_run_in_one_process(shards)


class KillsItsWorkerOnce(distributed.WorkerPlugin):
    """Kills the first of this test's workers that has counted one shard and starts on another."""

    def __init__(self, mark):
        self.mark = mark
        self.counts = 0

    def transition(self, key, start, finish, **_):
        self.counts += key.startswith("count") and finish == "executing"
        if self.counts == 2 and not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_that_is_killed_midway_changes_nothing(shards, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import dask_shards

    mark = Path("killed").resolve()
    with dask_shards.local_cluster() as cluster, distributed.Client(cluster) as client:
        client.register_plugin(KillsItsWorkerOnce(mark))
        dask_shards.train(client, shards, None, Path("sum"))
    assert mark.exists()
    assert_is_the_run_in_one_process(shards)
