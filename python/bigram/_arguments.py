"""Python's values, as the library takes them."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Corpus

Path = str | os.PathLike[str]
Files = Path | Iterable[Path]
Settings = Mapping[str, object]
Texts = str | Iterable[object]
Ids = ArrayLike | Sequence[ArrayLike]

# No file system takes a longer name.
LONGEST_NAME = 255


def to_ids(ids: Ids, *, may_be_batch: bool = False) -> NDArray[np.uint32]:
    """A copy, which no other thread can change while the library reads it."""
    array = np.asarray(ids)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"token IDs are integers, not {array.dtype}")
    if not 1 <= array.ndim <= 1 + may_be_batch:
        shapes = "one dimension or two" if may_be_batch else "one dimension"
        raise ValueError(f"token IDs have {shapes}, and these have the shape {array.shape}")
    for extreme in (int(array.min()), int(array.max())) if array.size else ():
        if not 0 <= extreme < 2**32:
            raise ValueError(f"token ID {extreme} is outside the vocabulary")
    return array.astype(np.uint32, order="C")


def to_rows(ids: object) -> list[Any] | None:
    """The rows of `ids`, of any lengths, or None if they are one sequence."""
    if not isinstance(ids, Iterable) or not isinstance(ids, Sized) or getattr(ids, "ndim", 1) == 0:
        return None
    has_rows = any(np.ndim(first) > 0 for first in islice(ids, 1))
    return list(ids) if has_rows else None


def end_to_end(rows: list[Any]) -> tuple[NDArray[np.uint32], list[int]]:
    """The IDs of all `rows`, and how many each has."""
    arrays = [to_ids(row) for row in rows]
    return np.concatenate(arrays), [len(array) for array in arrays]


def to_corpus(files: Files | None, texts: Texts | None, ids: Ids | None) -> Corpus | None:
    if sum(given is not None for given in (files, texts, ids)) > 1:
        raise TypeError("give only one of files, texts and ids")
    if files is not None:
        return corpus_of_files(files)
    if texts is not None:
        return corpus_of_texts(texts)
    return None if ids is None else corpus_of_ids(ids)


def corpus_of_files(files: Files) -> Corpus:
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    for path in paths:
        refuse_text(path)
    return Corpus.files(paths)


def corpus_of_texts(texts: Texts) -> Corpus:
    if isinstance(texts, str):
        return Corpus.text(to_text(texts))
    return Corpus.documents(to_texts(texts))


def corpus_of_ids(ids: Ids) -> Corpus:
    rows = to_rows(ids)
    return Corpus.ids(to_ids(ids)) if rows is None else Corpus.documents_of_ids(*end_to_end(rows))


def refuse_text(path: Path) -> None:
    """Raises for what is no file, and looks more like a text than like a name."""
    if not isinstance(path, str) or path == "-" or path.startswith("preset:"):
        return
    is_name = os.sep in path or os.path.splitext(path)[1][1:].isalnum()
    if ("\n" in path or len(path) > LONGEST_NAME or not is_name) and not os.path.exists(path):
        shown = repr(path[:40]) + ("..." if len(path) > 40 else "")
        raise FileNotFoundError(f"there is no file {shown}: to give text itself, use texts=")


def to_texts(texts: Iterable[object]) -> list[str]:
    if isinstance(texts, bytes | bytearray):
        raise TypeError("a text is a str, not bytes: decode it")
    # These would give their keys, which are strings too.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise TypeError(f"texts is a {type(texts).__name__}: give the column that holds the text")
    return [
        text if isinstance(text, str) and text.isascii() else to_document(index, text)
        for index, text in enumerate(texts)
    ]


def to_document(index: int, text: object) -> str:
    if isinstance(text, str):
        return to_text(text)
    # What pandas and Python use for a missing value is skipped and counted, as a null record is.
    is_nan = isinstance(text, float | np.floating) and np.isnan(text)
    if text is None or is_nan or type(text).__name__ == "NAType":
        return ""
    raise TypeError(f"texts[{index}] is {type(text).__name__}, not str")


def to_text(text: str) -> str:
    """`text` with U+FFFD for each half of a surrogate pair, as in a JSON record."""
    try:
        str.encode(text)
    except UnicodeEncodeError:
        warnings.warn("replaced lone surrogates with U+FFFD", stacklevel=2)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def to_overrides(settings: Settings | None) -> list[tuple[str, str]]:
    """Each value as TOML, which spells numbers, strings and lists as JSON does."""

    def plain(value: Path | np.generic) -> object:
        return value.item() if isinstance(value, np.generic) else os.fspath(value)

    return [
        (key, json.dumps(value, ensure_ascii=False, default=plain))
        for key, value in dict(settings or {}).items()
        if value is not None
    ]
