"""Fits in format 1, as the arguments that build the same model now."""

from dataclasses import make_dataclass
from inspect import signature
from typing import Any

from mismeasure.analysis.export.saved_call import SavedCall
from mismeasure.model.parameters import Parameter
from mismeasure.study.covariates.ordering import on_own_scale, spell_terms
from mismeasure.study.covariates.variable import assigned_name
from mismeasure.study.formula.parser import Grouped, Terms
from mismeasure.study.spec.error_models import CONSTRUCTORS
from mismeasure.study.study import Study

_FIELDS = (
    "kind measured sd shift validation surrogates instruments berkson_sd berkson_ratio intercept slope limit flag "
    "lower sensitivity specificity given by transform precision_weights differential readings external calibration "
    "method reader"
)
CLASSES = (make_dataclass("ErrorModel", _FIELDS.split()),)  # one structure then held every kind of error model


def arguments(content: dict[str, Any]) -> dict[str, Any]:
    given = content["arguments"]
    if given["family"] == "cox":  # whose baseline always had constant pieces
        family = SavedCall("cox", {"pieces": given["pieces"] or "auto", "format_1": True})
        given = {**given, "family": family, "pieces": None}
    return {**given, "errors": {name: _call(vars(error)) for name, error in given["errors"].items()}}


def with_old_defaults(given: dict[str, Any], study: Study, saved: list[Parameter]) -> dict[str, Any] | None:
    """The arguments with every `given` stated as that format's defaults had it, if they differ from today's.

    A true variable was conditioned on a Berkson variable's true value, and had a random intercept for each grouping
    by which its measurements differed.
    """
    names, errors, formula = {parameter.name for parameter in saved}, dict(given["errors"]), study.specification.formula
    true = {assigned_name(name): on_own_scale(variable) for name, variable in study.variables.items()}
    groupings = dict.fromkeys(group.columns for group in formula.terms.groups)
    for name, terms in study.given.items():
        if study.variables[name].error.law.terms is None:
            fixed = tuple(true.get(str(term[0].expression), term) if term else term for term in terms.fixed)
            groups = tuple(Grouped(((),), one) for one in groupings if f"{name}~sd({':'.join(one)})" in names)
            if (old := Terms(fixed, groups)) != terms:
                call = errors.get(name, SavedCall("Missing", {}))
                errors[name] = SavedCall(call.constructor, call.options | {"given": spell_terms(old)})
    return None if errors == given["errors"] else {**given, "errors": errors}


def _call(fields: dict[str, Any]) -> SavedCall:
    constructor = fields["kind"].title()
    if constructor == "Berkson":
        fields = {**fields, "sd": fields["berkson_sd"]}
    accepted = signature(CONSTRUCTORS[constructor]).parameters
    return SavedCall(constructor, {name: value for name, value in fields.items() if name in accepted})
