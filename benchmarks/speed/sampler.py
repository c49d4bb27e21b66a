"""The reference cases against NumPyro's NUTS, run live."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

from references import figures

from speed import stored
from speed.cases import warm_seconds
from speed.isolation import isolated
from speed.settings import Settings
from speed.tables import Row, Skipped, Table

CASES = ("framingham", "replicates_logistic", "replicates_weibull", "lattice_mismeasured")
EFFECTIVE, WARMUP = 1000, 500


def _sample(settings: Settings, folder: Path) -> tuple[float, float, dict]:
    from speed.recipes.nuts import sample

    return sample(folder, settings.size(EFFECTIVE), WARMUP, settings.seed, settings.clock)


def measure(settings: Settings, case: str) -> Row:
    if not find_spec("numpyro"):
        raise Skipped("NumPyro needs the `benchmark` extra")
    ours, reference = warm_seconds(settings, case), figures(case, "nuts")["parameters"]
    compiling, sampling, draws = isolated(_sample, settings, stored.folder(case))
    error = max(abs(draws[name].mean() - want["mean"]) / want["sd"] for name, want in reference.items())
    row = {"draws": len(draws["Intercept"]), "mean error": error, "compiling (s)": compiling, "sampling (s)": sampling}
    return row | {
        "mismeasure (s)": ours,
        "times faster": sampling / ours,
        "with compiling": (compiling + sampling) / ours,
    }


def table(settings: Settings) -> Table:
    method = f"""One NUTS chain on the same model and priors, with non-centred true values and a dense mass matrix for
        the parameters. Sampling covers {WARMUP} warm-up steps and the draws until every parameter has an effective
        sample size of {settings.size(EFFECTIVE):,}. The mean error is the chain's worst against the stored long run,
        in posterior sds."""
    columns = ["case", "draws", "mean error", "compiling (s)", "sampling (s)", "mismeasure (s)"]
    columns += ["times faster", "with compiling"]
    return Table("Against NumPyro", method, columns, {case: partial(measure, settings, case) for case in CASES})
