"""Whether each field's mesh is fine enough for the range that was found."""

from collections.abc import Iterator

from mismeasure.model.priors import Prior
from mismeasure.presentation.checks import OK, WARNING, Finding
from mismeasure.results.posterior import Posterior
from mismeasure.study.study import Study

LEAST_EDGES = 6  # to a range: with fewer, estimates moved by over a tenth of an sd from the exact process's


def mesh_findings(study: Study, posterior: Posterior) -> Iterator[Finding]:
    for name, effect in study.effects.items():
        if effect.source and effect.component and (edge := effect.component.block.edge):
            _, reach, *_ = (study.parameters[parameter.name] for parameter in effect.component.block.parameters)
            range_ = posterior.summary([reach.name])["q50"].item() if isinstance(reach.prior, Prior) else reach.prior
            text = f"Its range is about {range_ / edge:.1f} edges of the mesh, which are {edge:.3g} long."
            if range_ >= LEAST_EDGES * edge:
                yield Finding(f"Mesh of {name}", OK, text)
            else:
                remedy = f"That is coarse: fit again with Matern(..., edge={range_ / (2 * LEAST_EDGES):.2g})."
                yield Finding(f"Mesh of {name}", WARNING, f"{text} {remedy}")
