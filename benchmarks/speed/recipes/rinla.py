"""Time an installed R-INLA on a case. Needs Rscript with INLA.

One error-prone covariate with no `given` terms uses R-INLA's own mec or meb model. Anything else
is the stacked joint model with `copy` of Muff et al. (2015). Default settings, two threads.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from speed.recipes.case import Case, factors, terms

EXACT = "list(initial = 14, fixed = TRUE)"
RUN = """
suppressMessages(library(INLA))
d <- as.list(read.csv("stack.csv"))
{setup}
times <- NULL
for (i in seq_len({repeats})) {{
  wall <- system.time(r <- inla(Y ~ -1 + {formula}, data = d, family = c({families}),
    Ntrials = d$trials, scale = d$scale, offset = d$off, control.family = list({controls}),
    control.fixed = list(mean = list({means}), prec = list({precisions})), num.threads = "2:1"))
  times <- c(times, wall[["elapsed"]])
}}
writeLines(format(median(times), digits = 8), "seconds.txt")
"""


class Unsupported(Exception):
    pass


def hyper(prior, start, log_precision=True):
    ((kind, value),) = prior.items()
    internal = (lambda sd: -2 * np.log(sd)) if log_precision else float
    if kind == "fixed":
        return f"list(initial = {internal(value)}, fixed = TRUE)"
    name, a, b = {
        "gaussian": ("gaussian", value[0], value[1] ** -2),
        "lognormal": ("gaussian", 10 * value[0], (10 * value[1]) ** -2),
        "gamma_precision": ("loggamma", *value),
        "pc_precision": ("pc.prec", *value),
    }[kind]
    return f'list(prior = "{name}", param = c({a}, {b}), initial = {internal(start)}, fixed = FALSE)'


class Stack:
    """The equations of a joint model, one under the other."""

    def __init__(self, case):
        self.case, self.blocks, self.families, self.controls = case, [], [], []
        self.fixed, self.formula, self.copies = {}, [], []

    def equation(self, y, family="gaussian", sd=None, start=1.0, control=None, **columns):
        self.blocks.append({f"y{len(self.blocks)}": y} | columns)
        self.families.append(family)
        if sd:
            control = f"prec = {hyper(self.case.priors[sd], start)}"
        self.controls.append(f"list(hyper = list({control}))" if control else "list()")
        return self.blocks[-1]

    def add(self, block, prefix, names, rows, index):
        for term in names:
            true = [v for v in factors(term) if v in self.case.errors]
            weight = np.ones(len(self.case.data))
            for v in (v for v in factors(term) if v not in true):
                weight = weight * self.case.column(v)
            if len(true) > 1:
                raise Unsupported("a term that is not linear in the true covariate")
            if true:
                self.copy(block, prefix + term, true[0], index[true[0]][rows], weight[rows])
            else:
                key = f"b{len(self.fixed)}"
                self.fixed[key], block[key] = prefix + term, weight[rows]

    def copy(self, block, name, source, index, weight):
        key = f"c{len(self.copies)}"
        block[key], block[key + "w"] = index + 1, weight
        beta = hyper(self.case.priors[name], 0.5, False) if name else "list(fixed = TRUE, initial = 1)"
        self.copies.append(f'f({key}, {key}w, copy = "{source}_", hyper = list(beta = {beta}))')

    def latent(self, name, size):
        self.formula.append(
            f'f({name}_, {name}_w, model = "iid", values = 1:{size}, '
            "hyper = list(prec = list(initial = -15, fixed = TRUE)))"
        )


def native(stack, outcome, name, error):
    case, p = stack.case, stack.case.priors
    w = case.column(error["measured"][0])
    scale = case.column(error["sd"]) ** -2 if "sd" in error else case.column(1)
    outcome["w"], outcome["s"] = w, scale
    sd = f"{name}~{'berkson' if error['kind'] == 'berkson' else 'error'}_sd"
    parts = [
        f"beta = {hyper(p[name], 0.5, False)}",
        f"prec.u = {hyper({'fixed': 1.0} if 'sd' in error else p[sd], w.std() / 2)}",
    ]
    if error["kind"] == "classical":
        parts += [
            f"mean.x = {hyper(p[name + '~Intercept'], w.mean(), False)}",
            f"prec.x = {hyper(p[name + '~sigma'], w.std())}",
        ]
    model = "meb" if error["kind"] == "berkson" else "mec"
    stack.formula.append(f'f(w, model = "{model}", values = w, scale = s, hyper = list({", ".join(parts)}))')


def joint(stack, name, error, index):
    case, kind = stack.case, error["kind"]
    first = case.levels(error.get("by"))[1]
    units, one = np.arange(len(first)), np.ones(len(first))
    readings = [case.column(c)[first] for c in error.get("measured", [])]
    spread = np.nanstd(readings[0] if readings else case.column(error.get("validation", name)))
    known = f"prec = {hyper({'fixed': 1.0}, 1)}" if "sd" in error else None
    scale = (case.column(error["sd"]) ** -2 if known else case.column(1))[first]
    stack.latent(name, len(first))

    def at(source, sign=1, times=1):
        return {source + "_": np.tile(units + 1, times), source + "_w": sign * np.tile(one, times)}

    if kind == "berkson":
        stack.equation(
            readings[0],
            sd=None if known else f"{name}~berkson_sd",
            start=spread / 2,
            control=known,
            scale=scale,
            **at(name),
        )
        return
    source = name
    if kind == "mixture":
        source = name + "L"
        stack.latent(source, len(first))
        stack.equation(0 * one, sd=f"{name}~berkson_sd", start=spread / 2, **at(name), **at(source, -1))
    given = terms(error.get("given", ""))
    block = stack.equation(0 * one, sd=f"{name}~sigma", start=0.8 * spread, **at(source, -1))
    stack.add(block, f"{name}~", given, first, index)
    if readings:
        stack.equation(
            np.concatenate(readings),
            sd=None if known else f"{name}~error_sd",
            start=spread / 2,
            control=known,
            scale=np.tile(scale, len(readings)),
            **at(source, times=len(readings)),
        )
    if kind == "missing" or "validation" in error:
        stack.equation(case.column(error.get("validation", name))[first], control=f"prec = {EXACT}", **at(name))
    for role, of in (("instruments", source), ("surrogates", name)):
        for c in error.get(role, []):
            values = case.column(c)[first]
            block = stack.equation(values, sd=f"{c}~sigma", start=np.nanstd(values) / 2)
            stack.add(block, f"{c}~", given, first, index)
            stack.copy(block, f"{c}~{name}", of, units, one)


def equations(case):
    stack, rows = Stack(case), np.arange(len(case.data))
    for name, error in case.errors.items():
        if error["kind"] in ("censored", "misclassified") or (
            error["kind"] == "missing" and case.data[name].nunique() == 2
        ):
            raise Unsupported("a true covariate that is not Gaussian")
    y = case.column(case.response[0])
    extra = {"trials": case.column(case.spec.get("trials", 1)), "off": case.column(case.spec.get("offset", 0))}
    if case.family == "weibull":
        shape = f"alpha = {hyper(case.priors['shape'], 0.0, False)}"
        outcome = stack.equation(y, "weibullsurv", control=shape, event=case.column(case.response[1]), **extra)
    else:
        outcome = stack.equation(
            y, case.family, "sigma" if case.family == "gaussian" else None, np.nanstd(y) / 2, **extra
        )
    index = {name: case.levels(error.get("by"))[0] for name, error in case.errors.items()}
    name, error = next(iter(case.errors.items()), (None, {}))
    simple = (
        len(case.errors) == 1
        and len(error.get("measured", [])) == 1
        and set(error) <= {"kind", "measured", "sd", "given"}
        and not error.get("given")
        and [t for t in case.terms if name in factors(t)] == [name]
        and case.data[error["measured"][0]].is_unique
    )
    stack.add(outcome, "", [t for t in case.terms if not (simple and t == name)], rows, index)
    if simple:
        native(stack, outcome, name, error)
    else:
        for name, error in case.errors.items():
            joint(stack, name, error, index)
    for name, effect in case.effects.items():
        outcome[f"e_{name}"] = case.levels(name)[0] + 1
        options = "" if effect["kind"] == "iid" else ", scale.model = TRUE, constr = TRUE"
        options += ", cyclic = TRUE" if effect.get("cyclic") else ""
        options += ", graph = graph" if "graph" in effect else ""
        prior = hyper(case.priors[f"sd({name})"], 0.3)
        stack.formula.append(f'f(e_{name}, model = "{effect["kind"]}"{options}, hyper = list(prec = {prior}))')
    return stack


def build(case, folder):
    """Write the stacked data in the folder, and return the fields of RUN."""
    stack = equations(case)
    table = pd.concat(map(pd.DataFrame, stack.blocks), ignore_index=True)
    table = table.dropna(how="all", subset=[f"y{k}" for k in range(len(stack.blocks))])
    table = table.assign(scale=table.get("scale", 1.0)).fillna({"scale": 1.0, "off": 0.0, "trials": 1.0})
    table.to_csv(folder / "stack.csv", index=False)
    responses = [f"d$y{k}" for k in range(len(stack.blocks))]
    if case.family == "weibull":
        responses[0] = "inla.surv(d$y0, d$event)"
    setup = f"d$Y <- list({', '.join(responses)})" if responses[1:] else f"d$Y <- {responses[0]}"
    for effect in case.effects.values():
        if "graph" in effect:
            setup += (
                f'\ne <- read.csv("{(case.folder / effect["graph"]).resolve()}")'
                "\ngraph <- sparseMatrix(c(e[[1]], e[[2]]), c(e[[2]], e[[1]]), x = 1)"
            )
    gaussians = {key: case.priors[name]["gaussian"] for key, name in stack.fixed.items()}
    return {
        "setup": setup,
        "formula": " + ".join([*stack.fixed, *stack.formula, *stack.copies]),
        "families": ", ".join(f'"{f}"' for f in stack.families),
        "controls": ", ".join(stack.controls),
        "means": ", ".join(f"{k} = {m}" for k, (m, _) in gaussians.items()),
        "precisions": ", ".join(f"{k} = {s**-2}" for k, (_, s) in gaussians.items()),
    }


def installed_version():
    """That of R-INLA, or None."""
    if not shutil.which("Rscript"):
        return None
    asked = subprocess.run(["Rscript", "-e", 'cat(format(packageVersion("INLA")))'], capture_output=True, text=True)
    return None if asked.returncode else asked.stdout.strip()


def seconds(case_folder, repeats):
    """The median wall time of `inla()`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "fit.R").write_text(RUN.format(repeats=repeats, **build(Case(case_folder), folder)))
        subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return float((folder / "seconds.txt").read_text())
