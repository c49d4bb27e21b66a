import json

import numpy as np
import pandas as pd
import pytest
from cohorts import substudies

import mismeasure as mm
from mismeasure.command import main

DATA = substudies(np.random.default_rng(0), 60, 100, power=False)
OPTIONS = """
reference = "new"
subject_effects = false
priors = { "old~slope" = { gaussian = [1, 0.1] } }
[methods.oldest]
baseline = 6
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in DATA.items():
        table.to_csv(f"{name}.csv", index=False)
    (tmp_path / "options.toml").write_text(OPTIONS)
    return tmp_path


def run(line):
    return main(["calibrate", *line.split()])


def test_the_command_fits_saves_plots_and_applies(folder, capsys):
    assert run("machine.csv reread.csv --options options.toml --json --out saved.nc --plots plots") == 0
    options = {"priors": {"old~slope": mm.GaussianPrior(1, 0.1)}, "methods": {"oldest": mm.Method(baseline=6)}}
    want = mm.calibrate(DATA, "new", subject_effects=False, **options)
    got = pd.DataFrame(json.loads(capsys.readouterr().out)["parameters"]).T
    pd.testing.assert_frame_equal(got, want.summary(), rtol=1e-4, check_index_type=False, check_column_type=False)
    assert sorted(path.stem for path in (folder / "plots").iterdir()) == ["bland-altman", "identity", "residuals"]
    assert run("--saved saved.nc --apply reread.csv --calibrated out.csv --kind posterior") == 0
    assert "(new)" in capsys.readouterr().out
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written["calibrated_q2.5"], want.apply(DATA["reread"], "posterior")["q2.5"], rtol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("machine.csv", "--reference"),
        ("reread.csv machine.csv --reference newer", "Did you mean 'new'"),
        ("machine.csv --reference new --apply reread.csv", "go together"),
        ("machine.csv --reference new --apply reread.csv --calibrated reread.csv", "would be overwritten"),
        ("machine.csv --saved saved.nc", "takes the place of"),
        ("machine.csv --options machine.csv", "not valid TOML"),
    ],
)
def test_mistakes_are_explained(folder, capsys, line, message):
    assert run(line) == 2
    assert message in capsys.readouterr().err
