"""The one description of a model that the engine fits.

A model is a set of tables. Each row of a table has its own latent values and one observation of each of the table's
equations. Links bring in values from other tables and from Gaussian fields. The description says nothing of how the
latent values are integrated out: `inference.plan` decides that.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.parameters import Derived, Parameter
from mismeasure.model.roles import Role

Scalar: TypeAlias = str | float  # the name of a parameter or a derived value, or a constant


@dataclass(frozen=True, eq=False)
class Latent:
    """A true value or random effect for each row of a table. Its law is an equation whose response is its name.

    `guess` holds a finite rough value for each row, and `scale` the rough spread of the values over rows.
    `known` holds the exact value where there is one and NaN elsewhere. A value that is not known lies between `lower`
    and `upper` (infinite where unbounded), and the law's density is integrated over that range alone.
    With `classes`, the value is one of the whole numbers below that count, and is summed over: two for a binary one.
    """

    name: str
    guess: Array
    scale: float = 1.0
    known: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    classes: int = 0

    @property
    def is_plain(self) -> bool:
        """Whether it ranges over the whole line."""
        return not self.classes and self.lower is None and self.upper is None

    @property
    def is_factor(self) -> bool:
        return self.classes > 2


@dataclass(frozen=True, eq=False)
class Function:
    """A factor that is not linear: `evaluate(*values, *columns)`, elementwise on arrays that broadcast.

    `values` are those of `variables`. `columns` hold one entry for each row of the table, and are subset with it.
    One column of a basis may give `basis`: a function like `evaluate` that returns all the columns along a new first
    axis, and its own position there. Columns whose such functions are equal are then evaluated together.
    """

    variables: tuple[str, ...]
    evaluate: Callable[..., Numeric]
    columns: tuple[Array, ...] = ()
    basis: tuple[Callable[..., Numeric], int] | None = None


@dataclass(frozen=True, eq=False)
class Term:
    """coefficient * weight * the product of the factors. A factor is a variable's name, or a `Function`."""

    coefficient: Scalar
    factors: tuple[str | Function, ...]
    weight: Array | None = None

    @property
    def variables(self) -> list[str]:
        return [name for f in self.factors for name in ((f,) if isinstance(f, str) else f.variables)]


@dataclass(frozen=True, eq=False)
class Equation:
    """response ~ likelihood(offset + design @ coefficients + terms), in each row of a table.

    The response is data, with NaN where nothing was observed, or the name of one of the table's own latents; the
    likelihood is then Gaussian, unless that latent has classes. Everything else must be finite in observed rows.
    `hyperparameters` gives a scalar, or a tuple of names for a vector, for each of the likelihood's hyperparameters;
    the priors that the likelihood itself holds are not read. A Gaussian "sigma" must be above zero, and the terms of
    `log_sd` are added to its logarithm. `owner` is the true variable that the equation describes, if there is one.
    """

    name: str
    likelihood: Likelihood
    response: Array | str
    design: Array | None = None
    coefficients: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()
    offset: Array | None = None
    hyperparameters: Mapping[str, Scalar | tuple[str, ...]] = field(default_factory=dict)
    log_sd: tuple[Term, ...] = ()
    role: Role = Role.OUTCOME
    owner: str = ""

    @property
    def variables(self) -> set[str]:
        """The latent values that it reads or explains."""
        names = {name for term in (*self.terms, *self.log_sd) for name in term.variables}
        return names | {self.response} if isinstance(self.response, str) else names

    @property
    def scalars(self) -> set[Scalar]:
        own = (s for value in self.hyperparameters.values() for s in (value if isinstance(value, tuple) else (value,)))
        return {*self.coefficients, *(term.coefficient for term in (*self.terms, *self.log_sd)), *own}


@dataclass(frozen=True, eq=False)
class Link:
    """The variable `name` in this table: `source[index]`, or else `matrix @ source` for a sparse matrix.

    `source` names a latent of another table, or a field. One that is not plain must be read by nested rows alone.
    """

    name: str
    source: str
    index: Array | None = None
    matrix: Any = None


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that are independent given the parameters and the linked values.

    `weights` are positive sampling weights. Each multiplies the log integral of its row's unit, so rows that are linked
    must have the same one. Either every table of a model has them, or none does.
    """

    name: str
    rows: int
    equations: tuple[Equation, ...]
    latents: tuple[Latent, ...] = ()
    links: tuple[Link, ...] = ()
    weights: Array | None = None


@dataclass(frozen=True, eq=False)
class Field:
    """A zero-mean Gaussian Markov random field with precision Q = sum_k weights(*parameters)[k] * structures[k].

    `structures` are symmetric sparse matrices. `weights` and `log_determinant` take floats. The field lives on the
    subspace `constraints @ u = 0` (a sparse matrix, or None), and `log_determinant` is that of Q in an orthonormal
    basis of the subspace, leaving out the last `flat` nodes, which have no prior. `pins` are nodes, one for each null
    direction of Q, such that Q is positive definite once they are held at zero. Given a square sparse `basis`, the
    values that links read and that are reported are `basis @ u`.
    """

    name: str
    structures: tuple[Any, ...]
    parameters: tuple[Scalar, ...]
    weights: Callable[..., Any]
    log_determinant: Callable[..., float]
    constraints: Any = None
    pins: tuple[int, ...] = ()
    flat: int = 0
    scale: float = 1.0
    basis: Any = None

    @property
    def size(self) -> int:
        return int(self.structures[0].shape[0])


@dataclass(frozen=True, eq=False)
class Model:
    """Names of tables, of equations and of parameters are each unique in a model. So are those of latents and fields,
    and those of links, except that a link may have its source's name."""

    parameters: tuple[Parameter, ...]
    tables: tuple[Table, ...]
    fields: tuple[Field, ...] = ()
    derived: tuple[Derived, ...] = ()
