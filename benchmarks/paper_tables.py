"""Reproduce Tables 1 to 5 of the mixture paper and Table 4.1 of the detection-limit paper, with the Bayesian fit added.

    python benchmarks/paper_tables.py --workers 2

Each of our figures has the printed one beside it. A star marks a gap of more than three Monte Carlo errors.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import parallel_config
from paper_tables_designs import ASSUMED, Cell, cells
from paper_tables_printed import DETECTION, MIXTURE

import mismeasure as mm

SLOW = ("simex", "bayes")
ROUNDING = 0.0005  # the papers print three decimals


def run(cell: Cell, seed: int, labels: list[str], sets: int, cache: Path | None) -> mm.Simulation:
    path = cache and cache / f"{cell.name} {'+'.join(labels)} {sets}.csv"
    if path and path.exists():
        rows = pd.read_csv(path)
        failed = rows["reason"].notna()
        return mm.Simulation(cell.truth, tuple(labels), rows[~failed], rows[failed])
    started, methods = time.perf_counter(), {label: cell.methods[label] for label in labels}
    options = {"truth": cell.truth, "methods": methods, "repeats": sets, "seed": seed, **cell.options}
    result = mm.simulate(cell.formula, cell.generate, **options)
    print(
        f"Table {cell.name}: {sets} data sets by {', '.join(labels)} in {time.perf_counter() - started:.0f} s",
        flush=True,
    )
    if path:
        pd.concat([result.estimates, *[result.failures] * bool(len(result.failures))]).reindex(
            columns=[*result.estimates.columns, "reason"]
        ).to_csv(path, index=False)
    return result


def as_variances(result: mm.Simulation) -> mm.Simulation:
    """Table 2 gives each sd as a variance, which is also the scale of our intervals."""
    table = result.estimates.copy()
    spreads = [name for name in result.truth if name.endswith(("sigma", "_sd"))]
    chosen = table["parameter"].isin(spreads)
    table.loc[chosen, "sd"] *= 2 * table.loc[chosen, "mean"]
    table.loc[chosen, ["mean", "q2.5", "q50", "q97.5"]] **= 2
    return replace(result, estimates=table, truth={n: v**2 if n in spreads else v for n, v in result.truth.items()})


def printed_figures() -> dict[tuple[str, str, str], list[float]]:
    """By cell, parameter and method. The cells of Table 2 are those of Table 1."""
    figures = {}
    for table, *setting, parameter, method, a, b, c, d in map(str.split, MIXTURE.strip().splitlines()):
        figures[" ".join(["1" if table == "2" else table, *setting]), parameter, method] = list(
            map(float, (a, b, c, d))
        )
    for share, method, *values in map(str.split, DETECTION.strip().splitlines()):
        figures[f"4.1 {share}", "x", method] = list(map(float, values))
    return figures


def set_beside(cell: Cell, result: mm.Simulation, printed: dict) -> list[dict]:
    """A gap's Monte Carlo error counts both studies, taking the paper's fits to vary as ours do."""
    rows, names = [], ["bias", "sd", "width" if cell.table == "4.1" else "se", "coverage"]
    for (method, parameter), ours in as_variances(result).summary().iterrows():
        is_nuisance = parameter not in ("Intercept", "x")
        theirs = printed.get((cell.name, parameter, method))
        if theirs is None and is_nuisance and not (method == "bayes" and (cell.name, parameter, "eee") in printed):
            continue
        for figure, value in zip(names, theirs or [np.nan] * 4):
            spread = ours[f"{figure}_mc"] * ours["fits"] ** 0.5
            if figure == "coverage":
                pooled = np.average([ours[figure], value], weights=[ours["fits"], cell.sets])
                spread = np.sqrt(pooled * (1 - pooled))
            error = spread * np.sqrt(1 / ours["fits"] + 1 / cell.sets)
            place = {"table": "2" if is_nuisance else cell.table, "cell": cell.name.partition(" ")[2]}
            place |= {"parameter": parameter, "figure": figure, "method": method, "fits": ours["fits"]}
            gap = max(abs(ours[figure] - value) - ROUNDING, 0) / max(error, 1e-12)
            rows.append(place | {"failed": ours["failed"], "ours": ours[figure], "printed": value, "gap": gap})
    return rows


def report(figures: pd.DataFrame) -> None:
    compared = figures.dropna(subset="printed").assign(missed=lambda table: table["gap"] > 3)
    beside = [f" ({row.printed:.3f}){'*' if row.gap > 3 else ' '}" for row in compared.itertuples()]
    text = figures["ours"].map("{:.3f}".format) + pd.Series(beside, compared.index).reindex(figures.index).fillna("")
    for table, rows in figures.assign(text=text).groupby("table"):
        wide = rows.pivot_table("text", ["cell", "parameter", "figure"], "method", "first", "", sort=False)
        print(f"\nTable {table}: ours (printed)\n{wide.to_string()}")
    print("\nFigures beyond three Monte Carlo errors, and figures compared")
    print(compared.groupby(["table", "method"], sort=False)["missed"].agg(["sum", "size"]).sort_index().to_string())
    coverage = figures[figures["figure"] == "coverage"]
    print("\nFits that succeeded and failed")
    print(coverage[coverage["parameter"] == "x"].groupby(["table", "method"])[["fits", "failed"]].sum().to_string())
    right = coverage[
        (coverage["method"] == "bayes") & (coverage["parameter"] == "x") & ~coverage["table"].isin(ASSUMED)
    ]
    for table, rows in [*right.groupby("table"), ("all", right)] if len(right) else ():
        share, count = np.average(rows["ours"], weights=rows["fits"]), rows["fits"].sum()
        print(f"Bayesian coverage of the slope, table {table}: {share:.1%} of {count:,.0f} fits")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", nargs="+", default=[""], help="beginnings of names, such as 4.1 or '3 0.5 0.2 0.3'")
    parser.add_argument("--only", nargs="+", choices=["fast", *SLOW], default=["fast", *SLOW], help="which methods")
    parser.add_argument("--sets", type=int, help="data sets a cell, in place of the papers' 400 and 1,000")
    parser.add_argument("--slow-sets", type=int, help="the same for SIMEX and Bayes in the mixture tables")
    parser.add_argument("--full-simex", action="store_true", help="50 simulations and 30 resamples, as in the paper")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a folder that keeps finished cells; empty it after any change")
    parser.add_argument("--csv", type=Path, help="also write every figure to this file")
    arguments = parser.parse_args()
    simex = {"simulations": 50, "resamples": 30} if arguments.full_simex else {"simulations": 2, "se": "sandwich"}
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    rows, printed = [], printed_figures()
    with parallel_config(n_jobs=arguments.workers):
        for seed, cell in enumerate(cells(simex)):
            for group in (
                arguments.only if any(f"{cell.name} ".startswith(f"{n} ".lstrip()) for n in arguments.cells) else ()
            ):
                labels = [label for label in cell.methods if (label if label in SLOW else "fast") == group]
                fewer = arguments.slow_sets if group in SLOW and cell.table != "4.1" else None
                if labels:
                    result = run(cell, seed, labels, fewer or arguments.sets or cell.sets, arguments.cache)
                    rows += set_beside(cell, result, printed)
    if not rows:
        parser.error("no cell has those names and methods")
    report(pd.DataFrame(rows))
    if arguments.csv:
        pd.DataFrame(rows).to_csv(arguments.csv, index=False)


if __name__ == "__main__":
    main()
