"""Coverage of a finite population's slope, over informative, stratified, clustered samples from it.

    python benchmarks/survey_coverage.py [--count 500] [--family binomial] [--methods bayes ml rc]

One population of 360,000 is made, whose clusters differ in level and in slope. Each sample takes two clusters from
each of 15 strata, as NHANES does, and in them people with a chance that depends on their outcome and exposure. The
exposure is seen only through two noisy readings, of which half the people have the second. The target is the slope
that the whole population's true exposures give.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm

STRATA, CLUSTERS, PEOPLE = 15, 120, 200  # clusters in a stratum, and people in a cluster
DRAWN, ERROR_SD = 2, 0.7
DESIGN = mm.Survey(weights="weight", strata="stratum", clusters="cluster")


def population(family: str, rng: np.random.Generator) -> pd.DataFrame:
    cluster = np.arange(STRATA * CLUSTERS).repeat(PEOPLE)
    stratum, size = cluster // CLUSTERS, len(cluster)

    def shared(sd: float) -> np.ndarray:
        return rng.normal(0, sd, STRATA * CLUSTERS)[cluster]

    z = rng.normal(size=size)
    true = 0.3 * z + shared(0.3) + rng.normal(size=size)
    eta = -0.5 + shared(0.25) + (0.6 + shared(0.15)) * true + 0.3 * z + 0.02 * stratum
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    chance = (0.15 + 0.01 * stratum) * (1 + 1.5 * ((y > 0.5) & (true > 0)))
    return pd.DataFrame({"stratum": stratum, "cluster": cluster, "true": true, "z": z, "y": y, "chance": chance})


def sample(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    clusters = np.concatenate([k * CLUSTERS + rng.choice(CLUSTERS, DRAWN, replace=False) for k in range(STRATA)])
    listed = people.iloc[(PEOPLE * clusters[:, None] + np.arange(PEOPLE)).ravel()]
    drawn = listed[rng.random(len(listed)) < listed["chance"]]
    first, second = rng.normal(drawn["true"], ERROR_SD, (2, len(drawn)))
    second[rng.random(len(drawn)) < 0.5] = np.nan
    return drawn.assign(w1=first, w2=second, weight=CLUSTERS / DRAWN / drawn["chance"]).drop(columns="true")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--family", choices=["gaussian", "binomial"], default="binomial")
    parser.add_argument("--methods", nargs="+", default=["bayes", "ml", "rc"])
    options, rng = parser.parse_args(), np.random.default_rng(0)
    people, start = population(options.family, rng), time.process_time()
    target = mm.fit("y ~ true + z", people, family=options.family, method="ml").summary().loc["true", "mean"]
    fits = {method: {"method": method, "design": DESIGN} for method in options.methods}
    fits["ml, ignoring the design"] = {"method": "ml"}
    model, rows = {"family": options.family, "errors": {"x": mm.Classical(["w1", "w2"])}}, []
    for seed in range(options.count):
        data = sample(people, rng)
        for label, own in fits.items():
            slope = mm.fit("y ~ x + z", data, seed=seed, **model, **own).summary().loc["x"]
            rows.append((label, slope["mean"] - target, slope["sd"], slope["q2.5"] <= target <= slope["q97.5"]))
    found = pd.DataFrame(rows, columns=["fit", "error", "sd", "covered"]).groupby("fit", sort=False)
    columns = {"bias": ("error", "mean"), "spread": ("error", "std"), "sd": ("sd", "mean")}
    print(f"The population's slope is {target:.3f}; {options.count} samples, {time.process_time() - start:.0f} s")
    print(found.agg(**columns, coverage=("covered", "mean")).round(3))


if __name__ == "__main__":
    main()
