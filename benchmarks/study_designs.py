"""Compare default fits with published results, and print the figures.

headline: NHANES III against Table 2 of Keogh and Bartlett. cervix: the prevalences of the OpenBUGS example.
pollutants: five censored pollutants of NHANES 2001-02 together. limits: Table 4.1 of the detection-limit paper.
All but the last read other people's data from SHARED. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Posterior means of the Bayesian analyses: of all rows, and of those with blood pressure and smoking recorded.
TABLE_2 = pd.DataFrame(
    {"all": [0.121, 0.47, 1.02, 0.25, 0.68], "complete": [0.114, 0.49, 0.87, 0.26, 0.50]},
    index=["sbp", "sex", "age", "smoke", "diabetes"],
)
ALLOWED = {False: 0.25, True: 0.25, None: 0.5}  # posterior sds from that table, by the `shift` of `headline`
CERVIX = pd.Series(
    {"prevalence[y=0]": 0.434, "prevalence[y=1]": 0.586, "sensitivity[y=0]": 0.567, "sensitivity[y=1]": 0.764}
)
POLLUTANTS = ["074", "099", "118", "156", "187"]  # PCBs, with 27% to 46% of values below the limit
TRUE_SLOPE = -0.335


def headline(shared: Path, shift: bool | None, rows: str = "all") -> pd.DataFrame:
    """With a stated `shift` this is the paper's model, and with None the default one, which the data widen."""
    data = pd.read_csv(shared / "oracles/public/nhanes_full/data.csv")
    errors = {"sbp": mm.Classical(["sbp1", "sbp2"], shift=shift)}
    options = {"errors": errors | {"smoke": mm.Missing()}} if rows == "all" else {"errors": errors, "missing": rows}
    fit = mm.fit(
        "Surv(t, d) ~ sbp + sex + age + smoke + diabetes", data, family="weibull", adapt=shift is None, **options
    )
    table = fit.summary().loc[TABLE_2.index].assign(published=TABLE_2[rows])
    return table.assign(distance=(table["mean"] - table["published"]).abs() / table["sd"])


def cervix(shared: Path) -> pd.DataFrame:
    """Bayes' rule turns the prospective model into the prevalences among cases and controls."""
    data = pd.read_csv(shared / "data/cervix_hsv.csv")
    errors = {"x": mm.Misclassified("w", validation="x", differential="y")}
    fit = mm.fit("y ~ x", data, family="binomial", errors=errors)
    draws = pd.DataFrame(fit.posterior.draws(20_000, np.random.default_rng(0)))
    share, risk = expit(draws["x~Intercept"]), [expit(draws["Intercept"] + x * draws["x"]) for x in (0, 1)]
    for y in (0, 1):
        unexposed, exposed = (p if y else 1 - p for p in risk)
        draws[f"prevalence[y={y}]"] = share * exposed / (share * exposed + (1 - share) * unexposed)
    table = pd.DataFrame({"mean": draws.mean().rename(lambda name: name.removeprefix("x~"))[CERVIX.index]})
    return table.assign(published=CERVIX, distance=(table["mean"] - CERVIX).abs())


def pollutants(shared: Path) -> pd.DataFrame:
    data, errors = pd.read_csv(shared / "data/nhanes0102_pops_telomere_lod.csv"), {}
    for code in POLLUTANTS:
        # A flagged cell holds its limit over the root of two.
        data[f"limit{code}"] = data[f"LBX{code}LA"] * np.sqrt(2)
        errors[f"LBX{code}LA"] = mm.Censored(f"limit{code}", flag=f"LBD{code}LC", transform="log")
    terms = [f"log({name})" for name in errors]
    return mm.fit(f"log(TELOMEAN) ~ {' + '.join(terms)} + age_cent + male", data, errors=errors).summary().loc[terms]


def censored_slope(seed: int, rows: int = 500) -> pd.Series:
    """One data set of Table 4.1, with the limit at the population's median."""
    rng = np.random.default_rng(seed)
    x = rng.normal(2.08, 0.25, rows)
    z = rng.normal(-3.187 + 0.652 * x, 0.65)
    y = rng.normal(-0.484 + TRUE_SLOPE * x - 0.11 * z, 0.59)
    data = {"y": y, "z": z, "x": np.where(x < 2.08, np.nan, x), "below": x < 2.08}
    return mm.fit("y ~ x + z", data, errors={"x": mm.Censored(2.08, flag="below")}).summary().loc["x"]


def limits(count: int) -> pd.Series:
    fits = pd.DataFrame([censored_slope(seed) for seed in range(count)])
    figures = {
        "bias": fits["mean"].mean() - TRUE_SLOPE,
        "bias_se": fits["mean"].sem(),
        "sd": fits["mean"].std(),
        "width": (fits["q97.5"] - fits["q2.5"]).mean(),
        "coverage": ((fits["q2.5"] < TRUE_SLOPE) & (fits["q97.5"] > TRUE_SLOPE)).mean(),
    }
    return pd.Series(figures)


def run(check: str, shared: Path, count: int) -> bool:
    start = time.perf_counter()
    if check == "headline":
        tables = {(rows, f"shift={s}"): headline(shared, s, rows) for rows in TABLE_2 for s in ALLOWED}
        table = pd.concat(tables)
        holds = all(tables[rows, f"shift={s}"]["distance"].max() < ALLOWED[s] for rows in TABLE_2 for s in ALLOWED)
    elif check == "cervix":
        table = cervix(shared)
        holds = table["distance"].max() < 0.02
    elif check == "pollutants":
        table = pollutants(shared)
        holds = time.perf_counter() - start < 60
    else:
        table = limits(count)
        holds = abs(table["bias"]) < 0.02 and 0.93 <= table["coverage"] <= 0.97
    print(f"{check}: {'met' if holds else 'MISSED'}, {time.perf_counter() - start:.1f} s")
    print(table.round(4).to_string(), end="\n\n", flush=True)
    return bool(holds)


if __name__ == "__main__":
    checks = ["headline", "cervix", "pollutants", "limits"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks, nargs="+", default=checks)
    parser.add_argument("--shared", type=Path, default=SHARED)
    parser.add_argument("--data-sets", type=int, default=1000)
    arguments = parser.parse_args()
    results = [run(check, arguments.shared, arguments.data_sets) for check in arguments.only]
    sys.exit(not all(results))
