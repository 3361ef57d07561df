"""A trained model."""

import html
import json
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import (
    Files,
    Ids,
    Path,
    Settings,
    Texts,
    end_to_end,
    to_corpus,
    to_ids,
    to_overrides,
    to_rows,
    to_text,
    to_texts,
)
from ._reporter import Reporter

Split = Literal["train", "validation", "test"]


class Model:
    """One checkpoint with its tokenizer, from `train` or `load`. Threads can share it, and it
    pickles whole. Its dictionaries have the fields of the commands' JSON.

    Attributes:
        vocab_size: V. Token IDs are 0 to V - 1.
        boundary: The ID before and after each document, or None for continuous text.
        step: The step that the weights are from.
        history: Each evaluation's `step`, `train_loss` and `validation_loss`, which is None
            without a validation split.
        settings: Every setting by its dotted key, with the defaults filled in.
        run: The run's folder, or None for a model that was trained in memory.
    """

    def __init__(self, native: _native.Model, run: str | None, draws: bool) -> None:
        facts = json.loads(native.facts())
        self.vocab_size: int = facts["vocabulary"]["size"]
        self.boundary: int | None = facts["vocabulary"]["boundary"]
        self.step: int = facts["step"]
        self.history: list[dict[str, Any]] = facts["history"]
        self.settings: dict[str, Any] = {
            f"{table}.{key}": value
            for table, values in facts["settings"].items()
            for key, value in values.items()
        }
        self.run = run
        self._native = native
        self._draws = draws
        self._shape = facts["model"]

    def summary(self) -> dict[str, Any]:
        """`verdict`, `reason`, `advice`, `warnings` and the rest of `bigram train --json`.

        `advice` has the settings to add for the next run: `settings | model.summary()["advice"]`.
        """
        with Reporter(self._draws) as reporter:
            account, _ = self._native.account(reporter)
        return {"run": self.run, "step": self.step, **json.loads(account)}

    def save(self, folder: Path) -> None:
        """Writes it to a new `folder`, on which every command works but resuming."""
        with Reporter(self._draws) as reporter:
            self._native.save(reporter, folder)

    @overload
    def encode(self, text: str) -> NDArray[np.int64]: ...  # type: ignore[overload-overlap]
    @overload
    def encode(self, text: Iterable[object]) -> list[NDArray[np.int64]]: ...
    def encode(self, text: Texts) -> NDArray[np.int64] | list[NDArray[np.int64]]:
        """The IDs of `text`, with line ends and Unicode forms as in training, and no boundary.

        A list of texts gives a list of arrays, and uses all cores.
        """
        texts = to_texts([text] if isinstance(text, str) else text)
        with Reporter(self._draws) as reporter:
            ids, lengths = self._native.encode(reporter, texts)
        if isinstance(text, str):
            return ids
        return [ids[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]

    def decode(self, ids: ArrayLike) -> str:
        """The text of `ids`. Bytes that do not make a whole character become U+FFFD."""
        with Reporter(self._draws) as reporter:
            return self._native.decode(reporter, to_ids(ids))

    def evaluate(
        self,
        split: Split | None = None,
        *,
        files: Files | None = None,
        texts: Texts | None = None,
        ids: Ids | None = None,
        settings: Settings | None = None,
    ) -> dict[str, Any]:
        """`loss`, `perplexity`, `bits_per_byte`, `interval` and the rest of `bigram eval`.

        It scores a split, "test" unless another is named, or else all of `files`, `texts` or `ids`.
        Those are read as the corpus was, but for `settings` such as `data.field`.
        """
        corpus = to_corpus(files, texts, ids)
        with Reporter(self._draws) as reporter:
            if corpus is None and settings is None:
                figures = self._native.evaluate(reporter, "test" if split is None else split)
            elif corpus is not None and split is None:
                figures = self._native.evaluate_on(reporter, corpus, to_overrides(settings))
            else:
                raise TypeError("give a split alone, or files, texts or ids with any settings")
        return {"run": self.run, **json.loads(figures)}

    @overload
    def score(self, text: str, *, tokens: bool = True) -> dict[str, Any]: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, text: Iterable[object]) -> list[dict[str, Any] | None]: ...
    def score(
        self, text: Texts, *, tokens: bool = True
    ) -> dict[str, Any] | list[dict[str, Any] | None]:
        """`loss`, `bits_per_byte`, each of the `tokens` and the rest of `bigram score`.

        `tokens=False` leaves that list out, which is far faster. It has at most 2,000,000 tokens,
        and a text at most 64 MiB. A list of texts gives a list of figures without tokens, on all
        cores, with None for a text that is empty or missing.
        """
        with Reporter(self._draws) as reporter:
            if not isinstance(text, str):
                return self._native.score_each(reporter, to_texts(text))
            figures, given, listed = self._native.score(reporter, to_text(text), tokens)
        score = {**json.loads(figures), "given": json.loads(given)}
        return {**score, "tokens": [json.loads(token) for token in listed]} if tokens else score

    def inspect(self, text: str, *, top: int = 10) -> dict[str, Any]:
        """`inputs`, `targets`, the `top` likeliest `next` and the rest of `bigram inspect`."""
        with Reporter(self._draws) as reporter:
            return dict(json.loads(self._native.inspect(reporter, to_text(text), top)))

    def sample(
        self,
        prompt: str = "",
        *,
        tokens: int = 300,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> str:
        """`prompt` and up to `tokens` more: the first sample of `bigram sample`.

        `temperature` applies first, then `top_k`, then `top_p`. The same seed gives the same text.
        """
        with Reporter(self._draws) as reporter:
            sampling = (tokens, temperature, top_k, top_p, seed)
            return self._native.sample(reporter, to_text(prompt), sampling)

    def log_probs(self, ids: ArrayLike) -> NDArray[np.float32]:
        """[..., V]: ln p of every token after each of `ids`, which are [time] or [batch, time].

        It gives at most 4.3 GB at a time.
        """
        array = to_ids(ids, may_be_batch=True)
        with Reporter(self._draws) as reporter:
            rows = self._native.log_probs(reporter, array.ravel())
        return rows.reshape(*array.shape, self.vocab_size)

    @overload
    def token_log_probs(self, ids: Sequence[int] | NDArray[np.integer]) -> NDArray[np.float64]: ...
    @overload
    def token_log_probs(self, ids: Ids) -> NDArray[np.float64] | list[NDArray[np.float64]]: ...
    def token_log_probs(self, ids: Ids) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """[..., time - 1]: ln p of each of `ids` but a row's first, given the one before it.

        Rows of different lengths give a list of arrays.
        """
        rows = None if getattr(ids, "ndim", 1) > 1 else to_rows(ids)
        if rows is not None and len({len(row) for row in rows}) > 1:
            joined, lengths = end_to_end(rows)
            of_joined = self.token_log_probs(joined)
            edges = pairwise(accumulate(lengths, initial=0))
            return [of_joined[start : max(start, end - 1)] for start, end in edges]

        array = to_ids(ids if rows is None else rows, may_be_batch=True)
        with Reporter(self._draws) as reporter:
            log_probs = self._native.token_log_probs(reporter, array.ravel())
        if array.ndim == 1:
            return log_probs
        # The rows went in end to end, so the pair across each two is dropped.
        return np.append(log_probs, 0.0)[: array.size].reshape(array.shape)[:, :-1]

    def counts(
        self, split: Split = "train"
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """The inputs, targets and counts of a split's distinct pairs, sorted."""
        inputs, targets, counts = self._native.counts(split)
        return inputs, targets, counts

    def __sizeof__(self) -> int:
        """Dask places its data by this."""
        return super().__sizeof__() + self._native.__sizeof__()

    def __repr__(self) -> str:
        tokenizer = self.settings["tokenizer.kind"]
        return (
            f"<bigram.Model: {tokenizer}, V = {self.vocab_size:,}, {self._shape}, step {self.step}>"
        )

    def _repr_html_(self) -> str:
        with Reporter(self._draws) as reporter:
            curve = self._native.loss_curve(reporter)
            account, verdict = self._native.account(reporter)
        warnings = [f"Warning: {warning}." for warning in json.loads(account)["warnings"]]
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in [verdict, *warnings])
        return f"<div><p><code>{html.escape(repr(self))}</code></p>{curve}{notes}</div>"
