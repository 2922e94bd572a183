"""Write a component down as its *signature* and its addresses.

For each factor, the signature holds the number of hidden variables, then an entry (variable,
states, stride) for each. It names no node, so like components anywhere in the network share a
plan. A factor's address is where its observed cells point.
"""

from typing import NamedTuple

from bnfit.engine.runtime.containers import NONE, Struct, struct_type
from bnfit.engine.runtime.jit import i64, inline, u64
from bnfit.utils.arrays import Ints

VARIABLE, STATES, STRIDE, ENTRY_WORDS = range(4)

CURSOR = struct_type("record signature position variables factors factor_start unit_variable")


class VirtualEvidence(NamedTuple):
    """Likelihood factors: what one record's continuous nodes say of its hidden discrete ones.

    Their cells follow the values. The first node of a scope changes fastest.
    """

    first_record: int
    factor_of: Ints  # (records, continuous nodes) the one that stands in the node's place, or NONE
    scope_start: Ints  # (likelihood factors + 1,) into the next one
    scope: Ints  # for each: its record, then its nodes
    cell_start: Ints  # (likelihood factors + 1,)


class Draft(NamedTuple):
    """The component being written."""

    states: Ints  # (nodes,) how many each has
    state: Ints  # (nodes,) the record
    variable: Ints  # (nodes,) a hidden node's number within its component, or NONE
    node: Ints  # (variables,) the node that each variable is, or serves
    words: Ints  # takes the signature, at the cursor's position
    addresses: Ints  # (factors,)
    cursor: Struct


@inline
def begin_factor(draft: Draft, address: int) -> None:
    draft.addresses[u64(draft.cursor.factors)] = address
    draft.cursor.factor_start = draft.cursor.position
    draft.cursor.position += 1


@inline
def end_factor(draft: Draft) -> None:
    start = draft.cursor.factor_start
    draft.words[u64(start)] = (draft.cursor.position - start) // ENTRY_WORDS
    draft.cursor.factors += 1


@inline
def new_variable(draft: Draft, node: int) -> int:
    variable = draft.cursor.variables
    draft.node[u64(variable)] = node
    draft.cursor.variables += 1
    return variable


@inline
def add_variable(draft: Draft, variable: int, states: int, stride: int) -> None:
    position = draft.cursor.position
    draft.words[u64(position + VARIABLE)] = variable
    draft.words[u64(position + STATES)] = states
    draft.words[u64(position + STRIDE)] = stride
    draft.cursor.position = position + ENTRY_WORDS


@inline
def add_node(draft: Draft, node: int, stride: int) -> None:
    """An observed node moves the factor's address, and a hidden one joins its scope."""
    if draft.state[u64(node)] >= 0:
        draft.addresses[u64(draft.cursor.factors)] += stride * draft.state[u64(node)]
        return
    if draft.variable[u64(node)] == NONE:
        draft.variable[u64(node)] = new_variable(draft, node)
    add_variable(draft, i64(draft.variable[u64(node)]), i64(draft.states[u64(node)]), stride)
