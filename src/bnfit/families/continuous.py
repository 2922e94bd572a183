"""What the continuous families share: one distribution for each row of the discrete parents."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from bnfit.display.grids import Numbers, heading
from bnfit.engine.continuous.moments import merged, row_width
from bnfit.engine.factor_graph import DENSITY, Factor
from bnfit.engine.values import PointLikelihood, Values
from bnfit.errors import BnfitError, listing, require_number
from bnfit.families.protocol.axes import NUMERIC_PRIOR, long_frame, row_strengths
from bnfit.families.protocol.cpd import Cpd, Prior, different_family
from bnfit.families.protocol.cpd_set import MAX_TABLE_CELLS, Addresses, CpdSet
from bnfit.families.protocol.estimator import Estimator, Seeds
from bnfit.families.protocol.family import Family, Scope
from bnfit.priors.choices import LEARNED, BDeu, Expert
from bnfit.utils.arrays import Array, Flags, Floats, Ints
from bnfit.utils.blocks import Blocks

if TYPE_CHECKING:
    import polars as pl

_MAX_DISCRETE_PARENTS = 28  # arrays over them get up to four more axes, and broadcast over 32


@dataclass(frozen=True)
class Continuous(Family):
    is_continuous = True
    is_undecided = False
    states = None


class ContinuousCpd(Cpd):
    label: ClassVar[str]  # in headings

    @property
    def discrete_parents(self) -> tuple[str, ...]:
        """The parents that give it its rows."""
        return self.axes.parents

    @property
    def continuous_parents(self) -> tuple[str, ...]:
        """The other parents, in order."""
        return tuple(parent for parent in self.parents if parent not in self.axes.parents)

    @property
    def counts(self) -> Floats | None:
        return None if self.statistics is None else self.statistics[..., 0]

    @property
    def unseen(self) -> Flags:
        counts = np.ones(self.block.shape[:-1]) if self.counts is None else self.counts
        return np.asarray(counts == 0)

    def experience(self) -> Floats | None:
        imagined = self.prior.records[..., 0] if self.prior else 0.0
        return None if self.counts is None else self.counts + imagined

    def agrees_with(self, other: Any) -> bool:
        if self.is_frozen:
            theirs = self.reported(other.block_for(self), True)
            return np.allclose(self.reported(self.block, True), theirs, 1e-6, 0)
        (ours, strengths), (theirs, others) = self.believed(self), other.believed(self)
        are_close = np.allclose(self.reported(ours, True), self.reported(theirs, True))
        return are_close and np.allclose(strengths, others)

    def prior_choice(self, keeps_strength: bool) -> Any:
        return self.prior and {"auto": "auto", "weak": "laplace"}.get(self.prior.kind, self)

    def block_for(self, wanted: "Scope | ContinuousCpd") -> Array:
        """With parents and states matched by name."""
        return self.axes.rearranged(self.block, wanted.axes)

    def believed(self, wanted: "Scope | ContinuousCpd") -> tuple[Array, Floats]:
        """Its expert's block, and each row's strength, which is 0 for a row that is new."""
        raise NotImplementedError

    def _frame(self, columns: Mapping[str, Any]) -> "pl.DataFrame":
        return long_frame(self.axes.parents, self.parent_states, {"count": self.counts, **columns})

    def _numbers(self, columns: Sequence[str], values: Any) -> Numbers:
        records = None if self.counts is None else np.ravel(self.counts)
        title = heading([self.name], self.parents, f"{self.label} ")
        return Numbers(title, self.axes, columns, np.reshape(values, (-1, len(columns))), records)

    def __repr__(self) -> str:
        return f"<{heading([self.name], self.parents, f'{self.label} p')}>"


class ContinuousCpdSet(CpdSet):
    """Rows with equally many members lie together, as the engine's regressions do."""

    kind: ClassVar[int]  # of factor

    def __init__(self, scopes: Sequence[Scope], start: Addresses) -> None:
        super().__init__(scopes, start)
        for scope in scopes:
            if _signature(scope) != _signature(self.scopes[scope.tied_to]):
                raise BnfitError(
                    f"{listing([scope.tied_to, scope.name])} cannot be tied: they must have "
                    "the same family and options, and their parents, paired in order, the same "
                    "kind and states."
                )
        owners = {at.name: at for at in scopes if at.tied_to == at.name}
        members = {name: len(at.continuous_parents) + 1 for name, at in owners.items()}
        rows = {at: owners[at].axes.shape[:-1] for at in sorted(owners, key=members.__getitem__)}
        self.parameters, self.statistics, self.regressions = (
            Blocks({at: (*rows[at], width(members[at])) for at in rows}, self.owner)
            for width in (self.parameter_width, self.statistic_width, row_width)
        )
        for name, stop in zip(rows, self.regressions.starts[1:], strict=True):
            if stop > MAX_TABLE_CELLS or len(rows[name]) > _MAX_DISCRETE_PARENTS:
                raise BnfitError(
                    f"{name!r} has too many rows of discrete parents: the limits are "
                    f"{MAX_TABLE_CELLS:,} numbers in all and {_MAX_DISCRETE_PARENTS} such parents."
                )
        self.runs = [
            (count, sum(math.prod(rows[name]) for name in names))
            for count, names in groupby(rows, members.__getitem__)
        ]
        self.stop = start._replace(regressions=start.regressions + self.regressions.size)

    @staticmethod
    @abstractmethod
    def parameter_width(members: int) -> int:
        """Of a row with this many members: its continuous parents and its own node."""

    @staticmethod
    @abstractmethod
    def statistic_width(members: int) -> int: ...

    @abstractmethod
    def read_block(self, scope: Scope, given: Any) -> Array: ...

    def factor(self, name: str, members: Sequence[int], states: Sequence[int]) -> Factor:
        scope, shape = self.scopes[name], self.regressions.shapes[self.owner[name]]
        steps = np.cumprod(shape[::-1])[-2::-1].tolist()
        by_parent = dict(zip(scope.axes.parents, steps, strict=True))
        strides = [*(by_parent.get(parent, 0) for parent in scope.parents), 0]
        offset = self.start.regressions + self.regressions.span(name).start
        return Factor(members, offset, strides, self.kind)

    def read(self, given: Mapping[str, Any]) -> Array:
        blocks: dict[str, Array] = {}
        for name, numbers in given.items():
            block = self.read_block(self.scopes[name], numbers)
            first = self.cpd(name, blocks.setdefault(self.owner[name], block), is_frozen=True)
            if block is not first.block and not first.agrees_with(self.cpd(name, block)):
                raise BnfitError(f"{name!r} is tied to another node, but is given other numbers.")
        if absent := [name for name in self.parameters.shapes if name not in blocks]:
            raise BnfitError(f"There are no numbers for {listing(absent)}.")
        return self.parameters.join(blocks, self.blank())

    def imported(self, cpds: Mapping[str, Cpd], exact: Collection[str] = ()) -> dict[str, Array]:
        return {
            self.owner[name]: self.alike(cpd).block_for(self.scopes[name])
            for name, cpd in cpds.items()
        }

    def alike(self, cpd: Cpd) -> ContinuousCpd:
        """Another model's CPD of one of its tables."""
        parents = set(self.scopes[cpd.name].continuous_parents)
        is_ours = isinstance(cpd, ContinuousCpd) and type(cpd) is self.cpd_class
        if not is_ours or set(cast(ContinuousCpd, cpd).continuous_parents) != parents:
            raise different_family(cpd)
        return cast(ContinuousCpd, cpd)

    def can_relabel(self, name: str) -> bool:
        return self.cpd_class.is_parametric


