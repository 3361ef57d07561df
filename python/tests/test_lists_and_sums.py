import io
import multiprocessing
import sys
from pathlib import Path

import bigram
import numpy as np
import pytest

LINES = {"data.split": "grouped", "tokenizer.kind": "byte"}


def test_models_add_up_and_are_saved(command, places):
    halves = [
        bigram.train(texts=places[at::2], settings=LINES | {"train.steps": 0}) for at in (0, 1)
    ]
    whole = bigram.train(texts=places, settings=LINES)
    added = bigram.train(halves)
    assert added.history == whole.history
    with pytest.raises(ValueError, match="twice"):
        bigram.train([added, halves[0]])

    added.save("saved")
    assert command("eval", "saved", "--json")["loss"] == whole.evaluate()["loss"]
    assert bigram.load("saved").history == whole.history
    with pytest.raises(FileExistsError):
        added.save("saved")


def test_a_list_is_scored_and_encoded_as_its_texts_are(model, places):
    texts = [*places[:150], "two\r\nlines\n"]
    for text, score, ids in zip(texts, model.score(texts), model.encode(texts), strict=True):
        assert {**score, "given": None} == {**model.score(text, tokens=False), "given": None}
        assert ids.tolist() == model.encode(text).tolist()
    assert model.score(["", None]) == [None, None] and model.encode([]) == []


def test_a_batch_of_ids_is_its_rows(model):
    batch = model.encode("It was the best of the harbour, and the rain had stopped.")[:12].reshape(
        3, 4
    )
    assert np.array_equal(model.log_probs(batch), [model.log_probs(row) for row in batch])
    assert np.array_equal(
        model.token_log_probs(batch), [model.token_log_probs(row) for row in batch]
    )


def test_inspect_is_the_commands(command, run, model):
    assert model.inspect("of the", top=3) == command("inspect", run, "of the", "--top=3", "--json")


def test_missing_values_and_half_surrogates_are_read_as_in_records(places):
    pandas = pytest.importorskip("pandas")
    with pytest.warns(UserWarning) as said:
        odd = bigram.train(
            texts=pandas.Series([*places, np.nan, pandas.NA, None, "a\ud83d"], dtype=object)
        )
    assert "3 null or empty" in str(said[-1].message) and "surrogate" in str(said[0].message)
    assert odd.history == bigram.train(texts=[*places, "a\ufffd"]).history


def test_texts_that_are_passed_as_files_are_not_quoted_whole():
    with pytest.raises(FileNotFoundError, match="texts=") as raised:
        bigram.train(["It was a long day. " * 500, "And a short night."])
    assert len(str(raised.value)) < 200


def test_evaluation_gives_the_commands_warnings(command, model, prose):
    with pytest.warns(UserWarning, match="long lines"):
        model.evaluate(texts=prose.read_text(encoding="utf-8").splitlines()[::2])
    command("train", prose, "--out", "paused", "--stop-after", 3)
    with pytest.warns(UserWarning, match="resume=True"):
        assert bigram.load("paused").evaluate()["finished"] is False


def test_progress_is_drawn_in_any_encoding(monkeypatch, prose):
    monkeypatch.setattr(bigram._reporter, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    bigram.train(prose, settings={"train.steps": 3000})
    assert b"training [" in sys.stderr.buffer.getvalue()


def large_table(prose):
    settings = {"model.kind": "table", "tokenizer.kind": "word", "train.steps": 2}
    return bigram.train(prose, settings=settings).history


@pytest.mark.filterwarnings("ignore")
def test_a_forked_worker_trains_a_table(prose):
    expected = large_table(prose)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_table, [prose]).get(timeout=60) == expected


@pytest.mark.filterwarnings("ignore")
def test_models_and_runs_add_up_in_their_order_and_the_call_resumes(places, prose):
    thirds = [
        bigram.train(texts=places[at::3], settings=LINES | {"train.steps": 0}, out=f"third-{at}")
        for at in range(3)
    ]
    of_runs = bigram.train(["third-0", "third-1", "third-2"])
    assert bigram.train([thirds[0], "third-1", thirds[2]]).evaluate() == of_runs.evaluate()

    from_file = bigram.train(prose, settings=LINES | {"data.document": "line", "train.steps": 0})
    Path("more.txt").write_text("\n".join(places), encoding="utf-8")
    bigram.train([from_file, "more.txt"], settings={"train.steps": 2}, out="sum")
    longer = {"settings": {"train.steps": 4}, "out": "sum", "resume": True}
    assert bigram.train([from_file, "more.txt"], **longer).history[-1]["step"] == 4
    with pytest.raises(ValueError, match="model 1 is not what the run began with"):
        bigram.train(thirds[0], **longer)
