"""Joint models on simulated trials: the coverage of the association's interval, and the growth of time and memory.

python benchmarks/joint_models.py coverage [TRIALS]
python benchmarks/joint_models.py growth [PEOPLE ...]
"""

import resource
import sys
import time
from pathlib import Path

import pandas as pd

import mismeasure as mm

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from trials import trial

ASSOCIATION = 0.8


def fit(people: pd.DataFrame, visits: pd.DataFrame, method: str = "bayes") -> mm.Fit | mm.EstimatedFit:
    marker = mm.Trajectory("w", readings=visits, by="id", time="t", given="t * z + (1 + t | id)")
    return mm.fit("Surv(exit, d) ~ x + z", people, family="cox", errors={"x": marker}, method=method)


def coverage(trials: int = 500) -> None:
    """300 people, with a Weibull hazard that the Cox model is not told of."""
    rows = {
        (method, seed): fit(*data, method).summary().loc["x"]
        for seed, data in ((seed, trial(300, seed)) for seed in range(trials))
        for method in ("naive", "rc", "bayes")
    }
    table = pd.DataFrame(rows).T
    table["covers"] = (table["q2.5"] < ASSOCIATION) & (table["q97.5"] > ASSOCIATION)
    table["error"] = table["mean"] - ASSOCIATION
    columns = {
        "bias": ("error", "mean"),
        "spread": ("error", "std"),
        "sd": ("sd", "mean"),
        "covers": ("covers", "mean"),
    }
    print(table.groupby(level=0).agg(**columns).round(3))


def growth(*sizes: int) -> None:
    """About six visits each. The peak of memory is that of the process so far, so the sizes should rise."""
    fit(*trial(200))
    for size in sizes or (1_000, 10_000, 100_000):
        people, visits = trial(size)
        wall, processor = time.perf_counter(), time.process_time()
        result = fit(people, visits)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        peak, (mean, sd) = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, result.summary().loc["x"][:2]
        print(
            f"{size:>9,} people, {len(visits):>9,} visits: {wall:.1f} s ({processor:.1f} s of processor), "
            f"{peak:.2f} GB, {result.record['evaluations']} evaluations; association {mean:.4f} (sd {sd:.4f})",
            flush=True,
        )


if __name__ == "__main__":
    {"coverage": coverage, "growth": growth}[sys.argv[1]](*map(int, sys.argv[2:]))
