"""Python takes what people hold: models, tokenizer objects, texts and rows of IDs."""

import json
import random
import sys
from pathlib import Path

import bigram
import numpy as np
import pandas as pd
import pytest

QUICK = {"train.steps": 4}


def write_records(name, values):
    Path(name).write_text("".join(json.dumps({"text": value}) + "\n" for value in values))
    return name


def same(model, other):
    return model.history == other.history and model.evaluate()["loss"] == other.evaluate()["loss"]


@pytest.fixture
def rows(model, prose):
    return [ids.tolist() for ids in model.encode(prose.read_text(encoding="utf-8").split(". "))]


def test_a_model_or_a_tokenizer_object_is_a_tokenizer_source(model, run, prose):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(run / "tokenizer.json"))

    class OfTransformers:
        backend_tokenizer = tokenizer

    for source in (model, tokenizer, OfTransformers()):
        trained = bigram.train(prose, settings=QUICK | {"tokenizer.source": source})
        assert trained.settings["tokenizer.kind"] == "pretrained"
        assert all(map(np.array_equal, trained.counts(), model.counts()))


def test_texts_join_a_model_as_a_file_does(places):
    first = bigram.train(texts=places[:900], settings=QUICK | {"tokenizer.kind": "byte"})
    of_file = bigram.train([first, write_records("more.jsonl", places[900:])], settings=QUICK)
    assert same(bigram.train(first, texts=places[900:], settings=QUICK), of_file)
    assert of_file.counts()[2].sum() > 1.5 * first.counts()[2].sum()


def test_held_out_texts_are_ready_made_splits(places):
    splits = {"validation": places[:200], "test": places[200:300]}
    files = {f"data.{name}_files": write_records(f"{name}.jsonl", splits[name]) for name in splits}
    in_memory = bigram.train(texts=places[300:], **splits, settings=QUICK)
    assert same(in_memory, bigram.train(texts=places[300:], settings=QUICK | files))
    assert in_memory.counts()[2].sum() == sum(len(place) + 1 for place in places[300:])
    assert bigram.train(in_memory, test=["ab"], settings=QUICK).evaluate()["pairs"] == 3


def test_rows_of_ids_are_documents(model, rows):
    settings = QUICK | {"tokenizer.source": model}
    of_file = bigram.train(write_records("rows.jsonl", rows), settings=settings)
    for held in (rows, [np.array(row) for row in rows], pd.Series(rows)):
        assert same(bigram.train(ids=held, settings=settings), of_file)
    assert of_file.evaluate(ids=rows[:3])["pairs"] == sum(len(row) + 1 for row in rows[:3])

    trained = bigram.train(ids=rows[50:], validation=rows[:50], settings=settings)
    assert trained.counts("validation")[2].sum() == sum(len(row) + 1 for row in rows[:50])


def test_rows_of_any_lengths_have_the_log_probs_of_each_alone(model, rows):
    rows = [[], *rows[:20], [5], [], *rows[20:30], []]
    together = model.token_log_probs(rows)
    assert len(together) == len(rows)
    assert all(map(np.array_equal, together, map(model.token_log_probs, rows)))


@pytest.mark.filterwarnings("ignore")
def test_the_call_that_began_a_run_resumes_it(model, places, rows, prose):
    first = bigram.train(texts=places[:500], settings=QUICK)
    calls = [
        ({"texts": places[100:], "validation": places[:100]}, {}),
        ({"files": first, "texts": places[500:]}, {}),
        ({"files": prose, "test": "some held-out text"}, {"tokenizer.source": model}),
        ({"ids": rows}, {"tokenizer.source": model}),
    ]
    for index, (corpus, settings) in enumerate(calls):
        out = f"run-{index}"
        bigram.train(**corpus, settings=settings | QUICK, out=out)
        longer = bigram.train(
            **corpus, settings=settings | {"train.steps": 6}, out=out, resume=True
        )
        assert longer.history[-1]["step"] == 6
    with pytest.raises(ValueError, match="not what the run began with"):
        bigram.train(texts=places[101:], out="run-0", resume=True)
    with pytest.raises(ValueError, match="tokenizer.source was"):
        bigram.train(settings={"tokenizer.source": first}, out="run-2", resume=True)


@pytest.mark.filterwarnings("ignore")
def test_a_text_gives_one_result_in_memory_and_in_a_file(model):
    dice = random.Random(0)
    parts = ["the sea", "é", "e\u0301", " ", "\n", "\r\n", "<s>", "</s>", '{"a": 1}', "<html>"]

    def outcome(call):
        try:
            return call()["loss"]
        except ValueError as error:
            return str(error).split(": ", 1)[-1].replace("the text", "FILE")[-60:]

    results = []
    for _ in range(150):
        text = dice.choice(["", "\ufeff"]) + "".join(dice.choices(parts, k=8)) + "the end"
        Path("text.txt").write_bytes(text.encode())
        results.append(outcome(lambda: model.evaluate(files="text.txt")))
        assert outcome(lambda: model.evaluate(texts=text)) == results[-1], text  # noqa: B023
        if isinstance(results[-1], float):
            assert model.score(text)["loss"] == pytest.approx(results[-1], abs=1e-9)
    assert 20 < sum(isinstance(result, float) for result in results) < 130


def test_a_model_says_about_how_large_it_is(model, run):
    on_disk = sum((run / f"{name}.safetensors").stat().st_size for name in ("best", "counts"))
    assert on_disk / 2 < sys.getsizeof(model) < 2 * on_disk
