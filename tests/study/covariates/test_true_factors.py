"""What a user can do with a missing or misclassified factor, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from references import misses
from scipy.special import expit, softmax

import mismeasure as mm
from mismeasure.inference import LogPosterior
from mismeasure.study.study import compile_study

LEVELS = ["never", "former", "light", "heavy"]
EFFECTS = np.array([0, 0.4, 0.8, 1.5])
MATRIX = pd.DataFrame(0.08 + 0.68 * np.eye(4), LEVELS, LEVELS)


def simulate(rows, seed=0):
    rng = np.random.default_rng(seed)

    def draw(chances):
        return (chances.cumsum(1) < rng.random((rows, 1))).sum(1)

    def labels(codes, kept=1.0):
        return pd.Categorical.from_codes(np.where(rng.random(rows) < kept, codes, -1), LEVELS)

    z = rng.normal(size=rows)
    g = draw(softmax(np.outer(z, [0, 0.3, 0.6, -0.5]), axis=1))
    x = rng.normal(0.5 * EFFECTS[g] + 0.3 * z)
    y = rng.normal(EFFECTS[g] + 0.5 * x + 0.3 * z)
    ratings = {name: labels(draw(MATRIX.to_numpy()[g])) for name in ("r1", "r2", "r3")}
    columns = {"g": labels(g, expit(1.5 - 0.8 * y)), "gold": labels(g, 0.3), "truth": labels(g), **ratings}
    return pd.DataFrame({"y": y, "ill": 1 * (y > 1), "z": z, "w": rng.normal(x, 0.5), **columns})


@pytest.fixture(scope="module")
def data():
    return simulate(800)


ERRORS = {
    "missing": mm.Missing(),
    "known": mm.Misclassified("r1", matrix=MATRIX),
    "validated": mm.Misclassified("r1", validation="gold"),
}


def options(kind):
    return {"errors": {"g": ERRORS[kind], "x": mm.Classical("w", sd=0.5)}}


@pytest.fixture(scope="module", params=ERRORS)
def fitted(request, data):
    return request.param, mm.fit("y ~ x + g + z", data, **options(request.param))


def distances(table):
    rows = table.loc[[f"g[T.{level}]" for level in LEVELS[1:]]]
    return np.abs(rows.iloc[:, 0] - EFFECTS[1:]) / rows["sd"]


def test_the_effects_are_recovered_and_printed(fitted):
    _, fit = fitted
    assert distances(fit.summary()).max() < 3 and fit.record["verified"]
    assert "g has the levels never, former, light and heavy" in str(fit)
    assert fit.naive_summary().loc["g[T.heavy]", "mean"] < fit.summary().loc["g[T.heavy]", "mean"]
    steps = fit.difference("g", start="former")
    assert list(steps.index) == [f"g {level} vs former" for level in ("never", "light", "heavy")]
    assert steps["mean"].iloc[0] == pytest.approx(-fit.summary().loc["g[T.former]", "mean"], abs=0.005)


def test_imputations_follow_the_probabilities(fitted, data):
    kind, fit = fitted
    chances, completed = fit.true_values("g"), fit.impute(200, seed=1)
    assert list(chances.columns) == LEVELS == list(completed[0]["g"].cat.categories)
    shares = np.mean([pd.get_dummies(table["g"]).to_numpy() for table in completed], axis=0)
    assert np.sqrt(np.mean((shares - chances.to_numpy()) ** 2)) < 0.03
    if kind != "known":
        exact = data["g" if kind == "missing" else "gold"].dropna()
        np.testing.assert_allclose(chances.loc[exact.index], pd.get_dummies(exact), atol=1e-9)


def test_predictions_average_over_the_levels(fitted):
    _, fit = fitted
    exact = fit.predict(pd.DataFrame({"g": LEVELS, "x": 0.0, "z": 0.0}))["mean"]
    means = fit.summary()["mean"]
    np.testing.assert_allclose(exact, means["Intercept"] + np.append(0, means.filter(regex=r"^g\[T")), atol=0.01)
    unknown = fit.predict(pd.DataFrame({"x": [0.0], "z": 0.0, "g": None}), draws=4096)
    names = [f"g[{level}]~Intercept" for level in LEVELS[1:]]
    centres = means["x~Intercept"] + np.append(0, means.filter(regex=r"^x~g"))
    chances = softmax(np.append(0, means[names]) - 0.5 * (centres / means["x~sigma"]) ** 2)
    assert unknown["mean"].iloc[0] == pytest.approx(chances @ exact, abs=0.02)


def test_a_fit_is_saved_checked_and_reported(fitted, tmp_path):
    kind, fit = fitted
    fit.save(tmp_path / "fit.nc")
    again = mm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.true_values("g"), fit.true_values("g"))
    assert str(again) == str(fit) and np.isfinite(fit.loo(draws=128).elpd)
    assert [label.get_text() for label in fit.plot("true_values", "g").axes[0].get_xticklabels()] == LEVELS
    if kind == "validated":
        fit.report(tmp_path / "report.html")
        assert "g heavy vs never" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("method", ["ml", mm.MI(10), "eee", "rc"])
def test_other_methods_agree(fitted, data, method):
    kind, fit = fitted
    arguments = {"formula": "y ~ x + g + z", "data": data, "method": method, "seed": 1, **options(kind)}
    if kind == "missing" and method in ("eee", "rc"):
        with pytest.raises(mm.ModelError, match="depends on the outcome"):
            mm.fit(**arguments)
        return
    table, names = mm.fit(**arguments).summary(), [f"g[T.{level}]" for level in LEVELS[1:]]
    assert np.abs((table.iloc[:, 0] - fit.summary()["mean"]) / table["sd"])[names].max() < 1


@pytest.mark.parametrize("kind", ERRORS)
def test_the_density_is_the_same_in_any_order_of_the_levels(kind):
    """With so few rows the priors matter, and the marginal likelihood would show any lack of symmetry."""
    data, fits = simulate(70, seed=2), []
    for order in (LEVELS, [LEVELS[k] for k in (2, 0, 3, 1)]):
        table = (
            data.astype(object)
            .astype({name: pd.CategoricalDtype(order) for name in ("g", "gold", "r1")})
            .infer_objects()
        )
        target = LogPosterior(compile_study("y ~ x + g * z", table, **options(kind)).model)
        fits.append((order, target))
    (_, first), (order, second) = fits
    rng, gaps = np.random.default_rng(0), []
    for _ in range(3):
        point = rng.normal(0, 0.5, (1, first.coordinates.size))
        values = dict(zip(first.coordinates.names, point[0]))
        moved = np.array([[_recoded(name, values, order[0]) for name in second.coordinates.names]])
        gaps.append(first.evaluate(point)[0][0] - second.evaluate(moved)[0][0])
    np.testing.assert_allclose(gaps, 0, atol=1e-6)


def _recoded(name, values, reference):
    """A coefficient against another reference level, from those against "never"."""
    for level in LEVELS:
        for mark in (f"g[T.{level}]", f"g[{level}]"):
            if mark in name:
                return values.get(name, 0.0) - values[name.replace(mark, mark.replace(level, reference))]
    own = f"g[T.{reference}]"
    shift = {"Intercept": own, "x~Intercept": f"x~{own}", "z": f"{own}:z"}.get(name)
    return values[name] + values.get(shift, 0.0)


def test_repeated_ratings_find_the_matrix(data):
    fit = mm.fit("y ~ g", data, errors={"g": mm.Misclassified(["r1", "r2", "r3"])})
    table = fit.misclassification("g")
    assert table.index.names == ["true", "rated"] and table.index[1] == ("never", "former")
    assert np.abs((table["mean"] - MATRIX.to_numpy().ravel()) / table["sd"]).max() < 3.5
    assert table.loc[("heavy", "heavy"), "mean"] == pytest.approx(
        fit.summary().loc["g~sensitivity[heavy]", "mean"], abs=0.002
    )


def test_a_fully_validated_matrix_has_its_conjugate_posterior():
    data, rng, rows = simulate(150, seed=4), np.random.default_rng(0), []
    data = data[(data["truth"] != "heavy") & (data["r1"] != "heavy")]
    table = mm.fit("y ~ g", data, errors={"g": mm.Misclassified("r1", validation="truth")}).misclassification("g")
    for k, counts in enumerate(pd.crosstab(data["truth"], data["r1"]).to_numpy()):
        right = rng.beta(1 + counts[k], 1 + counts.sum() - counts[k], 100_000)
        draws = np.insert(rng.dirichlet(1 + np.delete(counts, k), len(right)) * (1 - right[:, None]), k, right, axis=1)
        rows += np.column_stack(
            [draws.mean(0), draws.std(0), *np.quantile(draws, [0.025, 0.5, 0.975], axis=0)]
        ).tolist()
    assert not misses(table, pd.DataFrame(rows, table.index, table.columns).to_dict("index"))


def test_ratings_in_long_form_and_an_external_study(data):
    wide = mm.fit("y ~ g", data, errors={"g": mm.Misclassified(["r1", "r2"], matrix=MATRIX)})
    long = data.reset_index().melt("index", ["r1", "r2"], value_name="rating")[["index", "rating"]]
    long["rating"] = pd.Categorical(long["rating"], LEVELS)
    fit = mm.fit("y ~ g", data.reset_index(), errors={"g": mm.Misclassified("rating", readings=long, matrix=MATRIX)})
    pd.testing.assert_frame_equal(fit.summary(), wide.summary(), atol=1e-4)
    other = simulate(600, seed=5)
    external = mm.Misclassified("r1", validation="truth", external=other[["r1", "truth"]])
    counted = mm.Misclassified("r1", counts=pd.crosstab(other["truth"], other["r1"]))
    one, two = (mm.fit("y ~ g", data.drop(columns="truth"), errors={"g": e}).summary() for e in (external, counted))
    assert np.abs((one["mean"] - two["mean"]) / two["sd"]).max() < 0.1


def test_ratings_that_depend_on_the_outcome_are_left_out_with_it(data):
    error = mm.Misclassified("r1", validation="gold", differential="ill")
    fit = mm.fit("ill ~ g", data, family="binomial", errors={"g": error})
    assert "g~sensitivity[heavy][ill=1]" in fit.summary().index
    pointwise = fit.loo(draws=256).pointwise.iloc[:, 0][data["gold"].isna()]
    assert pointwise.max() < np.log(0.35)  # the outcome and the rating together


def test_a_matrix_of_two_levels_is_a_sensitivity_and_a_specificity(data):
    table = data.assign(test=1 * (data["r1"] == "heavy"))
    errors = mm.Misclassified("test", matrix={0: {0: 0.92, 1: 0.08}, 1: {0: 0.24, 1: 0.76}})
    same = mm.Misclassified("test", sensitivity=0.76, specificity=0.92)
    one, two = (mm.fit("y ~ b", table, errors={"b": error}).summary() for error in (errors, same))
    pd.testing.assert_frame_equal(one, two, atol=2e-3)


def test_a_model_file_states_a_matrix_of_numeric_codes(data, tmp_path):
    rows = "\n".join(
        f"matrix.{k + 1} = {{ {', '.join(f'{j + 1} = {p:.2f}' for j, p in enumerate(row))} }}"
        for k, row in enumerate(MATRIX.to_numpy())
    )
    (tmp_path / "model.toml").write_text(
        f'formula = "y ~ C(g)"\n[errors.g]\nkind = "misclassified"\nmeasured = "r1"\n{rows}'
    )
    fit = mm.fit(data=data.assign(r1=data["r1"].cat.codes + 1), **mm.read_model(tmp_path / "model.toml"))
    labelled = mm.fit("y ~ g", data, errors={"g": ERRORS["known"]})
    np.testing.assert_allclose(fit.summary(), labelled.summary(), atol=1e-5)
    assert list(fit.true_values("g").columns) == [1, 2, 3, 4] == sorted(set(fit.impute(1)[0]["g"]))


def test_missing_codes_and_a_chosen_reference(data):
    table = data.assign(g=data["g"].map(dict(zip(LEVELS, [10, 20, 30, 50]))).astype(float))
    fit = mm.fit("ill ~ C(g, contr.treatment(30)) + z", table, family="binomial", missing="model")
    assert list(fit.ratio("g").index) == [f"g {code} vs 30" for code in (10, 20, 50)]
    labelled = mm.fit("ill ~ g + z", data, family="binomial", missing="model").ratio("g", start="light")
    np.testing.assert_allclose(fit.ratio("g"), labelled, rtol=0.02)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("ill ~ g", lambda: mm.Misclassified("r1"), r"Nothing identifies 'g~sensitivity\[never\]'.*`matrix`"),
        ("ill ~ g", lambda: mm.Misclassified("r1", sensitivity=0.9, specificity=0.9), "no one sensitivity"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=MATRIX.to_numpy()), "names its levels"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=MATRIX * 50), "sums to 50.*`counts`"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=MATRIX, counts=MATRIX), "give one of"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=MATRIX.iloc[:3]), "no row for its level 'heavy'"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=MATRIX.rename({"never": "Never"})), "has the level 'Never'"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=MATRIX * 0 + 0.25), "singular"),
        ("ill ~ g", lambda: mm.Misclassified("r1", matrix=1 * (MATRIX > 0.5), validation="gold"), "never rated"),
        ("ill ~ g", lambda: mm.Misclassified("code", validation="gold"), r"not binary.*write C\(g\)"),
        ("ill ~ g", lambda: mm.Missing(surrogates="w"), "takes no `surrogates`"),
        ("ill ~ g", lambda: mm.Missing("(z | code)"), "no random slope"),
        ("g ~ z", lambda: mm.Misclassified("r1", validation="gold"), "outcome 'g' has the levels"),
        ("ill ~ I(2 * g)", mm.Missing, "cannot be used as a number"),
        ("ill ~ C(g, levels=['never', 'light'])", mm.Missing, "has the level 'former'"),
    ],
)
def test_refusals(data, formula, error, message):
    with pytest.raises(mm.MismeasureError, match=message):
        mm.fit(formula, data.assign(code=data["r1"].cat.codes + 1), family="binomial", errors={"g": error()})


def test_too_many_levels_and_simex_are_refused(data):
    with pytest.raises(mm.ModelError, match="Too many levels of the true factor 'z'"):
        mm.fit("y ~ C(z)", data.assign(z=data["z"].where(data["y"] > 0)), missing="model")
    with pytest.raises(mm.ModelError, match="is binary or a factor"):
        mm.fit("y ~ x + g", data, method="simex", **options("known"))
