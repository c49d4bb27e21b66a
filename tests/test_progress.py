import io
import time

import pytest
from described import study
from joblib import parallel_config

from mismeasure import progress
from mismeasure.estimators.parallel import in_parallel
from mismeasure.results.posterior import infer


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0.0)
    monkeypatch.delitem(progress.sys.modules, "ipykernel", raising=False)


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_a_long_fit_shows_its_stage_on_a_terminal_only(monkeypatch, stream, shown):
    monkeypatch.setattr("sys.stderr", screen := stream())
    infer(study("poisson", rows=200))
    assert ("Fitting: finding the mode" in screen.getvalue()) == shown


def test_the_line_is_redrawn(monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with progress.job("Fitting"):
        progress.beat("first")
        time.sleep(0.3)
        progress.beat("second")
    assert "Fitting: second [00:00]" in screen.getvalue()


def test_only_the_outermost_job_shows(monkeypatch):
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with progress.job("Bootstrap", total=2) as outer:
        outer.advance()
        infer(study("poisson", rows=200))
    assert "1/2" in screen.getvalue()
    assert "Fitting" not in screen.getvalue()


@pytest.mark.parametrize("backend", ["sequential", "threading"])
def test_repeated_fits_fill_a_bar(monkeypatch, backend):
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with parallel_config(backend=backend, n_jobs=2):
        assert in_parallel(abs, [-1, -2, -3]) == [1, 2, 3]
    assert "Refitting" in screen.getvalue()
    assert "/3" in screen.getvalue()


def test_an_interrupt_stops_a_fit_and_leaves_no_job_behind(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("mismeasure.inference.units.evaluate.beat", interrupt)
    with pytest.raises(KeyboardInterrupt):
        infer(study("poisson"))
    assert progress._OUTERMOST.get() is None
