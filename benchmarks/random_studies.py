"""Fits randomly drawn valid studies under the default priors, looking for a crash, a NaN or false convergence.

    python benchmarks/random_studies.py [--count 1000] [--first 0] [--log fits.jsonl]
    python benchmarks/random_studies.py --seed 17 [--referee]

False convergence is judged twice. Every fit is set against the parameters that made its data. Those that put one over
FAR sds away, and every `--every`th study, are also set against a long run on finer quadrature: Hamiltonian chains that
start from a cloud wider than the answer under test, and then 150,000 importance draws around all that they found.
"""

import argparse
import json
import signal
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri
from simulated_studies import BINARY, EFFECTS, FAMILIES, KINDS, TERMS, Plan, Simulation

import mismeasure as mm
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.sampling.hmc import run_chains
from mismeasure.inference.sampling.importance import Sampler, weighted_sample

STRUCTURED = 1000
FAR = 5.0
LEAST_EVENTS = 5  # expected
EFFECTIVE = 4000  # draws from the chains
AGREEMENT = 0.25  # sds, in the median and both ends of the 95% interval of every parameter
REFEREE_COST = 2500  # of one evaluation; a long run on a larger model takes minutes


def draw_study(seed: int) -> Simulation:
    """Seeds from STRUCTURED up add a crossed or structured effect."""
    rng = np.random.default_rng([8, seed])
    kind, family = str(rng.choice(list(KINDS))), str(rng.choice(FAMILIES))
    rows, reliability = round(log_uniform(rng, 30, 5000)), rng.uniform(0.3, 0.99)
    rate = log_uniform(rng, max(0.005, LEAST_EVENTS / rows), 0.6)
    level = {"gaussian": rng.normal(0, 10), "binomial": logit(rate), "poisson": np.log(log_uniform(rng, rate, 1e4))}
    error_sd, slope = np.sqrt(1 / reliability - 1), rng.uniform(0.4, 1.2)
    values = {
        "Intercept": level.get(family, np.log(rate)),
        "x": rng.uniform(-1, 1) * (rng.random() > 0.1),
        "z": rng.normal(0, 0.4),
        "x:z": rng.normal(0, 0.2),
        "I(x ** 2)": rng.uniform(-0.2, 0.05),
        "sigma": log_uniform(rng, 0.2, 3),
        "shape": log_uniform(rng, 0.5, 3),
        "sd(g)": rng.uniform(0, 1),
        "x~Intercept": rng.uniform(-1.5, 1) if kind in BINARY else 0.0,
        "x~z": rng.uniform(-0.6, 0.6),
        "x~sigma": 1.0,
        "x~error_sd": error_sd,
        "x~berkson_sd": error_sd * (1 if "berkson" in kind else 0.5),
        "x~sensitivity": rng.uniform(0.65, 0.99),
        "x~specificity": rng.uniform(0.65, 0.99),
        "q~Intercept": rng.normal(),
        "q~x": slope,
        "q~z": rng.normal(0, 0.3),
        "q~sigma": slope * rng.uniform(0.3, 1.5),
        "m~Intercept": rng.normal(),
        "m~x": rng.uniform(0.5, 1.5),
        "m~z": rng.normal(0, 0.3),
        "m~sigma": rng.uniform(0.3, 1),
    }
    plan = Plan(
        kind,
        family,
        rows,
        share=rng.uniform(max(0.1, 15 / rows), 0.9),
        groups=round(log_uniform(rng, 5, rows / 4)) if rng.random() < 0.12 else 0,
        trials=round(log_uniform(rng, 2, 500)) if family == "binomial" and rng.random() < 0.3 else 1,
        limit=float(ndtri(rng.uniform(0.05, 0.7))),
        term=str(rng.choice(list(TERMS))) if kind not in BINARY and rng.random() < 0.1 else "",
    )
    if seed >= STRUCTURED:
        effect, side = str(rng.choice(list(EFFECTS))), round(log_uniform(rng, 3, min(np.sqrt(rows) - 1, 20)))
        groups = round(log_uniform(rng, 5, rows / 4)) if effect == "iid" else plan.groups
        plan = replace(plan, effect=effect, side=side, groups=groups)
        values |= {"sd(h)": rng.uniform(0, 1.2), "rho(h)": rng.uniform(-0.3, 0.95), "phi(h)": rng.uniform(0, 1)}
    return Simulation(plan, values.__getitem__, rng)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def distances(summary: pd.DataFrame, truth: dict[str, float]) -> pd.Series:
    """The truth's distance from each median, in units of that side's half interval over 1.96."""
    gap = (pd.Series(truth) - summary["q50"]).dropna()
    side = summary.loc[gap.index]
    return (1.96 * gap / (side["q97.5"].where(gap > 0, side["q2.5"]) - side["q50"])).abs()


