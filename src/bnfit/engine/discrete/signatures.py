"""Write a piece down as its *shape* and its addresses.

For each factor, the shape holds the number of hidden variables, then (variable, states, stride)
for each. It names no node, so like pieces anywhere in the network share a plan. A factor's address
is where its observed cells point.
"""

from typing import NamedTuple

from bnfit.engine.runtime.containers import NONE
from bnfit.engine.runtime.jit import inline, u64
from bnfit.utils.arrays import Ints


class Sources(NamedTuple):
    """Tables that belong to one record: what its continuous nodes say of hidden discrete ones.

    Their cells follow the values. The first node of a scope changes fastest.
    """

    first_record: int
    lead: Ints  # (records, continuous nodes) the source that stands in the node's place, or NONE
    scope_start: Ints  # (sources + 1,) into the next one
    scope: Ints  # for each source: its record, then its nodes
    cell_start: Ints  # (sources + 1,)


class Draft(NamedTuple):
    state: Ints  # (nodes,) the record
    variable: Ints  # (nodes,) a hidden node's number within its piece, or NONE
    node: Ints  # (variables,) the node that each variable is, or serves
    shape: Ints
    addresses: Ints  # (factors,)
    tally: Ints


POSITION, VARIABLES, FACTORS, HEADER, HUB, SHAPE = range(6)


@inline
def begin_factor(draft: Draft, address: int) -> None:
    draft.addresses[u64(draft.tally[FACTORS])] = address
    draft.tally[HEADER] = draft.tally[POSITION]
    draft.tally[POSITION] += 1


@inline
def end_factor(draft: Draft) -> None:
    draft.shape[u64(draft.tally[HEADER])] = (draft.tally[POSITION] - draft.tally[HEADER]) // 3
    draft.tally[FACTORS] += 1


@inline
def new_variable(draft: Draft, node: int) -> int:
    variable = int(draft.tally[VARIABLES])
    draft.node[u64(variable)] = node
    draft.tally[VARIABLES] += 1
    return variable


@inline
def add_variable(draft: Draft, variable: int, states: int, stride: int) -> None:
    position = draft.tally[POSITION]
    draft.shape[u64(position)] = variable
    draft.shape[u64(position + 1)] = states
    draft.shape[u64(position + 2)] = stride
    draft.tally[POSITION] = position + 3


@inline
def add_node(draft: Draft, node: int, states: int, stride: int) -> None:
    """An observed node moves the factor's address, and a hidden one joins its scope."""
    if draft.state[u64(node)] >= 0:
        draft.addresses[u64(draft.tally[FACTORS])] += stride * draft.state[u64(node)]
        return
    if draft.variable[u64(node)] == NONE:
        draft.variable[u64(node)] = new_variable(draft, node)
    add_variable(draft, int(draft.variable[u64(node)]), states, stride)
