"""Simulated trials with markers that change over time. It does not use mismeasure."""

import numpy as np
import pandas as pd

SDS = np.array([1.0, 0.25, 0.8, 0.2])  # of the intercept and slope of x, and then of v
CORRELATIONS = np.array([[1, 0.3, -0.4, -0.1], [0.3, 1, -0.2, -0.4], [-0.4, -0.2, 1, 0.2], [-0.1, -0.4, 0.2, 1]])
END, STEPS = 8.0, 400


def current_value(t, x, v, z):
    """The log hazard at time t. `x` and `v` hold each path's intercept and slope."""
    return np.log(0.05) + 0.2 * np.log(t) + 0.8 * (x[0] + x[1] * t) - 0.4 * z


def trial(people=300, seed=0, log_hazard=current_value, rival=None, visits=8, late=False):
    """The people, and their visits about evenly spread over eight years, with readings w of x and u of v.

    Under a `rival` log hazard, `cause` is 2 where that event came first. If `late`, people enter by the second year.
    """
    rng = np.random.default_rng(seed)
    z, effects = rng.integers(2, size=people), rng.multivariate_normal(np.zeros(4), CORRELATIONS, people).T
    lines = effects * SDS[:, None] + [0.3 * z, 0.15 - 0.1 * z, 1 + 0 * z, -0.1 + 0 * z]
    entry = rng.uniform(0, 2, people) * late
    ends = [np.minimum(entry + rng.uniform(2, 20, people), END)]
    for hazard in filter(None, (log_hazard, rival)):
        left, end, width = rng.exponential(size=people), np.full(people, np.inf), (END - entry) / STEPS
        for step in range(STEPS):
            rate = np.exp(hazard(entry + (step + 0.5) * width, lines[:2], lines[2:], z))
            end = np.where((left > 0) & (left <= rate * width), entry + step * width + left / rate, end)
            left -= rate * width
        ends.append(end)
    exit, cause = np.min(ends, 0), np.argmin(ends, 0)
    times = entry + (np.arange(visits)[:, None] + rng.uniform(-0.3, 0.3, (visits, people))).clip(0) * END / visits
    times[0] = entry
    number, who = np.nonzero(times < exit)
    t = times[number, who]
    w, u = (rng.normal(lines[k, who] + lines[k + 1, who] * t, sd) for k, sd in ((0, 0.5), (2, 0.4)))
    columns = {"id": np.arange(people), "z": z, "g": rng.integers(2, size=people), "entry": entry, "exit": exit}
    table = pd.DataFrame(columns | {"cause": cause, "d": 1 * (cause == 1)})
    return table, pd.DataFrame({"id": who, "t": t, "w": w, "u": u})
