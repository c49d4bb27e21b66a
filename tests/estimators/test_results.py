"""What a classical fit and a comparison offer, from Python and from the command."""

import json
import pickle

import numpy as np
import pytest
from corrections import REPLICATES, cohort
from matplotlib.figure import Figure

import mismeasure as mm
from mismeasure.command import main

SIMEX = mm.SIMEX(simulations=2, se="sandwich")
METHODS = {"naive": "naive", "rc": "rc", "simex": SIMEX, "ml": "ml", "eee": "eee", "mi": mm.MI(5), "bayes": "bayes"}


@pytest.fixture(scope="module")
def comparison():
    data = cohort(1, family="binomial")
    data.loc[:19, ["w1", "w2"]] = np.nan
    return mm.compare("y ~ x + z", data, family="binomial", errors=REPLICATES, methods=METHODS)


def test_methods_share_columns_and_names_and_count_their_rows(comparison):
    bayes = comparison.fits["bayes"].summary()
    for fit in comparison.fits.values():
        table = fit.summary()
        assert table.columns.equals(bayes.columns) and list(table.index) == list(bayes.index[: len(table)])
    rows = comparison.summary().xs("x", level="parameter")["rows"]
    assert rows.to_dict() == dict.fromkeys(METHODS, 300) | {"naive": 280, "simex": 280}
    assert all(f"  {label} " in repr(comparison) for label in METHODS)


@pytest.mark.parametrize("label", list(METHODS)[:-1])
def test_a_fit_prints_pickles_and_gives_ratios(comparison, label):
    fit = pickle.loads(pickle.dumps(comparison.fits[label]))
    row, columns = fit.summary().loc["x"], ["mean", "q2.5", "q97.5"]
    assert fit.ratio("x", per=2).iloc[0][columns].tolist() == pytest.approx(np.exp(2 * row[columns]).tolist())
    assert fit.ratio("x", per=-1).iloc[0]["q2.5"] == pytest.approx(np.exp(-row["q97.5"]))
    assert fit.method.title in repr(fit) and f"{row['mean']:.3f}" in repr(fit)
    assert [axes.get_title() for axes in fit.plot(figure=Figure()).axes] == ["x", "z"]


def test_a_contrast_of_several_coefficients_matches_a_recentred_fit():
    data, options = cohort(2, family="poisson"), {"family": "poisson", "errors": REPLICATES, "method": "ml"}
    at_two = mm.fit("y ~ x * z", data, **options).ratio("x", at={"z": 2})
    moved = mm.fit("y ~ x * z", data.assign(z=data.z - 2), **options).ratio("x", at={"z": 0})
    assert at_two.to_numpy() == pytest.approx(moved.to_numpy(), rel=2e-3)


@pytest.mark.parametrize(
    ("name", "owner"), [("true_values", "bayes"), ("impute", "bayes"), ("pooling", "mi"), ("profile", "ml")]
)
def test_a_fit_refuses_what_its_method_cannot_give(comparison, name, owner):
    with pytest.raises(mm.ModelError, match=f"has no `{name}`. That needs method='{owner}'"):
        getattr(comparison.fits["rc"], name)


def test_the_plots_draw_the_estimates(comparison):
    slopes = comparison.summary().xs("x", level="parameter")["q50"]
    axes = comparison.plot("x", figure=Figure()).axes[0]
    assert [tick.get_text() for tick in axes.get_yticklabels()] == list(METHODS)
    assert np.asarray(axes.lines[0].get_xdata()) == pytest.approx(slopes.to_numpy())
    point = comparison.fits["simex"].plot("x", figure=Figure()).axes[0].lines[-1]
    assert point.get_xydata()[0] == pytest.approx([-1, slopes["simex"]])
    varied = mm.vary("y ~ x", cohort(), errors={"x": mm.Classical("w1")}, over={"x~error_sd": [0.4, 0.1]}, method="rc")
    assert list(varied.plot(figure=Figure()).axes[0].lines[0].get_xdata()) == [0.1, 0.4]


def test_the_command_compares_and_says_what_does_not_apply(tmp_path, capsys):
    model, data, picture = (str(tmp_path / name) for name in ("model.toml", "data.csv", "methods.png"))
    (tmp_path / "model.toml").write_text('formula = "y ~ x + z"\n[errors.x]\nkind = "censored"\nlimit = 0.0\n')
    cohort(3).to_csv(data, index=False)
    assert main(["compare", model, data, "--json", "--methods", "naive,simex,ml", "--plot", picture]) == 0
    document = json.loads(capsys.readouterr().out)
    alone = mm.fit("y ~ x + z", cohort(3), errors={"x": mm.Censored(0.0)}, method="ml").summary().loc["x"]
    assert document["methods"]["ml"]["parameters"]["x"] == pytest.approx(alone.to_dict())
    assert "below its limit" in document["failures"]["simex"] and (tmp_path / "methods.png").stat().st_size > 1000
    assert main(["compare", model, data]) == 0 and "SIMEX does not apply" in capsys.readouterr().out
    assert main(["compare", model, data, "--methods", "rcc"]) == 2 and "Did you mean 'rc'" in capsys.readouterr().err


@pytest.mark.parametrize("label", list(METHODS)[:-1])
def test_a_fit_is_saved_and_reported(comparison, label, tmp_path):
    fit = comparison.fits[label]
    fit.save(tmp_path / "fit.nc")
    again = mm.load(tmp_path / "fit.nc")
    assert again.summary().equals(fit.summary()) and again.describe() == fit.describe()
    for call in (lambda one: one.predict(), lambda one: one.summary(0.8)):
        assert call(again).to_numpy() == pytest.approx(call(fit).to_numpy(), nan_ok=True, rel=1e-4)
    assert label != "ml" or again.profile("x") == pytest.approx(fit.profile("x"), rel=1e-3)
    again.report(tmp_path / "fit.html")
    assert fit.table().rows[1][-1] in (tmp_path / "fit.html").read_text(encoding="utf-8")
