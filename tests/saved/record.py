"""Writes sample files, and beside each the figures that it gave: python tests/saved/record.py FOLDER

Run it once for each released format, with that release installed. Keep the files that are small and new in
kind. They are never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mismeasure as mm

ROWS = 160


def cohort():
    """The true values are skewed and follow the week and the age at entry, which a later default might take up."""
    rng = np.random.default_rng(12)
    week, entry, c = np.arange(ROWS) // 8, rng.uniform(0, 2, ROWS).round(2), rng.normal(size=ROWS)
    x = rng.lognormal(0, 0.6, ROWS) + 0.6 * np.sin(week / 3) + 0.3 * entry
    dose, smoker, level = rng.normal(0.7 * c, 0.7), rng.binomial(1, 0.4, ROWS), rng.lognormal(0, 1, ROWS)
    follow_up = np.ceil(20 * rng.exponential(np.exp(1 - 0.5 * x))) / 20
    said = np.where(rng.random(ROWS) < 0.85, smoker, 1 - smoker)
    columns = {
        "w1": rng.normal(x, 0.5),
        "w2": np.where(rng.random(ROWS) < 0.6, rng.normal(x, 0.5), np.nan),
        "y": rng.normal(np.sin(x) + 0.3 * c, 0.4),
        "count": rng.poisson(np.exp(0.3 * x + 0.5 * np.cos(week / 3)) * rng.gamma(3, 1 / 3, ROWS)),
        "case": rng.binomial(1, 1 / (1 + np.exp(0.5 - 1.2 * smoker))),
        "grouped": rng.normal(0.5 * x + rng.normal(size=20)[week], 0.5),
        "entry": entry,
        "exit": entry + np.minimum(follow_up, 2),  # some of these are tied but for rounding
        "died": 1 * (follow_up < 2),
        "centre": rng.choice(["north", "south", "west"], ROWS),
        "digits": rng.choice(["01", "02", "04"], ROWS),
        "single": rng.normal(6, 0.6, ROWS).round(1).astype("f4"),
        "week": week,
        "dose": dose,
        "response": rng.normal(0.5 * rng.normal(dose, 0.7) + 0.5 * c),
        "c": np.where(rng.random(ROWS) < 0.1, np.nan, c),
        "level": [f"{value:.2f}" if value > 0.7 else "<0.7" for value in level],
        "outcome": rng.normal(0.3 * level),
        "said": said,
        "checked": np.where(rng.random(ROWS) < 0.4, smoker, np.nan),
    }
    return pd.DataFrame(columns, pd.RangeIndex(100, 100 + ROWS, name="person"))


def models():
    read = {"x": mm.Classical(["w1", "w2"])}
    berkson = {"x": mm.Berkson("dose", sd=0.7), "c": mm.Missing()}
    smoker = {"smoker": mm.Misclassified("said", validation="checked")}
    return {
        "spline": {"formula": "y ~ bs(x, df=4) + entry", "errors": read},
        "cox": {"formula": "Surv(entry, exit, died) ~ x + strata(centre)", "family": "cox", "errors": read},
        "weibull": {"formula": "Surv(entry, exit, died) ~ x", "family": "weibull", "errors": read},
        "structured": {"formula": "count ~ x", "family": "poisson", "errors": read, "effects": {"week": mm.RW1()}},
        "clusters": {"formula": "grouped ~ x + (1 | week)", "errors": read},
        "berkson-and-missing": {"formula": "response ~ x + c", "errors": berkson},
        "censored": {"formula": "outcome ~ level", "errors": {"level": mm.Censored()}},
        "misclassified": {"formula": "case ~ smoker + centre", "family": "binomial", "errors": smoker},
        "column-types": {"formula": "y ~ digits + I(single >= 5.7) + c", "missing": "model"},
    }


def wider_models():
    """Those that format 2 added."""
    skewed = {"x": mm.Classical(["w1", "w2"], classes="skewed", unequal=True)}
    paired = {"x": mm.Classical("w1", sd=0.5), "c": mm.Classical(sd=0.3)}
    return {
        "skewed-and-dispersed": {"formula": "count ~ x", "family": "negative_binomial", "errors": skewed},
        "correlated": {"formula": "y ~ x + c", "errors": paired, "correlated_errors": {("x", "c"): 0.3}},
    }


def projected():
    """Lognormal times, which a Weibull model needs a frailty to impute for."""
    rng = np.random.default_rng(15)
    x = rng.normal(size=5 * ROWS)
    data = {"w1": rng.normal(x, 0.8), "w2": rng.normal(x, 0.8), "t": rng.lognormal(-x, 0.8), "d": np.ones(len(x))}
    fit = mm.fit("Surv(t, d) ~ x", data, family="weibull", errors={"x": mm.Classical(["w1", "w2"])})
    assert fit.imputer
    return fit


def substudy():
    rng = np.random.default_rng(13)
    true, subject = rng.normal(150, 28, 60), np.tile(np.arange(60), 2)
    lines = {"new": (0, 1, 8), "old": (6, 0.9, 9)}
    values = {name: rng.normal(a + b * true[subject], sd) for name, (a, b, sd) in lines.items()}
    return pd.concat(pd.DataFrame({"subject": subject, "method": name, "value": v}) for name, v in values.items())


def figures(result):
    """What users read off a result, as plain lists."""
    if isinstance(result, mm.Calibration):
        tables = {"summary": result.summary(), "applied": result.apply(substudy().tail(5))}
    else:
        tables = {"summary": result.summary(), "predicted": result.predict().head(5)}
        tables |= {f"true {name}": result.true_values(name).head(12) for name in result.study.variables}
    return {name: {"index": list(map(str, t.index)), "values": t.to_numpy().tolist()} for name, t in tables.items()}


def main(folder):
    results = {name: mm.fit(data=cohort(), **model) for name, model in (models() | wider_models()).items()}
    results["projected"] = projected()
    results["calibration"] = calibration = mm.calibrate({"machine": substudy()}, "new", subject_effects=False)
    rows = substudy().query("method == 'old'").head(60).assign(y=lambda d: d.value / 50 + np.sin(d.subject))
    results["calibrated"] = mm.fit("y ~ x", rows, errors={"x": mm.Calibrated(calibration, "value")})
    for name, result in results.items():
        result.save(folder / f"{name}.nc")
        (folder / f"{name}.json").write_text(json.dumps(figures(result)) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
