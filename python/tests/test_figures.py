"""Every figure is the command's."""

import json
import pickle
import re
from pathlib import Path

import bigram
import numpy as np
import pytest

TEXT = "The quiet harbour,\r\nand a cafe\u0301."


def test_a_run_of_the_command_gives_its_figures(command, run, model):
    for split in ["train", "validation", "test"]:
        assert model.evaluate(split) == command("eval", run, "--split", split, "--json")
    assert model.evaluate() == model.evaluate("test")
    assert model.score(TEXT) == command("score", run, TEXT, "--json")
    assert model.score(TEXT, tokens=False).keys() == model.score(TEXT).keys() - {"tokens"}
    assert model.history == [*map(json.loads, (run / "metrics.jsonl").read_text().splitlines())]
    last = command("eval", run, "--checkpoint=last", "--json")
    assert bigram.load(run, "last").evaluate() == last


@pytest.mark.parametrize("options", [{}, {"temperature": 0.7, "top_k": 9, "top_p": 0.9}])
def test_samples_are_the_commands(command, run, model, options):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    theirs = command("sample", run, "--prompt=The", "--seed=1", *flags)
    # The command escapes what could steer a terminal.
    theirs = re.sub(r"\\u\{(\w+)\}", lambda escape: chr(int(escape[1], 16)), theirs)
    assert model.sample(prompt="The", seed=1, **options) + "\n" == theirs.replace("\\r", "\r")


def test_other_text_is_evaluated_as_by_the_command(command, run, model, places):
    Path("places.jsonl").write_text("".join(json.dumps({"name": name}) + "\n" for name in places))
    theirs = command("eval", run, "places.jsonl", "--set=data.field=name", "--json")
    assert model.evaluate(files="places.jsonl", settings={"data.field": "name"}) == theirs
    assert model.evaluate(texts=places) == theirs


def test_training_in_memory_writes_nothing_and_gives_the_commands_model(prose, model):
    for corpus in [{"files": prose}, {"files": [str(prose)]}, {"texts": prose.read_text("utf-8")}]:
        trained = bigram.train(**corpus, settings={"tokenizer.kind": "bpe"})
        assert trained.history == model.history
        assert trained.evaluate() == {**model.evaluate(), "run": None}
    assert not list(Path().iterdir())


def test_a_run_of_texts_opens_in_the_command_and_is_extended_here(command, places):
    texts = (name for name in [*places, None])
    ours = bigram.train(texts=texts, settings={"train.steps": np.int64(20)}, out="ours")
    assert ours.evaluate() == command("eval", "ours", "--json")
    command("train", "--config=places.toml", "--set=train.steps=20", "--out=theirs")
    assert bigram.load("theirs").history == ours.history
    assert bigram.train(config="places.toml", settings={"train.steps": 20}).history == ours.history

    command("train", "--resume", "theirs", "--set=train.steps=30")
    longer = bigram.train(out="ours", resume=True, settings={"train.steps": 30})
    assert longer.history == bigram.load("theirs").history
    assert longer.history[-1]["step"] == longer.settings["train.steps"] == 30


def test_ids_train_as_a_file_of_them_does(command, run, model, prose):
    ids = model.encode(prose.read_text("utf-8"))
    np.save("ids.npy", ids)
    source = run / "tokenizer.json"
    flags = ["--set=tokenizer.kind=pretrained", f"--set=tokenizer.source={source}"]
    command("train", "ids.npy", *flags, "--out=theirs")
    settings = {"tokenizer.kind": "pretrained", "tokenizer.source": source}
    ours = bigram.train(ids=ids.astype(">u2"), settings=settings, out="ours")
    assert ours.history == bigram.load("theirs").history
    assert ours.evaluate(ids=ids[:500])["loss"] == pytest.approx(
        -ours.token_log_probs(ids[:500]).mean()
    )


