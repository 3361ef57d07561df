"""One call's progress and warnings, on Python's standard error, which a notebook shows."""

import sys
import time
import warnings

QUIET_SECONDS = 0.5
BAR = 24


class Reporter:
    def __init__(self, draws: bool) -> None:
        self.draws = draws
        self.began = time.monotonic()
        self.line = ""

    def __enter__(self) -> "Reporter":
        return self

    def __exit__(self, *_: object) -> None:
        self.draw("")

    def progress(self, purpose: str, done: int, total: int) -> None:
        seconds = time.monotonic() - self.began
        if self.draws and seconds > QUIET_SECONDS:
            # In ASCII, which standard error takes in any encoding.
            bar = f" [{'#' * (BAR * done // total):-<{BAR}}] {done / total:.0%}" if total else ""
            self.draw(f"{purpose}{bar}, {seconds:.0f} s")

    def notice(self, text: str) -> None:
        self.draw("")
        warnings.warn(text, stacklevel=3)

    def draw(self, line: str) -> None:
        if line != self.line:
            print(f"\r{line:{len(self.line)}}\r", end="", file=sys.stderr, flush=True)
            self.line = line
