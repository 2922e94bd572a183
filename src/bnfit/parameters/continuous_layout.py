"""Where the continuous nodes' rows lie in their own flat array, the *lines*."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from bnfit.engine.continuous.moments import Groups
from bnfit.errors import BnfitError, listing
from bnfit.families.continuous import Form
from bnfit.families.kde.density import Density
from bnfit.families.tables.binned import Continuous
from bnfit.families.tables.cpd import Axes
from bnfit.families.tables.scheme import MAX_TABLE_CELLS
from bnfit.network.static import Network
from bnfit.utils.arrays import Floats
from bnfit.utils.blocks import Flat

_MAX_DISCRETE_PARENTS = 28  # arrays over them get up to four more axes, and broadcast over 32


class Lines(Flat):
    """Blocks of equal width lie together."""

    def __init__(self, network: Network) -> None:
        self.forms = forms_of(network)
        self.owner = {table: table for table in self.forms}
        for group in (group for group in network.ties if not self.forms.keys().isdisjoint(group)):
            _require_alike(group, self.forms)
            self.owner |= dict.fromkeys(group, group[0])
        self.blocks = {at: form for at, form in self.forms.items() if self.owner[at] == at}
        by_width = sorted(self.blocks.values(), key=lambda form: form.members)
        self._lay_out({form.name: form.block_shape for form in by_width})
        for form, stop in zip(by_width, self.starts[1:], strict=True):
            if stop > MAX_TABLE_CELLS or len(form.rows.parents) > _MAX_DISCRETE_PARENTS:
                raise BnfitError(
                    f"{form.name!r} has too many rows of discrete parents: the limits are "
                    f"{MAX_TABLE_CELLS:,} numbers in all and {_MAX_DISCRETE_PARENTS} such parents."
                )
        self.groups = Groups(
            [
                (members, sum(len(self.addresses(form.name)) for form in forms))
                for members, forms in groupby(by_width, lambda form: form.members)
            ]
        )

    def addresses(self, table: str) -> range:
        span = self.span(table)
        return range(span.start, span.stop, self.forms[table].block_shape[-1])

    def locate(self, address: int) -> tuple[Form, str]:
        """The block that holds this address, and the name of the row."""
        name = next(table for table, span in self._spans.items() if address < span.stop)
        form = self.forms[name]
        row = np.unravel_index(address - self._spans[name].start, form.block_shape)[:-1]
        return form, form.rows.row_name(row)

    def put_densities(self, densities: Mapping[int, Density], lines: Floats) -> None:
        """A missing value of a density node is known by its row's mean and variance."""
        for address, density in densities.items():
            lines[address : address + 2] = density.variance, density.mean


def forms_of(network: Network) -> dict[str, Form]:
    """For the continuous tables. It refuses the edges that no exact method can take."""
    continuous, forms = set(network.continuous), {}
    for table in network.tables if continuous else ():
        parents, declared = network.parents(table), network.declaration(table)
        measured = [each for each in parents if network.variable(each) in continuous]
        discrete = tuple(each for each in parents if each not in measured)
        if isinstance(declared, Continuous):
            states = tuple(network.states(network.variable(each)) or () for each in discrete)
            forms[table] = Form(table, parents, Axes(table, (), discrete, states), declared)
        if measured and (table not in forms or forms[table].is_density):
            family = "kernel density" if table in forms else "discrete node"
            parent, child = network.variable(measured[0]), network.variable(table)
            raise BnfitError(
                f"The {family} {table!r} has the continuous parent {listing(measured)}, for which "
                f"there is no exact method. Cut the parent into bins with "
                f"nodes={{{parent!r}: Binned(4)}}, or reverse the edge. If {child!r} is a "
                f"measurement, nodes={{{child!r}: Gaussian()}} takes such a parent too."
            )
    return forms


def _require_alike(group: Sequence[str], forms: Mapping[str, Form]) -> None:
    def signature(form: Form | None) -> object:
        kinds = form and [parent in form.rows.parents for parent in form.parents]
        return form and (form.declaration, kinds, form.rows.parent_states)

    if any(signature(forms.get(table)) != signature(forms.get(group[0])) for table in group):
        raise BnfitError(
            f"{listing(group)} cannot be tied: they must have the same family and options, and "
            "their parents, paired in order, the same kind and states."
        )
