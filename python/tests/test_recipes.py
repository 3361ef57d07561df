"""Runs the code of docs/recipes.md as it stands there, on text that is made from the built-in."""

import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import bigram
import pytest

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif(shutil.which("bash") is None, reason="the recipes are written for bash"),
]


def follow(title):
    """Runs the code under a heading. Gives what the shell printed, and Python's variables."""
    section = RECIPES.split(f"\n## {title}\n")[1].split("\n## ")[0]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed, variables = "", {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language == "python":
            exec(code, variables)
        else:
            shell = ["bash", "-euo", "pipefail", "-c", code]
            printed += subprocess.check_output(shell, env=os.environ | {"PATH": path}, text=True)
    return printed, variables


def write_lines(path, lines):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


@pytest.fixture
def sentences(prose):
    text = " ".join(prose.read_text(encoding="utf-8").split())
    sentences = [sentence for sentence in text.split(". ") if len(sentence) > 30]
    random.Random(0).shuffle(sentences)
    return sentences


def test_every_recipe_has_a_test():
    source = Path(__file__).read_text(encoding="utf-8")
    titles = re.findall(r"^## (.*)", RECIPES, re.MULTILINE)
    assert titles and all(f'follow("{title}")' in source for title in titles)


def test_penn_treebank_predicts_each_word_and_each_sentences_end(command, sentences):
    training = [f" {sentence} <unk> " for sentence in sentences[40:]]
    for name, lines in {
        "train": training,
        "valid": sentences[:20],
        "test": sentences[20:40],
    }.items():
        write_lines(f"ptb/ptb.{name}.txt", lines)
    printed, _ = follow("Penn Treebank's published protocol")
    pairs = sum(len(sentence.split()) + 1 for sentence in sentences[20:40])
    assert f"test split: {pairs} pairs" in printed and "ready-made" in printed
    assert bigram.load("penn").vocab_size == len(set(" ".join(training).split())) + 1


@pytest.mark.skipif(shutil.which("jq") is None, reason="the recipe uses jq")
def test_the_filter_keeps_prose_and_drops_what_is_too_hard_too_easy_or_repeated(sentences):
    generator = random.Random(0)
    model = bigram.train(texts=sentences[100:], settings={"tokenizer.kind": "bpe"})
    by_ease = sorted(sentences[100:], key=lambda text: model.score(text)["bits_per_byte"])
    long_prose = " ".join(sentences[:100] * 3)
    kinds = {
        "prose": [*sentences[:100], long_prose],
        "gibberish": ["".join(generator.choices("etaoin shrdlu", k=80)) for _ in range(100)],
        "too easy": by_ease[:5],
        "repetition": [" ".join(sentence.split()[:4] * 8) for sentence in sentences[:100]],
    }
    write_lines("good/a.jsonl", (json.dumps({"text": text}) for text in sentences[100:]))
    records = [{"kind": kind, "text": text} for kind, texts in kinds.items() for text in texts]
    write_lines("crawl/a.jsonl", map(json.dumps, records))
    follow("Filtering a crawl")
    kept = [json.loads(line) for line in Path("kept.jsonl").read_text().splitlines()]
    assert len(kept) > 70 and {record["kind"] for record in kept} == {"prose"}
    assert all(record in records for record in kept) and kept[-1]["text"] == long_prose


def test_the_difference_of_two_models_selects_the_domain(sentences, places):
    generator = random.Random(0)
    lists = [" ".join(generator.choices(places, k=8)) for _ in range(900)]
    write_lines("domain.txt", sentences[100:])
    write_lines("pool.txt", generator.sample(lists + sentences[:100], k=1000))
    _, variables = follow("Selecting data by cross-entropy difference")
    assert len(set(variables["selected"]) & set(sentences[:100])) >= 95


def test_the_fewest_bits_name_the_language(sentences):
    # Two more languages: the same letters in another order, and another script.
    languages = {
        "forward": sentences,
        "backward": [sentence[::-1] for sentence in sentences],
        "greek": [
            sentence.translate({97 + at: 945 + at for at in range(25)}) for sentence in sentences
        ],
    }
    for name, lines in languages.items():
        write_lines(f"languages/{name}.txt", lines[30:])
    _, variables = follow("Identifying a language")
    for name, lines in languages.items():
        assert set(map(variables["language_of"], lines[:30])) == {name}


def test_the_decoders_model_has_every_word_and_its_rows_sum_to_one(sentences):
    write_lines("sentences.txt", sentences)
    follow("An ARPA model for a speech decoder")
    rows = [line.split("\t") for line in Path("lm.arpa").read_text(encoding="utf-8").splitlines()]
    log10 = {row[1]: float(row[0]) for row in rows if len(row) > 1}
    backoff = {row[1]: float(row[2]) for row in rows if len(row) > 2}
    words = {*" ".join(sentences).split(), "</s>", "<unk>"}
    assert {entry for entry in log10 if " " not in entry} == words | {"<s>"}
    row = [log10.get(f"the {word}", backoff["the"] + log10[word]) for word in words]
    assert math.fsum(10**value for value in row) == pytest.approx(1, abs=1e-4)


def test_the_transformer_scores_the_same_tokens_with_their_context(command, prose, run):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    # A folder of that name stands in for the Hub, with a tiny model and a small tokenizer.
    torch.manual_seed(0)
    shape = {"n_positions": 64, "n_embd": 16, "n_layer": 1, "n_head": 1, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=bigram.load(run).vocab_size, **shape)
    transformers.GPT2LMHeadModel(config).save_pretrained("openai-community/gpt2")
    shutil.copy(run / "tokenizer.json", "openai-community/gpt2")
    shutil.copy(prose, "book.txt")
    _, variables = follow("Comparing with a transformer")

    expected = command("eval", "book", "--json")
    ours, theirs, ids = (variables[name] for name in ["ours", "theirs", "ids"])
    assert len(ours) == len(theirs) == len(ids) - 1 == expected["pairs"]
    assert sum(ours) / len(ours) == pytest.approx(expected["loss"], abs=1e-9)
    # Token 97 opens a pass, and so has the least context: half a window.
    logits = variables["transformer"](ids[None, 97 - 32 : 97]).logits[0, -1]
    assert theirs[96] == pytest.approx(-logits.log_softmax(0)[ids[97]].item(), abs=1e-4)