def test_arrays_agree_with_the_commands_score_and_dense_export(command, run, model):
    ids, score = model.encode(TEXT), command("score", run, TEXT, "--json")
    assert [*ids] == [token["id"] for token in [score["given"], *score["tokens"]]]
    assert model.decode(ids) == "The quiet harbour,\nand a caf\u00e9."
    assert [*-model.token_log_probs(ids)] == [token["loss"] for token in score["tokens"]]

    command("export", run, "--format=safetensors", "--out=dense")
    size = model.vocab_size
    dense = np.frombuffer(Path("dense").read_bytes()[-4 * size * size :], "<f4")
    rows = model.log_probs(ids[::-1])
    assert rows.dtype == np.float32
    np.testing.assert_array_equal(rows, dense.reshape(size, size)[ids[::-1]])
    assert model.log_probs([]).shape == (0, size)
    assert model.token_log_probs([]).shape == model.token_log_probs([1]).shape == (0,)


def test_long_arrays_lose_no_pair_between_their_pieces(model):
    ids = np.arange(2**22 + 5) % 1000
    expected = np.resize(model.token_log_probs(ids[:1001]), len(ids) - 1)
    np.testing.assert_array_equal(model.token_log_probs(ids), expected)


def test_counts_give_the_loss(model):
    inputs, targets, counts = model.counts("validation")
    losses = -model.log_probs(inputs)[np.arange(len(inputs)), targets]
    figures = model.evaluate("validation")
    assert counts.sum() == figures["pairs"]
    assert np.average(losses, weights=counts) == pytest.approx(figures["loss"])


def test_a_document_stands_between_boundaries(places):
    model = bigram.train(texts=places)
    ids = [model.boundary, *model.encode("Valdorra"), model.boundary]
    expected = model.score("Valdorra")["log_probability"]
    assert model.token_log_probs(ids).sum() == pytest.approx(expected)


@pytest.mark.parametrize(
    "fixture", ["format-1/table", "format-1/low-rank", "format-2/classes", "format-3/words"]
)
def test_saved_runs_open_and_pickle(command, fixture):
    run = Path(__file__).parents[2] / "tests/fixtures" / fixture
    copy = pickle.loads(pickle.dumps(bigram.load(run)))
    assert copy.evaluate() == command("eval", run, "--json")
    assert copy.score("Zürich") == command("score", run, "Zürich", "--json")


def test_a_notebook_shows_the_loss_curve(model):
    page = model._repr_html_()
    assert f"V = {model.vocab_size:,}" in page and "&lt;bigram.Model" in page
    assert "<svg" in page and "Kneser-Ney" in page


def test_kneser_ney_is_a_model_and_all_the_text_can_be_trained_on(tmp_path: Path) -> None:
    counted = bigram.train(config="places.toml", settings={"model.kind": "kneser-ney"})
    scores = counted.evaluate("test")
    assert scores["loss"] == pytest.approx(scores["baselines"]["kneser_ney"], abs=1e-5)

    for kind in ("sparse", "kneser-ney"):
        settings = {"model.kind": kind, "data.validation": 0, "data.test": 0}
        model = bigram.train(config="places.toml", settings=settings)
        assert model.history[-1]["step"] == model.step
        assert all(row["validation_loss"] is None for row in model.history)
        assert "NaN" not in model._repr_html_()
        with pytest.raises(ValueError, match="holds out no text"):
            model.evaluate("validation")
        model.save(tmp_path / kind)
        loaded = bigram.load(tmp_path / kind)
        assert (loaded.history, loaded.score("Oslo")) == (model.history, model.score("Oslo"))


@pytest.mark.filterwarnings("ignore")
def test_the_summary_is_the_commands_and_its_advice_works(command):
    printed = command("train", "--config", "overfit.toml", "--out", "run", "--json")
    model = bigram.train(config="overfit.toml")
    for summary in [model.summary(), bigram.load("run").summary()]:
        assert summary | {"run": "run", "step": printed["step"]} == printed
    assert "Verdict: overfitted" in model._repr_html_() and "unknown" in model._repr_html_()
    mended = bigram.train(config="overfit.toml", settings=printed["advice"])
    assert mended.summary()["verdict"] == "sound"
