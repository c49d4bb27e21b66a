"""`load`: any saved result, by the kind that its file names."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from mismeasure.options import checked_options
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import PathLike

# For each kind, its newest format version and the module whose `restore(stored, classes)` rebuilds it.
KINDS = {
    "fit": (2, "mismeasure.analysis.result"),
    "classical fit": (2, "mismeasure.analysis.estimated"),  # it holds a study as a fit does, so shares its versions
    "latent Gaussian model": (1, "mismeasure.analysis.inla"),
    "calibration": (1, "mismeasure.calibration.result"),
}


@checked_options
def load(path: PathLike, *, classes: Iterable[type] = ()) -> Any:
    """A result that was written by its `save` method.

    The file holds no code. If the model used components or priors of your own, list their `classes`.
    """
    stored = netcdf.read(path, {kind: version for kind, (version, _) in KINDS.items()})
    with netcdf.as_damage(path):
        return import_module(KINDS[stored.kind][1]).restore(stored, tuple(classes))
