import json
import subprocess
import sys
from pathlib import Path

import bigram
import pytest

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def prose():
    return DATA / "prose.txt"


@pytest.fixture(scope="session")
def places():
    return (DATA / "places.txt").read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="session")
def command():
    """Runs the command that the wheel installed. With --json, parses what it prints."""

    def run(*words):
        program = Path(sys.executable).with_name("bigram")
        output = subprocess.check_output([program, *map(str, words)], encoding="utf-8")
        return json.loads(output) if "--json" in words else output

    return run


@pytest.fixture(scope="session")
def run(command, prose, tmp_path_factory):
    """The folder of a subword run that the command trained."""
    folder = tmp_path_factory.mktemp("runs") / "prose"
    command("train", prose, "--set=tokenizer.kind=bpe", "--out", folder)
    return folder


@pytest.fixture(scope="session")
def model(run):
    return bigram.load(run)