def _signature(scope: Scope) -> object:
    kinds = [parent.is_continuous for parent in scope.parent_families]
    return scope.family, kinds, scope.axes.parent_states


class PointCpdSet(ContinuousCpdSet):
    """Any distribution of one number, under discrete parents. The engine asks it to score points.

    Its parameters have a row for each row of each table, in order.
    """

    kind = DENSITY
    likelihood: ClassVar[type[PointLikelihood]]

    def __init__(self, scopes: Sequence[Scope], start: Addresses) -> None:
        for scope in scopes:
            scope.refuse_continuous_parents()
        super().__init__(scopes, start)
        self.addresses = range(start.regressions, self.stop.regressions, row_width(1))

    def values(self, parameters: Array) -> Values:
        likelihood = self.likelihood(parameters, self.addresses)
        rows = np.zeros((len(self.addresses), 3))
        rows[:, 1], rows[:, 0] = likelihood.moments()
        return Values(np.empty(0), np.empty(0), rows.ravel(), (likelihood,))

    def rows(self, name: str) -> Ints:
        """The numbers of a table's rows, with its parents' axes."""
        return self.regressions.positions(name)[..., 0] // row_width(1)


class ContinuousEstimator(Estimator):
    """Any choice but an expert, or no prior, gives the family's weak prior."""

    cpds: ContinuousCpdSet

    def first_priors(self) -> dict[str, Prior]:
        return self._priors_at(self.observed)

    def learned_priors(
        self, names: Collection[str], statistics: Floats, complete: Mapping[str, float]
    ) -> dict[str, Prior]:
        return {name: each for name, each in self._priors_at(statistics).items() if name in names}

    def prior(
        self, name: str, kind: str, seen: Floats, believed: tuple[Array, Floats] | None
    ) -> Prior:
        """From a block's statistics, and any expert's block with each row's strength."""
        raise NotImplementedError

    def _priors_at(self, statistics: Floats) -> dict[str, Prior]:
        cpds, priors = self.cpds, {}
        for name, choice in self.choices.items():
            if isinstance(choice, Iterable) and not isinstance(choice, str):
                raise BnfitError(f"{name!r} is continuous, and so takes no pseudo-counts.")
            if not cpds.cpd_class.is_parametric or choice is None or choice in (0, BDeu(0)):
                continue
            scope, kind, believed = cpds.scopes[name], "expert", None
            if isinstance(choice, Cpd):
                believed = cpds.alike(choice).believed(scope)
            elif isinstance(choice, Expert):
                cpd = cpds.alike(choice.model[name])
                given = row_strengths(choice.strength[name], cpd.axes)
                strengths = given + np.zeros(cpd.unseen.shape)
                by_row = cpd.axes.rearranged(strengths[..., None], scope.axes)[..., 0]
                believed = cpd.block_for(scope), by_row
            else:
                if not isinstance(choice, str | BDeu):
                    require_number(NUMERIC_PRIOR, choice)
                kind = "auto" if choice in LEARNED else "weak"
            seen = cpds.statistics.part(statistics, name)
            priors[cpds.owner[name]] = self.prior(name, kind, seen, believed)
        return priors

    def class_centres(self, name: str, seeds: Seeds) -> Floats:
        """By row: where its latent parents' classes start, in deviations from the column's mean."""
        scope = self.cpds.scopes[name]
        centres = np.zeros(scope.axes.shape[:-1])
        for axis, parent in enumerate(map(scope.parent_nodes.__getitem__, scope.axes.parents)):
            if parent in self.context.latent:
                by_class = seeds.centres(parent, centres.shape[axis], scope.node)
                np.moveaxis(centres, axis, -1)[...] += by_class
        return centres

    def column(self, name: str) -> Floats:
        """The moments of the observed cells of a block's nodes, together."""
        cpds = self.cpds
        tied = {at.node: None for at in cpds.scopes.values() if at.tied_to == cpds.owner[name]}
        return merged(*map(self.context.columns.__getitem__, tied))


def numbers_in(
    data: Mapping[str, Any], key: str, shape: tuple[int, ...], least: float = -np.inf
) -> Floats:
    """A field of a model file."""
    numbers = np.array(data[key], np.float64).reshape(shape)
    if not (np.isfinite(numbers) & (numbers >= least)).all():
        raise ValueError(f"the {key} of a continuous node are out of range")
    return numbers


def read_only(array: Any) -> Any:
    """A view that cannot be written to; or, with no axes, a plain number."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view[()]
