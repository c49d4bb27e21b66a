import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.command import main


@pytest.fixture
def run(capsys):
    def run(*arguments):
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.fixture
def study(tmp_path):
    model, data = mm.write_example(tmp_path)
    mm.example_data(300).to_csv(data, index=False)
    return model, data


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, env=os.environ | environment)


def test_the_example_recovers_its_truth(run, tmp_path):
    status, out, _ = run("example", tmp_path / "new")
    assert (status, "mismeasure fit" in out) == (0, True)
    status, out, err = run("fit", tmp_path / "new/model.toml", tmp_path / "new/data.csv", "--json")
    assert (status, err) == (0, "")
    parameters = json.loads(out)["parameters"]
    assert list(parameters["sbp"]) == ["mean", "sd", "q2.5", "q50", "q97.5"]
    for name, truth in {"sbp": 0.02, "age": 0.06, "smoker": 0.5, "shape": 1.3, "sbp~error_sd": 11}.items():
        assert abs(parameters[name]["mean"] - truth) < 3 * parameters[name]["sd"]


def test_a_european_export_gives_the_clean_files_result(run, study):
    model, data = study
    clean, table = run("fit", model, data, "--json"), pd.read_csv(data)
    table["died"] = table["died"].map({0: "no", 1: "yes"})
    data.write_text("Cohort\n\n" + table.to_csv(sep=";", decimal=",", index=False, na_rep="."), "utf-8-sig")
    assert clean[0] == 0
    assert run("fit", model, data, "--json") == clean


@pytest.mark.parametrize("column", ["age", "smoker", "sbp1", "years"])
def test_a_stray_word_does_not_make_a_factor(run, study, column):
    table = pd.read_csv(study[1], dtype=str)
    table.loc[10, column] = "unknown"
    table.to_csv(study[1], index=False)
    status, out, err = run("fit", *study)
    assert (status, out) == (2, "")
    assert all(word in err for word in (column, "unknown", "12"))


@pytest.mark.parametrize(
    "term", ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()", "np.save('{}', age)", "I(age.to_csv('{}'))"]
)
def test_a_model_file_runs_no_code(run, study, tmp_path, term):
    model, data = study
    model.write_text(model.read_text().replace("+ smoker", "+ " + term.format((tmp_path / "made.npy").as_posix())))
    assert run("fit", model, data)[0] == 2
    assert not (tmp_path / "made.npy").exists()


def test_the_example_overwrites_nothing_unasked(run, study, tmp_path):
    before = study[1].read_bytes()
    assert run("example", tmp_path)[0] == 2
    assert study[1].read_bytes() == before
    assert run("example", tmp_path, "--overwrite")[0] == 0
    assert run("example", tmp_path)[0] == 0


def test_failure_to_converge_has_its_own_status(run, study, monkeypatch):
    def fail(**_):
        raise mm.ConvergenceError("no mode")

    monkeypatch.setitem(vars(mm), "fit", fail)
    assert run("fit", *study) == (1, "", "mismeasure: error: no mode\n")


def test_an_error_is_one_line(study):
    done = python("-m", "mismeasure", "fit", study[0], "absent.csv")
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.splitlines() == [b"mismeasure: error: absent.csv: there is no such file."]


def test_the_printout_survives_an_ascii_terminal(study):
    for path in study:
        path.write_text(path.read_text().replace("age", "âge"), "utf-8")
    done = python("-m", "mismeasure", "fit", *study, PYTHONIOENCODING="ascii")
    assert (done.returncode, rb"\xe2ge" in done.stdout) == (0, True)


def test_help_loads_no_numerical_library():
    done = python("-X", "importtime", "-m", "mismeasure", "fit", "--help")
    assert (done.returncode, b"--json" in done.stdout, b"numpy" in done.stderr) == (0, True, False)
