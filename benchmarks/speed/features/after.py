"""What follows a fit."""

import io
from collections.abc import Callable
from functools import partial
from operator import methodcaller

import numpy as np

import mismeasure as mm
from speed.features.feature import Feature, clustered, on_fit
from speed.recipes.simulate import lattice
from speed.studies import Design, cohort, generate, new_folder


def predicting(design: Design, call: str = "predict", **options: object) -> Feature:
    def feature(rows: int, seed: int) -> Callable[[], object]:
        fit = mm.fit(**generate(design, rows, seed))
        return partial(getattr(fit, call), generate(design, rows, seed + 1)["data"], **options)

    return feature


def pooling(rows: int, seed: int) -> Callable[[], object]:
    completed = mm.fit(**generate(cohort, rows, seed)).impute(5, seed=seed)
    return partial(mm.pool, [mm.fit("y ~ x + z", data, family="binomial") for data in completed])


def loading(rows: int, seed: int) -> Callable[[], object]:
    path = new_folder() / "fit.nc"
    mm.fit(**generate(cohort, rows, seed)).save(path)
    return lambda: mm.load(path).summary()


def plot(kind: str, fit: mm.Fit) -> None:
    fit.plot(kind).savefig(io.BytesIO(), format="png")


FEATURES: dict[str, Feature] = {
    "printout": on_fit(str),
    "ratio": on_fit(lambda fit: fit.ratio("x")),
    "curve": on_fit(lambda fit: fit.curve("x")),
    "table": on_fit(lambda fit: str(fit.table())),
    **{call: on_fit(methodcaller(call, "x")) for call in ("quantiles", "density", "reliability", "categories")},
    "share": on_fit(lambda fit: fit.share("x", above=1)),
    "standardise": on_fit(lambda fit: fit.standardise("x", [-1, 0, 1])),
    "random_effects: clusters of 5": on_fit(lambda fit: fit.random_effects("id"), clustered),
    "predict": predicting(cohort),
    "predict: new outcomes": predicting(cohort, scale="outcome"),
    "predict: clusters of 5": predicting(clustered),
    "predict: Besag, Poisson": predicting(lattice),
    "survival: Cox, three times": predicting(partial(cohort, family="cox"), "survival", times=np.arange(1, 4) / 2),
    "loo": on_fit(mm.Fit.loo),
    "loo: clusters of 5": on_fit(mm.Fit.loo, clustered),
    "loo: Besag, Poisson": on_fit(mm.Fit.loo, lattice),
    "log_marginal_likelihood": on_fit(lambda fit: fit.log_marginal_likelihood),
    "check": on_fit(mm.Fit.check),
    "draws: 4,000": on_fit(mm.Fit.draws),
    "draws: 200 with true values": on_fit(lambda fit: fit.draws(200, include=["x"])),
    "to_arviz": on_fit(mm.Fit.to_arviz),
    "impute: 20": on_fit(mm.Fit.impute),
    "pool: 5 fits": pooling,
    "save": on_fit(lambda fit: fit.save(new_folder() / "fit.nc")),
    "load": loading,
    **{
        f"plot: {kind}": on_fit(partial(plot, kind))
        for kind in ("estimates", "marginals", "true_values", "curve", "checks")
    },
    "report": on_fit(lambda fit: fit.report(new_folder() / "fit.html")),
}
