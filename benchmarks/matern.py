"""The Matern field: its default mesh against the exact process, its speed, and coverage with monitors and homes.

python benchmarks/matern.py accuracy | speed | coverage [COUNT [INT_STRATEGY]]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mismeasure as mm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import processes

PLACE = ["east", "north"]
DESIGNS = [(450, 0.3, 0.5), (450, 0.15, 0.3)]  # locations, range and noise, for a field of sd one


def places(count, rng):
    return pd.DataFrame(rng.random((count, 2)), columns=PLACE)


def accuracy():
    """The largest distance of each parameter's summary from the dense process's, in its posterior sds."""
    for count, range_, noise in DESIGNS:
        rng = np.random.default_rng(count)
        data = places(count, rng).assign(z=rng.normal(size=count))
        data["y"] = rng.normal(0.5 * data.z + processes.draw(data[PLACE], range_, rng), noise)
        wide, spread, reach = mm.GaussianPrior(0, 5), mm.PCPrecision(3, 0.05), mm.PCRange(0.05, 0.05)
        priors = {"Intercept": wide, "z": wide, "sigma": spread, "sd(site)": spread, "range(site)": reach}
        found = mm.fit("y ~ z", data, effects={"site": mm.Matern(PLACE)}, priors=priors).summary().loc[list(priors)]
        grids = np.geomspace(0.3, 8, 60) * range_, np.geomspace(0.5, 6, 70), np.linspace(0.002, 1.6 * noise, 80)
        design = np.column_stack([np.ones(count), data.z])
        exact = processes.posterior(data[PLACE], design, data.y, (5.0, spread, spread, reach), *grids)
        print(
            f"{count} locations, range {range_}, noise {noise}\n{((found - exact) / exact[:, 1:2]).round(2)}",
            flush=True,
        )


def speed():
    """10,000 counts. The field is a sum of waves whose frequencies follow the Matern spectrum."""
    rng, waves = np.random.default_rng(0), 3000
    data = places(10_000, rng).assign(z=rng.normal(size=10_000))
    frequencies = rng.normal(size=(2, waves)) * 8**0.5 / 0.15 / np.sqrt(rng.chisquare(2, waves))
    field = np.cos(data[PLACE].to_numpy() @ frequencies + rng.uniform(0, 2 * np.pi, waves)).sum(1) * (2 / waves) ** 0.5
    data["y"] = rng.poisson(np.exp(0.5 + 0.3 * data.z + 0.7 * field))
    mm.fit("y ~ z", data[:50], family="poisson", effects={"site": mm.Matern(PLACE)}, int_strategy="eb")
    start = time.process_time()
    fit = mm.fit("y ~ z", data, family="poisson", effects={"site": mm.Matern(PLACE)})
    print(f"{fit.summary().round(3)}\n{time.process_time() - start:.1f} processor seconds")


def coverage(count=300, int_strategy="auto"):
    """50 monitors and 50 homes, under default priors. The true slope is 0.4."""
    hits = []
    for seed in range(int(count)):
        rng = np.random.default_rng(seed)
        every = places(100, rng)
        x, age = 10 + 2 * processes.draw(every, 0.4, rng), rng.normal(size=50)
        homes = every[:50].assign(age=age, y=rng.normal(0.4 * x[:50] + 0.3 * age, 1.0))
        error = mm.Classical("w", external=every[50:].assign(w=rng.normal(x[50:], 0.8)), field=mm.Matern(PLACE))
        fit = mm.fit("y ~ x + age", homes, errors={"x": error}, int_strategy=int_strategy)
        hits.append(
            [row["q2.5"] < 0.4 < row["q97.5"] for row in (fit.summary().loc["x"], fit.naive_summary().loc["x"])]
        )
        if len(hits) % 25 == 0 or len(hits) == int(count):
            joint, nearest = np.mean(hits, axis=0)
            print(f"{len(hits)} data sets: {joint:.1%} covered, and {nearest:.1%} by the nearest reading", flush=True)


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed, "coverage": coverage}[sys.argv[1]](*sys.argv[2:])
