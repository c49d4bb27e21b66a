"""Simulation-based calibration of `mm.fit`, for each error kind and family.

    python benchmarks/calibration_sbc.py [--count 500] [--kinds censored ...] [--families cox ...] [--log sbc.jsonl]

Parameters are drawn from PRIORS, data from the model, and the fit is given the same priors. If the posterior is
exact, each parameter's rank among its draws is uniform and its 95% interval holds it 95% of the time. Coverage is also
checked for the first row's true value, unless it has levels or is known. A refusal depends only on the data, so leaving
those sets out biases nothing; they are counted all the same.

Cox regression is the one inexact case: its data have a Weibull hazard, and its baseline keeps the default priors.
"""

import argparse
import json
import time
import warnings
import zlib
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from simulated_studies import ALL_FAMILIES, ALL_KINDS, BINARY, EFFECTS, FACTORS, Plan, Simulation

import mismeasure as mm

ROWS = 200
DRAWS = 999
GROUPS = 25
LAWS: dict[Any, Any] = {
    mm.GaussianPrior: lambda rng, prior: rng.normal(prior.mean, prior.sd),
    mm.LogNormalPrior: lambda rng, prior: rng.lognormal(prior.mu, prior.sd),
    mm.BetaPrior: lambda rng, prior: rng.beta(prior.a, prior.b),
}
PRIORS: dict[str, Any] = {
    "Intercept": mm.GaussianPrior(0, 0.5),
    "x": mm.GaussianPrior(0, 0.6),
    "z": mm.GaussianPrior(0, 0.5),
    "sigma": mm.LogNormalPrior(0, 0.25),
    "shape": mm.LogNormalPrior(0.2, 0.25),
    "df": mm.LogNormalPrior(1.6, 0.4),
    "size": mm.LogNormalPrior(0.7, 0.5),
    "zero_share": mm.BetaPrior(3, 9),
    "overdispersion": mm.BetaPrior(3, 15),
    "cut[1]": mm.GaussianPrior(-1.5, 0.25),  # so far apart that they are all but never out of order
    "cut[2]": mm.GaussianPrior(0, 0.25),
    "cut[3]": mm.GaussianPrior(1.5, 0.25),
    "y~sensitivity": mm.BetaPrior(17, 3),
    "y~specificity": mm.BetaPrior(17, 3),
    "sd(g)": mm.LogNormalPrior(-0.7, 0.3),
    "sd(h)": mm.LogNormalPrior(-0.5, 0.5),
    "rho(h)": mm.GaussianPrior(0.4, 0.12),
    "phi(h)": mm.BetaPrior(3, 3),
    "x~Intercept": mm.GaussianPrior(0, 0.4),
    "x~z": mm.GaussianPrior(0, 0.4),
    "x~sigma": mm.LogNormalPrior(0, 0.25),
    "x~error_sd": mm.LogNormalPrior(-0.6, 0.3),
    "x~berkson_sd": mm.LogNormalPrior(-0.7, 0.3),
    "x~sensitivity": mm.BetaPrior(17, 3),
    "x~specificity": mm.BetaPrior(17, 3),
    **{f"x[T.{level}]": mm.GaussianPrior(0, 0.6) for level in "bc"},
    **{f"x[{level}]~{term}": mm.GaussianPrior(0, 0.4) for level in "bc" for term in ("Intercept", "z")},
    **{f"x~sensitivity[{level}]": mm.BetaPrior(17, 3) for level in "abc"},
    **{f"x~error_share[{pair}]": mm.BetaPrior(2, 2) for pair in ("a as b", "b as a", "c as a")},
    "q~Intercept": mm.GaussianPrior(0, 1),
    "q~x": mm.GaussianPrior(0.8, 0.25),
    "q~z": mm.GaussianPrior(0, 0.4),
    "q~sigma": mm.LogNormalPrior(-0.4, 0.25),
    "m~Intercept": mm.GaussianPrior(0, 1),
    "m~x": mm.GaussianPrior(1, 0.2),
    "m~z": mm.GaussianPrior(0, 0.4),
    "m~sigma": mm.LogNormalPrior(-0.4, 0.25),
}


def one_data_set(plan: Plan, seed: int) -> dict[str, Any]:
    """Each parameter's rank, as a fraction, and whether its 95% interval holds it; or why there is no fit."""
    rng = np.random.default_rng([zlib.crc32(f"{plan.kind} {plan.family} {plan.groups}{plan.effect}".encode()), seed])
    study = Simulation(plan, lambda name: LAWS[type(PRIORS[name])](rng, PRIORS[name]), rng)
    unused = ("Intercept", "shape") if plan.family == "cox" else ()
    truth = {name: value for name, value in study.truth.items() if name not in unused}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            fit = mm.fit(**study.arguments, priors={name: PRIORS[name] for name in truth})
            table, draws = fit.summary(), fit.posterior.draws(DRAWS, rng)
            first = None if plan.kind in BINARY + FACTORS else fit.true_values("x").iloc[0]
    except (mm.DataError, mm.ModelError) as error:
        return {"seed": seed, "outcome": "refused", "message": str(error)}
    except Exception as error:
        return {"seed": seed, "outcome": "failed", "message": repr(error)}
    ranks = {name: ((draws[name] < value).sum() + rng.random()) / (DRAWS + 1) for name, value in truth.items()}
    low, high = table["q2.5"], table["q97.5"]
    covered = {name: bool(low[name] <= value <= high[name]) for name, value in truth.items() if name in table.index}
    if first is not None and first["sd"] > 0:
        covered["true value"] = bool(first["q2.5"] <= study.x[0] <= first["q97.5"])
    return {"seed": seed, "outcome": "fitted", "ranks": ranks, "covered": covered}


