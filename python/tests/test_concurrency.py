"""Threads, worker processes, progress and Ctrl-C."""

import _thread
import faulthandler
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import bigram
import pytest
from bigram._reporter import Reporter

ENDLESS = {"train.steps": 10**12}


def bits(model, text):
    return model.score(text)["bits_per_byte"]


def history(prose):
    return bigram.train(prose, settings={"tokenizer.kind": "bpe"}).history


def test_threads_share_a_model(run, model, places):
    fresh = bigram.load(run)
    with ThreadPoolExecutor(8) as threads:
        scores = list(threads.map(lambda name: bits(fresh, name), places))
    assert scores == [bits(model, name) for name in places]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_worker_processes_score_and_train(model, places, prose, method):
    # A forked worker inherits the pools that this starts, without their threads.
    assert history(prose) == model.history
    with multiprocessing.get_context(method).Pool(2) as workers:
        scores = workers.starmap_async(bits, [(model, name) for name in places[:8]]).get(120)
        assert scores == [bits(model, name) for name in places[:8]]
        assert workers.apply_async(history, [prose]).get(120) == model.history


@pytest.fixture
def ctrl_c(monkeypatch):
    """Another thread presses Ctrl-C once a bar is drawn. It can run only if the GIL is free."""
    drawn, draw = threading.Event(), Reporter.draw

    def draw_and_tell(reporter, line):
        draw(reporter, line)
        if line.startswith(("training", "sampling")):
            drawn.set()

    monkeypatch.setattr(Reporter, "draw", draw_and_tell)
    # A process that was started in the background ignores SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # The work is endless, so a failure would otherwise hang.
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    threading.Thread(target=lambda: drawn.wait() and _thread.interrupt_main(), daemon=True).start()
    yield pytest.raises(KeyboardInterrupt)
    faulthandler.cancel_dump_traceback_later()
    signal.signal(signal.SIGINT, handler)


def test_training_shows_progress_and_stops_on_ctrl_c(ctrl_c, places, capsys):
    with ctrl_c:
        bigram.train(texts=places, settings=ENDLESS)
    assert "training [-" in capsys.readouterr().err


def test_a_run_in_a_folder_is_saved_on_ctrl_c(ctrl_c, places):
    with ctrl_c:
        bigram.train(texts=places, settings=ENDLESS, out="run")
    assert bigram.load("run", "last").step > 0


def test_sampling_stops_on_ctrl_c(ctrl_c, model):
    with ctrl_c:
        model.sample(tokens=10**15)
