"""examples/dask_shards.py, on a cluster of two worker processes on this machine."""

import gzip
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
    # Empty shards, and a link to a file without an extension, as in the Hub's cache.
    paths[1].rename("blob")
    paths[1].symlink_to("blob")
    empty = [Path(f"empty-{index}.jsonl.gz").resolve() for index in range(2)]
    for path in empty:
        path.write_bytes(gzip.compress(b""))
    return empty + paths


def assert_is_the_run_in_one_process(shards):
    with pytest.warns(UserWarning, match="nothing to read"):
        whole = bigram.train(shards, settings={"data.split": "grouped", "tokenizer.source": "sum"})
    added = bigram.load("sum")
    assert added.vocab_size > 500
    assert added.history == whole.history and len(added.history) > 5
    assert added.evaluate()["bits_per_byte"] == whole.evaluate()["bits_per_byte"]


def test_the_example_equals_the_run_in_one_process(shards):
    subprocess.run([sys.executable, EXAMPLES / "dask_shards.py", "sum", *shards], check=True)
    assert_is_the_run_in_one_process(shards)


def test_a_folder_that_is_taken_is_refused_before_any_counting():
    Path("sum").mkdir()
    Path("sum/notes.txt").touch()
    command = [sys.executable, EXAMPLES / "dask_shards.py", "sum", "absent.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "sum exists already" in done.stderr


SCHEDULER_WITHOUT_BIGRAM = """
import asyncio, sys
sys.modules["bigram"] = None
from distributed import Scheduler

async def serve():
    async with Scheduler(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0") as own:
        print(own.address, flush=True)
        await own.finished()

asyncio.run(serve())
"""
WORKER = """
import asyncio, sys
from distributed import Worker

async def work():
    async with Worker(sys.argv[1], host="127.0.0.1", dashboard_address="127.0.0.1:0") as own:
        await own.finished()

asyncio.run(work())
"""


def test_the_scheduler_needs_no_bigram(shards):
    start = [sys.executable, "-c"]
    processes = [subprocess.Popen([*start, SCHEDULER_WITHOUT_BIGRAM], stdout=subprocess.PIPE)]
    try:
        address = processes[0].stdout.readline().decode().strip()
        processes.append(subprocess.Popen([*start, WORKER, address]))
        example = [sys.executable, EXAMPLES / "dask_shards.py", "sum", *shards]
        subprocess.run([*example, "--address", address], check=True, timeout=300)
    finally:
        for process in processes:
            process.kill()
            process.communicate()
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