def calibrate(plan: Plan, count: int) -> dict[str, Any]:
    """`coverage` and `uniformity`, a Kolmogorov-Smirnov p-value, have an entry for each parameter."""
    start = time.process_time()
    sets = [one_data_set(plan, seed) for seed in range(count)]
    fitted = [found for found in sets if found["outcome"] == "fitted"]
    ranks, covered = (pd.DataFrame([found[key] for found in fitted]) for key in ("ranks", "covered"))
    return {
        "kind": plan.kind + (" + (1 | g)" if plan.groups else "") + (f" + {plan.effect}" if plan.effect else ""),
        "family": plan.family,
        "outcomes": dict(Counter(found["outcome"] for found in sets)),
        "unfitted": [found for found in sets if found["outcome"] != "fitted"],
        "coverage": covered.astype(float).mean().to_dict(),
        "intervals": covered.count().to_dict(),
        "uniformity": {name: stats.kstest(ranks[name], "uniform").pvalue for name in ranks},
        "seconds": time.process_time() - start,
    }


def report(cells: list[dict[str, Any]]) -> None:
    """Some exact intervals fall outside 93-97% by chance, so their number is set beside its expectation."""
    rows = [
        (cell["kind"], cell["family"], name, cell["intervals"][name], share, cell["uniformity"].get(name))
        for cell in cells
        for name, share in cell["coverage"].items()
    ]
    table = pd.DataFrame(rows, columns=["kind", "family", "name", "count", "coverage", "uniformity"])
    print("\nCoverage of the slope of x, or of its last level, in percent")
    print(
        (
            100 * table[table["name"].isin(["x", "x[T.c]"])].pivot(index="kind", columns="family", values="coverage")
        ).round(1)
    )
    count, hits = table["count"], (table["count"] * table["coverage"]).round()
    least, most, law = np.ceil(0.93 * count - 1e-9), np.floor(0.97 * count + 1e-9), stats.binom(count, 0.95)
    table["exactness"] = np.minimum(2 * np.minimum(law.cdf(hits), law.sf(hits - 1)), 1)
    print("\nData sets:", dict(sum((Counter(cell["outcomes"]) for cell in cells), Counter())))
    print(f"Coverage of all {len(table)} parameters: {table['coverage'].mean():.2%}")
    print(f"Monte Carlo sd of one coverage: {np.sqrt(0.95 * 0.05 / count.median()):.2%}")
    outside, expected = (~hits.between(least, most)).sum(), (law.cdf(least - 1) + law.sf(most)).sum()
    print(f"Outside 93-97%: {outside}, where exact intervals would give {expected:.1f}")
    for test in ("exactness", "uniformity"):
        worst, small = table.loc[table[test].idxmin()], (table[test].dropna() < 0.05).mean()
        print(
            f"Test of {test}: p < 0.05 for {small:.1%}; least p {worst[test]:.2g} ({worst['name']}, {worst['kind']}, "
            f"{worst['family']}), or {min(worst[test] * table[test].count(), 1):.2g} after Bonferroni's correction"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--kinds", nargs="+", choices=list(ALL_KINDS), default=list(ALL_KINDS))
    parser.add_argument("--families", nargs="+", choices=ALL_FAMILIES, default=ALL_FAMILIES)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--grouped", action="store_true", help=f"add a random intercept with {GROUPS} levels")
    parser.add_argument("--effects", nargs="+", choices=list(EFFECTS), default=[""], help="add each of these in turn")
    parser.add_argument("--log", type=Path, help="append a line of JSON for each kind and family")
    options, cells = parser.parse_args(), []
    for kind, effect, family in product(options.kinds, options.effects, options.families):
        cell = calibrate(
            Plan(kind, family, options.rows, groups=GROUPS * options.grouped, effect=effect), options.count
        )
        cells.append(cell)
        shares = cell["coverage"].values()
        print(
            f"{cell['kind']:25}{family:32}{cell['outcomes']}  coverage {min(shares):.1%} to {max(shares):.1%}  "
            f"least p of uniformity {min(cell['uniformity'].values()):.3f}  {cell['seconds']:.1f} s",
            *cell["unfitted"],
            flush=True,
        )
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(cell), file=log)
    report(cells)


if __name__ == "__main__":
    main()
