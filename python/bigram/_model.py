"""A trained model."""

import html
import json
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import Files, Settings, to_corpus, to_ids, to_overrides
from ._reporter import Reporter

Split = Literal["train", "validation", "test"]


class Model:
    """One checkpoint with its tokenizer, from `train` or `load`. Threads can share it, and it
    pickles whole. Its dictionaries have the fields of the commands' JSON.

    Attributes:
        vocab_size: V. Token IDs are 0 to V - 1.
        boundary: The ID before and after each document, or None for running text.
        step: The step that the weights are from.
        history: Each evaluation's `step`, `train_loss` and `validation_loss`.
        settings: Every setting by its dotted key, with the defaults filled in.
        run: The run's folder, or None for a model that was trained in memory.
    """

    def __init__(self, native: _native.Model, history: str, run: str | None, draws: bool) -> None:
        facts = json.loads(native.facts())
        self.vocab_size: int = facts["vocabulary"]["size"]
        self.boundary: int | None = facts["vocabulary"]["boundary"]
        self.step: int = facts["step"]
        self.history: list[dict[str, float]] = json.loads(history)
        self.settings: dict[str, Any] = {
            f"{table}.{key}": value
            for table, values in facts["settings"].items()
            for key, value in values.items()
        }
        self.run = run
        self._native, self._draws, self._shape = native, draws, facts["model"]

    def encode(self, text: str) -> NDArray[np.int64]:
        """The IDs of `text`, with line ends and Unicode forms as in training, and no boundary."""
        with Reporter(self._draws) as reporter:
            return self._native.encode(reporter, text).astype(np.int64)

    def decode(self, ids: ArrayLike) -> str:
        """The text of `ids`. Bytes that do not make a whole character become U+FFFD."""
        with Reporter(self._draws) as reporter:
            return self._native.decode(reporter, to_ids(ids))

    def evaluate(
        self,
        split: Split | None = None,
        *,
        files: Files | None = None,
        texts: str | Iterable[str | None] | None = None,
        ids: ArrayLike | None = None,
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

    def score(self, text: str, *, tokens: bool = True) -> dict[str, Any]:
        """`loss`, `bits_per_byte`, each of the `tokens` and the rest of `bigram score`.

        `tokens=False` leaves that list out, which is far faster. A list has at most 2,000,000
        tokens, and a text at most 64 MiB.
        """
        with Reporter(self._draws) as reporter:
            figures, given, listed = self._native.score(reporter, text, tokens)
        score = {**json.loads(figures), "given": json.loads(given)}
        return {**score, "tokens": [json.loads(token) for token in listed]} if tokens else score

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
            return self._native.sample(reporter, prompt, (tokens, temperature, top_k, top_p, seed))

    def log_probs(self, ids: ArrayLike) -> NDArray[np.float32]:
        """[len(ids), V]: ln p of every token after each of `ids`. At most 4.3 GB at a time."""
        with Reporter(self._draws) as reporter:
            return self._native.log_probs(reporter, to_ids(ids)).reshape(-1, self.vocab_size)

    def token_log_probs(self, ids: ArrayLike) -> NDArray[np.float64]:
        """[len(ids) - 1]: ln p of each of `ids` but the first, given the one before it."""
        with Reporter(self._draws) as reporter:
            return self._native.token_log_probs(reporter, to_ids(ids))

    def counts(
        self, split: Split = "train"
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """The inputs, targets and counts of a split's distinct pairs, sorted."""
        inputs, targets, counts = self._native.counts(split)
        return inputs, targets, counts

    def __repr__(self) -> str:
        tokenizer = self.settings["tokenizer.kind"]
        return (
            f"<bigram.Model: {tokenizer}, V = {self.vocab_size:,}, {self._shape}, step {self.step}>"
        )

    def _repr_html_(self) -> str:
        with Reporter(self._draws) as reporter:
            curve = self._native.loss_curve(reporter, json.dumps(self.history))
        return f"<div><p><code>{html.escape(repr(self))}</code></p>{curve}</div>"
