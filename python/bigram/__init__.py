"""Train a bigram language model by gradient descent, and learn exactly how good it is.

model = bigram.train("book.txt", settings={"tokenizer.kind": "bpe"})
model.evaluate("test")["perplexity"]
"""

import os
import tempfile
from collections.abc import Iterable
from typing import Any, Literal

from . import _native
from ._arguments import Ids, Path, Settings, Texts, corpus_of_files, to_corpus, to_overrides
from ._model import Model
from ._reporter import Reporter

__all__ = ["Model", "load", "train"]
__version__ = _native.VERSION


def _keep_candle_to_one_thread() -> None:
    """A forked child would wait for ever on candle's threads. Our kernels have their own."""
    name = "CANDLE_NUM_THREADS"
    before = os.environ.get(name)
    os.environ[name] = "1"
    _native.start_candle()
    if before is None:
        del os.environ[name]
    else:
        os.environ[name] = before


_keep_candle_to_one_thread()


def train(
    files: Path | Model | Iterable[Path | Model] | None = None,
    *,
    texts: Texts | None = None,
    ids: Ids | None = None,
    validation: Texts | Ids | None = None,
    test: Texts | Ids | None = None,
    settings: Settings | None = None,
    config: Path | None = None,
    out: Path | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Model:
    """Trains a model, and gives the checkpoint with the lowest validation loss.

    Without a validation split, that is the last checkpoint.

    Args:
        files: A file or folder, or several, in any format that the command reads. A model, or a
            run's folder, stands for its tokenizer and its counts, and the rest is added to those.
        texts: Documents; or one string, which is read as a plain file is. They join any files.
        ids: In place of texts, token IDs: one sequence, or rows of any lengths as documents.
        validation: A ready-made validation split, as `texts` are given or, beside `ids`, as IDs.
        test: A ready-made test split, in the same form.
        settings: Values by dotted key, such as `{"tokenizer.kind": "bpe"}`. `tokenizer.source` may
            be a `Model`, or a tokenizer of Hugging Face's `tokenizers` or `transformers`.
        config: A config file, or a preset such as "small.toml". `settings` override it.
        out: A folder to save the run in. Without one, nothing is written.
        resume: Go on with the run in `out`, from its stored counts.
        progress: Whether this call and the model's long calls draw a line on standard error.
    """
    if resume and out is None:
        raise ValueError("resume=True goes on with the run in out: give out")
    with tempfile.TemporaryDirectory() as scratch, Reporter(progress) as reporter:
        corpus = to_corpus(None, texts, ids)
        if files is not None:
            sources = [files] if isinstance(files, str | os.PathLike | Model) else files
            parts = [_as_corpus(source) for source in sources]
            corpus = _native.Corpus.joined(parts if corpus is None else [*parts, corpus])
        held_out = _held_out({"validation": validation, "test": test}, are_ids=ids is not None)
        settings = dict(settings or {})
        settings["tokenizer.source"] = _as_source(settings.get("tokenizer.source"), scratch)
        overrides = to_overrides(settings)
        native = _native.train(reporter, corpus, held_out, config, overrides, out, resume)
    return Model(native, None if out is None else os.fspath(out), progress)


def _as_corpus(source: Path | Model) -> _native.Corpus:
    if isinstance(source, Model):
        return _native.Corpus.model(source._native)
    return corpus_of_files([source])


def _held_out(splits: dict[str, Any], *, are_ids: bool) -> _native.Corpus:
    corpus = corpus_of_files([])
    for split, given in splits.items():
        if isinstance(given, str | os.PathLike) and os.path.exists(given):
            raise TypeError(f"{split} takes text itself: name files in data.{split}_files")
        text = to_corpus(None, None, given) if are_ids else to_corpus(None, given, None)
        corpus = corpus if text is None else corpus.with_text(split, text)
    return corpus


def _as_source(source: object, scratch: str) -> object:
    """`tokenizer.source` as a name or a path. An object becomes a file for a moment."""
    if source is None or isinstance(source, str | os.PathLike):
        return source
    path = os.path.join(scratch, "tokenizer")
    if isinstance(source, Model):
        source.save(path)
        return path
    # A tokenizer of `transformers` wraps one of `tokenizers`.
    tokenizer = getattr(source, "backend_tokenizer", source)
    if not hasattr(tokenizer, "to_str"):
        raise TypeError(
            f"tokenizer.source is a {type(source).__name__}: give a name, a path, a Model, or a "
            "Hugging Face tokenizer that has a tokenizer.json"
        )
    with open(path + ".json", "w", encoding="utf-8") as file:
        file.write(tokenizer.to_str())
    return path + ".json"


def load(
    path: Path, checkpoint: Literal["best", "last"] = "best", *, progress: bool = True
) -> Model:
    """Opens a checkpoint of the run in the folder `path`, which the command may have trained."""
    if checkpoint not in ("best", "last"):
        raise ValueError(f'checkpoint is "best" or "last", not {checkpoint!r}')
    with Reporter(progress) as reporter:
        return Model(_native.load(reporter, path, checkpoint == "last"), os.fspath(path), progress)
