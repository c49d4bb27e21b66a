"""Default fits of the studies in departures.py, against the same regression on the true values.

    python benchmarks/widening.py [names] [--rows 2000] [--repeats 40] [--written]

The target is the mean estimate on the true values. Bias is the mean gap to each study's own such estimate, in posterior
sds. Times are processor seconds. --written adds the bias and the time with adapt=False.
"""

import argparse
import time

import numpy as np
import pandas as pd
from departures import STUDIES, simulate

import mismeasure as mm


def timed(arguments: dict, coefficient: str) -> dict:
    start = time.process_time()
    fit = mm.fit(**arguments)
    row = fit.summary().loc[coefficient]
    return {**row, "seconds": time.process_time() - start, "widened": bool((fit.imputer or fit).study.widenings)}


def judge(name: str, rows: int, repeats: int, with_written: bool) -> str:
    studies = [simulate(name, seed, rows) for seed in range(repeats)]

    def fits(arguments) -> pd.DataFrame:
        return pd.DataFrame([timed(arguments(study), study.coefficient) for study in studies])

    ideal, found = fits(lambda study: study.ideal())["mean"], fits(lambda study: study.arguments)
    covered = np.mean((found["q2.5"] < ideal.mean()) & (ideal.mean() < found["q97.5"]))
    text = (
        f"{name:26} bias {(found['mean'] - ideal).mean() / found['sd'].mean():5.2f}  coverage {covered:4.0%}  "
        f"widened {found['widened'].mean():6.1%}  median {found['seconds'].median():.3f} s  "
        f"longest {found['seconds'].max():.2f} s"
    )
    if with_written:
        plain = fits(lambda study: study.arguments | {"adapt": False})
        bias = (plain["mean"] - ideal).mean() / plain["sd"].mean()
        text += f"  as written: bias {bias:5.1f}, median {plain['seconds'].median():.3f} s"
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(STUDIES))
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--written", action="store_true")
    options = parser.parse_args()
    for name in options.names:
        print(judge(name, options.rows, options.repeats, options.written), flush=True)
