"""How often the 95% intervals of the population quantities hold their true values.

python benchmarks/population_coverage.py --rows 500 --repeats 400 [--skewed]
"""

import sys
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd

import mismeasure as mm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from populations import answers, people, truths


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--skewed", action="store_true")
    options = parser.parse_args()
    truth, tables = pd.Series(truths(options.skewed)), []
    for seed in range(options.repeats):
        data = people(np.random.default_rng(seed), options.rows, options.skewed)
        fit = mm.fit("y ~ x + z + group", data, family="binomial", errors={"x": mm.Classical(["w1", "w2"])})
        tables.append(answers(fit).set_axis(truth.index).assign(truth=truth))
    table = pd.concat(tables)
    table = table.assign(
        error=table["q50"] - table["truth"], covers=table["truth"].between(table["q2.5"], table["q97.5"])
    )
    groups = table.groupby(level=0, sort=False)
    figures = {
        "truth": truth,
        "bias": groups["error"].mean(),
        "spread": groups["error"].std(),
        "sd": groups["sd"].mean(),
    }
    print(pd.DataFrame(figures | {"coverage": groups["covers"].mean()}).round(3).to_string())


if __name__ == "__main__":
    main()
