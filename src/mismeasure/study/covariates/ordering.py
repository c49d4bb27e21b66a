"""The terms of each exposure model. Conditioning each true variable on those before it gives them a joint law."""

from collections.abc import Mapping

from mismeasure.exceptions import ModelError
from mismeasure.study import limits
from mismeasure.study.covariates.variable import Variable, assigned_name
from mismeasure.study.data.frames import Collapsed, Frame
from mismeasure.study.formula.expressions import FUNCTIONS, Call, Special, quoted
from mismeasure.study.formula.parser import Grouped, Product, TermFactor, Terms, names_in
from mismeasure.study.spec.specification import Specification


def exposure_terms(specification: Specification, variables: Mapping[str, Variable]) -> dict[str, Terms]:
    """In the order of conditioning. An outcome among the variables has the formula as its model, and is left out."""
    terms: dict[str, Terms] = {}
    for name in _order(specification, variables):
        law, earlier = variables[name].error.law, [variables[other] for other in terms]
        terms[name] = law.stated_terms
        if law.takes_default:
            default = law.default_terms(_default(variables[name], earlier, specification), variables[name])
            fixed = dict.fromkeys(sorted([*default.fixed, *terms[name].fixed], key=len))
            terms[name] = Terms(tuple(fixed), terms[name].groups)
    return terms


def _order(specification: Specification, variables: Mapping[str, Variable]) -> list[str]:
    """Those with levels first, then formula order. Before those come the ones that cannot be conditioned on others:
    a Berkson value, and one that rows share. What a variable is explicitly `given` always comes before it."""
    ordered: list[str] = []

    def visit(name: str, path: tuple[str, ...]) -> None:
        if name in path:
            cycle = " given ".join(map(repr, (*path[path.index(name) :], name)))
            raise ModelError(f"The exposure models form a cycle: {cycle}. Leave one of them out of a `given`.")
        if name in variables and name not in ordered:
            for other in variables[name].error.law.stated_terms.covariates:
                visit(other, (*path, name))
            ordered.append(name)

    def rank(name: str) -> tuple[int, bool, bool]:
        return variables[name].units.rows, not variables[name].error.law.assigned, not variables[name].levels

    names = [name for name in specification.covariates if name in variables and name not in specification.outcomes]
    for name in sorted(names, key=rank):
        visit(name, ())
    return ordered


def _default(variable: Variable, earlier: list[Variable], specification: Specification) -> Terms:
    """Every error-free term of the formula and every earlier true variable, where constant within a unit."""
    terms, units = specification.formula.terms, variable.units
    exact = [term for term in terms.fixed if term and not any(name in specification.errors for name in names_in(term))]
    main_effects = names_in(*(term for term in exact if len(term) == 1))
    strata = [name for name in terms.strata if name not in main_effects]
    many = [name for name in strata if has_many_levels(units.frame, name)]
    exact += [(TermFactor(f"C({name})", Special("C", (name,))),) for name in strata if name not in many]
    if isinstance(frame := units.frame, Collapsed):
        exact = [term for term in exact if all(map(frame.is_constant, names_in(term)))]
    true = [_conditioning_term(other) for other in earlier if units.index_into(other.units) is not None]
    true = [term for term in true if term[0].name not in {one[0].name for one in exact if len(one) == 1}]
    return Terms(((), *sorted([*exact, *true], key=len)))


def has_many_levels(frame: Frame, stratum: str) -> bool:
    """Such strata, as matched sets are, can have a random intercept, but not a coefficient each."""
    is_constant = not isinstance(frame, Collapsed) or frame.is_constant(stratum)
    return is_constant and len(frame.categories(stratum).levels) > limits.STRATA


def _conditioning_term(variable: Variable) -> Product:
    """A Berkson error is independent of the other covariates, so those depend on the assigned value alone."""
    if variable.is_factor and variable.levels and not isinstance(variable.levels[0], str):
        return (TermFactor(f"C({variable.name})", Special("C", (variable.name,))),)
    if (column := variable.error.law.assigned) is None:
        return on_own_scale(variable)
    return (TermFactor(f"log({column})" if variable.error.is_log else column, assigned_name(variable.name)),)


def spell_terms(terms: Terms) -> str:
    """As text that `given` takes."""

    def product(term: Product) -> str:
        return ":".join(quoted(f.name) if f.name == f.expression else f.name for f in term) or "1"

    def grouped(group: Grouped) -> str:
        bar, columns = "|" if group.correlated else "||", ":".join(map(quoted, group.columns))
        return f"({' + '.join(['0'] * (() not in group.terms) + [*map(product, group.terms)])} {bar} {columns})"

    return " + ".join([*map(product, terms.fixed), *map(grouped, terms.groups)])


def on_own_scale(variable: Variable) -> Product:
    name = variable.name
    if variable.error.is_log:
        return (TermFactor(f"log({name})", Call(FUNCTIONS["log"], (name,))),)
    return (TermFactor(name, name),)
