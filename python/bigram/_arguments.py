"""Python's values, as the library takes them."""

import json
import os
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Corpus

Path = str | os.PathLike[str]
Files = Path | Iterable[Path]
Settings = Mapping[str, object]


def to_ids(ids: ArrayLike) -> NDArray[np.uint32]:
    """A copy, which no other thread can change while the library reads it."""
    array = np.asarray(ids)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"token IDs are integers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"token IDs have one dimension, and these have the shape {array.shape}")
    for extreme in (int(array.min()), int(array.max())) if array.size else ():
        if not 0 <= extreme < 2**32:
            raise ValueError(f"token ID {extreme} is outside the vocabulary")
    return array.astype(np.uint32, order="C")


def to_corpus(
    files: Files | None, texts: str | Iterable[str | None] | None, ids: ArrayLike | None
) -> Corpus | None:
    if sum(given is not None for given in (files, texts, ids)) > 1:
        raise TypeError("give only one of files, texts and ids")
    if files is not None:
        return Corpus.files([files] if isinstance(files, str | os.PathLike) else list(files))
    if isinstance(texts, str):
        return Corpus.text(texts)
    # These would give their keys, which are strings too.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise TypeError(f"texts is a {type(texts).__name__}: give the column that holds the text")
    if texts is not None:
        return Corpus.documents([to_document(*numbered) for numbered in enumerate(texts)])
    return None if ids is None else Corpus.ids(to_ids(ids))


def to_document(index: int, text: object) -> str:
    if not isinstance(text, str | None):
        raise TypeError(f"texts[{index}] is {type(text).__name__}, not str")
    # None is skipped and counted, as a null record is.
    return text or ""


def to_overrides(settings: Settings | None) -> list[tuple[str, str]]:
    """Each value as TOML, which spells numbers, strings and lists as JSON does."""

    def plain(value: Path | np.generic) -> object:
        return value.item() if isinstance(value, np.generic) else os.fspath(value)

    return [
        (key, json.dumps(value, ensure_ascii=False, default=plain))
        for key, value in dict(settings or {}).items()
        if value is not None
    ]
