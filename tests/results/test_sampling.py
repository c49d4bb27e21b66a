import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm
from mismeasure.inference import draw_latents
from mismeasure.results.sampling import even_points, joint_latents


def test_a_field_drawn_from_its_interpolated_outline_is_the_one_drawn_at_every_point():
    rng = np.random.default_rng(0)
    a, b = rng.integers(12, size=(2, 1500))
    y = rng.binomial(1, expit(rng.normal(-1, 0.7, 12)[a] + rng.normal(0, 0.7, 12)[b]))
    fit = mm.fit("y ~ (1 | a) + (1 | b)", pd.DataFrame({"y": y, "a": a, "b": b}), family="binomial")
    posterior, names = fit.posterior, list(fit.study.shared)
    assert posterior.target.field
    points = even_points(posterior, 256)
    got = joint_latents(posterior.target, points, names, np.random.default_rng(1))
    want = draw_latents(posterior.target, points, np.random.default_rng(1), names)
    for name in names:
        np.testing.assert_allclose(got[name], want[name], atol=0.02 * want[name].std(0).min())
