"""Bad input raises the fitting exception, with its cause."""

import pickle
import shutil

import bigram
import numpy as np
import pytest


@pytest.mark.parametrize("method", ["decode", "log_probs", "token_log_probs"])
@pytest.mark.parametrize(
    ("ids", "error", "cause"),
    [
        ([0, 10**6], ValueError, "ID 1000000 is outside"),
        ([0, -1], ValueError, "ID -1 is outside"),
        ([2**32 + 1], ValueError, "ID 4294967297 is outside"),
        ([[[1, 2]]], ValueError, r"shape \(1, 1, 2\)"),
        (3, ValueError, "one dimension"),
        ([1.0], TypeError, "not float64"),
        ([True], TypeError, "not bool"),
        ("text", TypeError, "integers"),
        (None, TypeError, "integers"),
    ],
)
def test_wrong_ids(model, method, ids, error, cause):
    with pytest.raises(error, match=cause):
        getattr(model, method)(ids)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({}, ValueError, "data.files is empty"),
        ({"files": "absent.txt"}, FileNotFoundError, "absent.txt"),
        ({"ids": [1], "texts": ["a"]}, TypeError, "only one"),
        ({"texts": ["a"], "validation": "."}, TypeError, "data.validation_files"),
        ({"texts": ["a"], "settings": {"tokenizer.source": 3}}, TypeError, "tokenizer.source is"),
        ({"texts": ["a", 1.5]}, TypeError, r"texts\[1\] is float"),
        ({"texts": {"text": ["a", "b"]}}, TypeError, "give the column"),
        ({"texts": ["one document"]}, ValueError, "1 document"),
        ({"ids": [1, 2, 3]}, ValueError, "tokenizer.source"),
        ({"texts": ["a"], "resume": True}, ValueError, "give out"),
        ({"settings": {"train.step": 3}}, ValueError, "train.steps"),
        ({"settings": {"train.steps": "3"}}, ValueError, "whole number"),
        (
            {"config": "small.toml", "settings": {"train.learning_rate": 1e9}},
            RuntimeError,
            "diverg",
        ),
    ],
)
def test_wrong_training(arguments, error, cause):
    with pytest.raises(error, match=cause):
        bigram.train(**arguments)


def test_wrong_requests(model):
    for call, error, cause in [
        (lambda: model.evaluate("dev"), ValueError, "validation"),
        (lambda: model.evaluate("test", texts=["a"]), TypeError, "a split alone"),
        (lambda: model.score(b"bytes"), TypeError, "bytes"),
        (lambda: model.score(""), ValueError, "nothing to score"),
        (lambda: model.score("~" * 2_000_002), ValueError, "tokens=False"),
        (lambda: model.sample(temperature=-1), ValueError, "temperature"),
        (lambda: model.log_probs(np.zeros(10**6, int)), ValueError, "4.3 GB"),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_runs_are_never_replaced_and_damage_is_named(run, model, prose):
    shutil.copytree(run, "copy")
    with pytest.raises(FileExistsError, match="resume=True"):
        bigram.train(prose, out="copy")
    with pytest.raises(FileNotFoundError, match="not a run"):
        bigram.load(".")
    shutil.copy("copy/last.safetensors", "copy/counts.safetensors")
    with pytest.raises(ValueError, match="counts.safetensors"):
        bigram.load("copy")
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model).replace(b"train.inputs", b"train.inputz"))


def test_the_commands_warnings_are_pythons(prose):
    with pytest.warns(UserWarning, match="are unknown") as caught:
        bigram.train(prose, settings={"tokenizer.kind": "word"})
    assert caught[0].filename == __file__