def referee(fit: Any) -> dict[str, Any]:
    """The largest gaps from a long run: in sds for a median or interval end, and as a share of an sd."""
    posterior, rng = fit.posterior, np.random.default_rng(1)
    target, used = LogPosterior(posterior.model), posterior.target.resolution
    target.resolution = used._replace(**{kind: getattr(used, kind) + 1 for kind in target.kinds})
    cloud = posterior.points(posterior.draws(1024, rng))
    cloud = 1.5 * cloud - 0.5 * np.median(cloud, axis=0)
    points = run_chains(target, cloud[np.isfinite(target.evaluate(cloud)[0])], EFFECTIVE, 100_000)[0]
    sampler = Sampler(target, weighted_sample(points, np.ones(len(points)), 0.0, 0))
    for power in (0.5, 2, 3) * 3:
        sampler.extend(16_384)
        sampler.adapt(power)
    weights, draws, table = sampler.weights, target.coordinates.reported(sampler.points), posterior.summary()
    sds = np.sqrt(weights @ (draws - weights @ draws) ** 2)
    quantiles = np.quantile(draws, [0.025, 0.5, 0.975], axis=0, weights=weights, method="inverted_cdf")
    gaps = (table[["q2.5", "q50", "q97.5"]] - quantiles.T).abs().max(axis=1) / sds
    return {
        "gap": gaps.max(),
        "gap_in": gaps.idxmax(),
        "sd_gap": (table["sd"] / sds - 1).abs().max(),
    } | sampler.checks()


def examine(seed: int, seconds: float = 0, refereed: bool = False, show: bool = False) -> dict[str, Any]:
    """Fit one study and give its verdict. `seconds` limits its processor time, if it is not zero."""
    study = draw_study(seed)
    found: dict[str, Any] = {"seed": seed} | {
        k: getattr(study.plan, k) for k in ("kind", "family", "rows", "groups", "term", "effect")
    }
    start = time.process_time()
    try:
        with time_limit(seconds), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = mm.fit(**study.arguments)
            summary = fit.summary()
            found["seconds"] = time.process_time() - start
            values = fit.true_values("x")
    except TimeoutError:
        return found | {"verdict": "unfinished", "seconds": seconds}
    except (mm.DataError, mm.ModelError) as error:
        return found | {"verdict": "refused", "message": str(error)}
    except Exception as error:
        if show:
            raise
        verdict = "gave up" if isinstance(error, mm.ConvergenceError) else "crash"
        return found | {"verdict": verdict, "message": repr(error), "seconds": time.process_time() - start}
    if show:
        print(study.plan, summary.assign(truth=pd.Series(study.truth)), fit.posterior.record, sep="\n")
    if not (np.isfinite(summary).all(axis=None) and np.isfinite(values).all(axis=None)):
        return found | {"verdict": "not finite"}
    away, record = distances(summary, study.truth), fit.posterior.record
    found |= {"rule": record["rule"], "away": away.max(), "away_in": away.idxmax(), "covered": bool(away["x"] < 1.96)}
    found |= {"message": str(caught[0].message)} if caught else {}
    if (refereed or away.max() > FAR) and (show or fit.posterior.target.cost < REFEREE_COST):
        found |= referee(fit)
    faults = {
        "disagrees": found.get("gap", 0) > AGREEMENT,
        "far": away.max() > FAR and "gap" not in found,
        "unverified": not record["verified"],
        "warned": bool(caught),
    }
    return found | {"verdict": next((name for name, holds in faults.items() if holds), "sound")}


def report(results: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(results)
    print("verdicts:", dict(Counter(table["verdict"])))
    print("rules:", dict(Counter(table["rule"].dropna())))
    print("processor seconds:", table["seconds"].quantile([0.5, 0.9, 0.99, 1]).round(2).to_dict())
    print(f"95% intervals that hold the true slope: {table['covered'].dropna().mean():.1%}")
    if "gap" in table:
        gaps = table["gap"].dropna()
        print(
            f"against long runs: {len(gaps)} fits, median of the largest gap {gaps.median():.2f} sd, most "
            f"{gaps.max():.2f}; largest error of an sd {table['sd_gap'].max():.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--every", type=int, default=20, help="make a long run on every such study")
    parser.add_argument("--seconds", type=float, default=0, help="stop a fit after this much processor time")
    parser.add_argument("--log", type=Path, help="append a line of JSON for each study")
    parser.add_argument("--seed", type=int, help="show one study")
    parser.add_argument("--referee", action="store_true", help="make a long run on that study")
    options = parser.parse_args()
    if options.seed is not None:
        print(examine(options.seed, options.seconds, options.referee, show=True))
        return
    results = []
    for seed in range(options.first, options.first + options.count):
        results.append(found := examine(seed, options.seconds, seed % options.every == options.every - 1))
        line = json.dumps({key: round(v, 3) if isinstance(v, float) else v for key, v in found.items()})
        if found["verdict"] != "sound":
            print(line, flush=True)
        if options.log:
            with options.log.open("a") as log:
                print(line, file=log)
    report(results)


if __name__ == "__main__":
    main()
