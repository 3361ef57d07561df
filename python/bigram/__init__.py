"""Train a bigram language model by gradient descent, and learn exactly how good it is.

model = bigram.train("book.txt", settings={"tokenizer.kind": "bpe"})
model.evaluate("test")["perplexity"]
"""

import os
import tempfile
from collections.abc import Iterable
from typing import Literal

from numpy.typing import ArrayLike

from . import _native
from ._arguments import Path, Settings, Texts, to_corpus, to_overrides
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
    ids: ArrayLike | None = None,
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
        texts: In place of files, documents; or one string, which is read as a plain file is.
        ids: In place of files, running token IDs of the tokenizer in `tokenizer.source`.
        settings: Values by dotted key, such as `{"tokenizer.kind": "bpe"}`.
        config: A config file, or a preset such as "small.toml". `settings` override it.
        out: A folder to save the run in. Without one, nothing is written.
        resume: Go on with the run in `out`, from its stored counts.
        progress: Whether this call and the model's long calls draw a line on standard error.
    """
    if resume and (out is None or texts is not None or ids is not None):
        raise ValueError(
            "resume=True goes on from the counts in out: give out, and no texts or ids"
        )
    with tempfile.TemporaryDirectory() as scratch, Reporter(progress) as reporter:
        paths = None
        if files is not None:
            sources = [files] if isinstance(files, str | os.PathLike | Model) else files
            paths = [_as_path(source, scratch, index) for index, source in enumerate(sources)]
        corpus = to_corpus(paths, texts, ids)
        native = _native.train(reporter, corpus, config, to_overrides(settings), out, resume)
    return Model(native, None if out is None else os.fspath(out), progress)


def _as_path(source: Path | Model, scratch: str, index: int) -> Path:
    """The library adds up runs in folders, so a model becomes one for a moment."""
    if not isinstance(source, Model):
        return source
    folder = os.path.join(scratch, f"model-{index}")
    source.save(folder)
    return folder


def load(
    path: Path, checkpoint: Literal["best", "last"] = "best", *, progress: bool = True
) -> Model:
    """Opens a checkpoint of the run in the folder `path`, which the command may have trained."""
    if checkpoint not in ("best", "last"):
        raise ValueError(f'checkpoint is "best" or "last", not {checkpoint!r}')
    with Reporter(progress) as reporter:
        return Model(_native.load(reporter, path, checkpoint == "last"), os.fspath(path), progress)
