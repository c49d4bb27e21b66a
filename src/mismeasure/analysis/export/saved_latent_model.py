"""A latent Gaussian model as the contents of a file. A component is stored once, and referred to by its number."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from mismeasure.analysis.export.saved_call import SavedCall
from mismeasure.exceptions import ModelError
from mismeasure.model import components, likelihoods
from mismeasure.model.copy import Copy, CopyTargetLikelihood
from mismeasure.model.latent_gaussian import LatentGaussianModel
from mismeasure.model.parameters import Parameter
from mismeasure.model.projector import LinearProjector
from mismeasure.study.families.categorical import beta_binomial, links, ordinal
from mismeasure.study.families.continuous import gamma, student
from mismeasure.study.families.counts import negative_binomial, zero_inflated
from mismeasure.study.spec.model_file import PRIORS

_FAMILIES = (beta_binomial, links, ordinal, gamma, student, negative_binomial, zero_inflated)
_BUILT_IN = [one for module in (components, likelihoods) for one in vars(module).values() if isinstance(one, type)]
_BUILT_IN += [one for module in _FAMILIES for name, one in vars(module).items() if name.endswith("Likelihood")]
CLASSES = [*filter(is_dataclass, _BUILT_IN), *PRIORS.values(), LinearProjector, Parameter, SavedCall]


def model_content(model: LatentGaussianModel, y: Any) -> dict[str, Any]:
    targets, listed = model.targets(), model.listed()
    copied = [copy.component for target in targets.values() for copy in target.copies]
    number = {part: k for k, part in enumerate(dict.fromkeys([*(part for group in listed for part in group), *copied]))}

    def of_copy(copy: Copy) -> dict[str, Any]:
        return {entry.name: getattr(copy, entry.name) for entry in fields(copy)} | {"component": number[copy.component]}

    return {
        "parts": list(number),
        "likelihoods": {name: _plain(target.likelihood) for name, target in targets.items()},
        "copies": [[of_copy(copy) for copy in target.copies] for target in targets.values()],
        "listed": [[number[part] for part in group] for group in listed],
        "projector": model.projector,
        "offsets": None if model.offset is None else model.each(model.offset, "offsets"),
        "responses": model.each(y, "responses"),
    }


def _plain(likelihood: Any) -> Any:
    """A user's likelihood need not be a dataclass."""
    return likelihood if is_dataclass(likelihood) else SavedCall(type(likelihood).__name__, dict(vars(likelihood)))


def restored_model(content: Mapping[str, Any], classes: Iterable[type]) -> tuple[LatentGaussianModel, Any]:
    """The model and its responses."""
    parts, known = content["parts"], {one.__name__: one for one in classes}
    targets = {
        name: CopyTargetLikelihood(
            _rebuilt(likelihood, known), [Copy(**copy | {"component": parts[copy["component"]]}) for copy in copies]
        )
        for (name, likelihood), copies in zip(content["likelihoods"].items(), content["copies"])
    }
    listed = [[parts[k] for k in group] for group in content["listed"]]
    return LatentGaussianModel(targets, listed, content["projector"], offset=content["offsets"]), content["responses"]


def _rebuilt(saved: Any, known: Mapping[str, type]) -> Any:
    if not isinstance(saved, SavedCall):
        return saved
    if saved.constructor not in known:
        raise ModelError(
            f"The file uses {saved.constructor!r}, and holds no code. Give that class: load(path, classes=[...])."
        )
    likelihood: Any = object.__new__(known[saved.constructor])
    vars(likelihood).update(saved.options)
    return likelihood
