"""Latent components, one to a file."""

from mismeasure.model.components.base import Block, Component
from mismeasure.model.components.fixed_effects import FixedEffects
from mismeasure.model.components.gmrf.ar1 import AR1
from mismeasure.model.components.gmrf.besag import Besag
from mismeasure.model.components.gmrf.bym2 import BYM2
from mismeasure.model.components.gmrf.generic import Generic
from mismeasure.model.components.gmrf.rw1 import RW1
from mismeasure.model.components.gmrf.rw2 import RW2
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent
from mismeasure.model.components.iid import IID
from mismeasure.model.components.intercept import Intercept
from mismeasure.model.components.meb import MEB
from mismeasure.model.components.mec import MEC
from mismeasure.model.components.spatial.matern import Matern
from mismeasure.model.components.spatial.mesh import Mesh

__all__ = [
    "AR1",
    "BYM2",
    "IID",
    "MEB",
    "MEC",
    "RW1",
    "RW2",
    "Besag",
    "Block",
    "Component",
    "FixedEffects",
    "Generic",
    "Intercept",
    "Matern",
    "Mesh",
    "Structure",
    "StructuredComponent",
]
