import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import logsumexp
from trials import trial

import mismeasure as mm
from mismeasure.inference import LogPosterior
from mismeasure.study.study import compile_study

PEOPLE, VISITS = trial(200, 7, rival=lambda t, x, v, z: -3 - 0.4 * x[0])
FORMULA = "Surv(exit, d) ~ x + z"
ERRORS = {"x": mm.Trajectory("w", readings=VISITS, by="id", time="t")}
NEW, READ = PEOPLE[:2], VISITS[VISITS.id < 2]


@pytest.fixture(scope="module")
def fit():
    return mm.fit(FORMULA, PEOPLE, family="cox", errors=ERRORS)


def test_the_printout_and_the_ratio(fit):
    text = " ".join(fit.describe().split())
    assert f"Its path is 1 + t + z + (1 + t | id). It has {len(VISITS):,} readings in w" in text
    assert "last reading, carried forward" in text
    assert fit.ratio("x", per=2)["q50"].item() == pytest.approx(np.exp(2 * fit.summary().loc["x", "q50"]), rel=1e-3)


def test_a_saved_fit_predicts_alike(fit, tmp_path):
    fit.save(tmp_path / "joint.nc")
    loaded = mm.load(tmp_path / "joint.nc")
    pd.testing.assert_frame_equal(loaded.survival(NEW, [7], readings=READ), fit.survival(NEW, [7], readings=READ))


def test_a_model_file_states_it(fit, tmp_path):
    VISITS.to_csv(tmp_path / "visits.csv", index=False)
    lines = [f'formula = "{FORMULA}"', 'family = "cox"', "[errors.x]", 'kind = "trajectory"', 'measured = "w"']
    (tmp_path / "model.toml").write_text("\n".join([*lines, 'readings = "visits.csv"', 'by = "id"', 'time = "t"']))
    again = mm.fit(data=PEOPLE, **mm.read_model(tmp_path / "model.toml"))
    pd.testing.assert_frame_equal(again.summary(), fit.summary(), atol=1e-6)


def test_plots_draw_each_person(fit, tmp_path):
    for kind, lines in (("survival", 2), ("incidence", 2), ("trajectory", 4)):
        assert len(fit.plot(kind, NEW, readings=READ, figure=Figure()).axes[0].lines) == lines
    fit.report(tmp_path / "joint.html")
    assert "x changes with t" in (tmp_path / "joint.html").read_text()


def test_what_has_no_meaning_over_time_is_refused(fit):
    for call in (fit.predict, fit.impute, lambda: fit.true_values("x"), lambda: fit.to_arviz(pointwise=True)):
        with pytest.raises(mm.ModelError, match=r"Trajectory|joint model"):
            call()


def test_loo_leaves_out_a_whole_person():
    people, visits = trial(60, 8)
    fixed = {"shape": 1.2, "Intercept": -3.0, "x~error_sd": 0.5, "x~sd(id)": 1.0, "x~Intercept": 0.0}
    options = {"family": "weibull", "priors": fixed | {"x": mm.GaussianPrior(0, 2), "x~t": mm.GaussianPrior(0, 1)}}

    def errors(chosen):
        return {"x": mm.Trajectory("w", readings=visits[chosen], by="id", time="t", given="t + (1 | id)")}

    def evidence(ids):
        grid = np.stack(np.meshgrid(np.linspace(-0.5, 2.2, 40), np.linspace(-0.1, 0.25, 40)), -1).reshape(-1, 2)
        study = compile_study("Surv(exit, d) ~ x", people.loc[ids], errors=errors(visits.id.isin(ids)), **options)
        return logsumexp(LogPosterior(study.model).evaluate(grid, gradient=False)[0])

    loo = mm.fit("Surv(exit, d) ~ x", people, errors=errors(visits.id >= 0), **options).loo()
    who = loo.pointwise["p"].idxmax()
    assert loo.pointwise.loc[who, "elpd"] == pytest.approx(
        evidence(people.id) - evidence(people.id.drop(who)), abs=0.06
    )


def test_the_naive_fit_and_the_two_stages():
    compared = mm.compare(FORMULA, PEOPLE, family="cox", errors=ERRORS)
    assert set(compared.failures) == {"simex", "eee", "mi"}
    spells = VISITS.merge(PEOPLE).sort_values(["id", "t"])
    spells["stop"] = spells.groupby("id").t.shift(-1).fillna(spells.exit)
    spells["last"] = spells.d * (spells.stop == spells.exit)
    by_hand = mm.fit("Surv(t, stop, last) ~ w + z", spells, family="cox", method="ml").summary()
    assert compared.fits["naive"].summary().to_numpy() == pytest.approx(by_hand.to_numpy(), abs=1e-4)
    two_stage = compared.fits["rc"]
    assert "Two stages" in two_stage.describe() and f"{np.exp(by_hand.loc['w', 'mean']):.2f}" in str(
        two_stage.table("x", per=1)
    )
    with pytest.raises(mm.ModelError, match="predictions need method='bayes'"):
        two_stage.survival(NEW, [5])
    slopes = compared.summary().xs("x", level="parameter")["mean"]
    assert slopes["naive"] < slopes["ml"] == pytest.approx(slopes["bayes"], abs=0.02)


def test_two_stages_with_a_level_alone_are_regression_on_shrunken_means():
    known = {"x~Intercept": 0.2, "x~sd(id)": 1.2}
    errors = {"x": mm.Trajectory("w", readings=VISITS, by="id", time="t", given="(1 | id)", sd=0.7)}
    two_stage = mm.fit(FORMULA, PEOPLE, family="weibull", errors=errors, priors=known, method="rc").summary()
    own = VISITS.groupby("id").w
    shrunken = 0.2 + (own.mean() - 0.2) * 1.44 / (1.44 + 0.49 / own.size())
    by_hand = mm.fit(FORMULA, PEOPLE.assign(x=shrunken), family="weibull", method="ml").summary()
    assert two_stage.to_numpy() == pytest.approx(by_hand.to_numpy(), abs=2e-3)


def test_a_cause_has_the_ratio_that_it_would_have_as_the_outcome():
    data = PEOPLE.assign(x=VISITS.groupby("id").w.first())
    both = mm.fit(f"{FORMULA} + competing(cause == 2)", data, family="weibull")
    alone = mm.fit("Surv(exit, cause == 2) ~ x + z", data, family="weibull")
    assert both.ratio("x", cause="cause=2").to_numpy() == pytest.approx(alone.ratio("x").to_numpy(), rel=0.01)


def test_cumulative_incidence_under_cox_is_near_aalen_and_johansens():
    people = trial(3000, 9, lambda t, x, v, z: np.log(0.04 * t), lambda t, x, v, z: -2.5 + 0 * z)[0]
    fit = mm.fit("Surv(exit, d) ~ z + competing(cause == 2)", people, family="cox", priors={"z": 0, "cause=2~z": 0})
    ordered = people.sort_values("exit")
    at_risk = np.arange(len(people), 0, -1)
    before = np.append(1, np.cumprod(1 - (ordered.cause > 0) / at_risk)[:-1])
    for cause, name in ((1, None), (2, "cause=2")):
        want = (before * (ordered.cause == cause) / at_risk)[ordered.exit <= 5].sum()
        assert fit.incidence(people[:1], [5], cause=name)["mean"].item() == pytest.approx(want, abs=0.005)
