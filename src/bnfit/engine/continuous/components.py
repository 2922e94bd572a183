"""Group each record's continuous factors into Gaussian components, joined through missing numbers.

A component is integrated once for each configuration of the hidden discrete parents beside it. That
gives a likelihood factor over those parents, which the discrete components take as virtual
evidence. The Gaussian components of a record that have the same hidden parents share one.

A component's *signature* is all of it but its numbers. It names no node, so that like components
anywhere run side by side. It is a header and then, for each factor, a head, an entry for each
hidden discrete parent, and one for each member: the continuous parents, then the factor's own node.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.compiling import TooWideError
from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.engine.discrete.signatures import VirtualEvidence
from bnfit.engine.factor_graph import DENSITY, Graph
from bnfit.engine.runtime.containers import (
    NONE,
    Queues,
    Struct,
    enqueue,
    int32_buffer,
    leader,
    new_struct,
    queues,
    span,
    struct_type,
)
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.engine.runtime.key_table import KeyTable, clear, has_room, intern, key_start, key_table
from bnfit.utils.arrays import Cells, Codes, Flags, Floats, Ints, starts_of

# The fields of a signature's header, of a factor's head, of a parent's entry and of a member's.
_IS_DENSITY, _FACTORS, _SLOTS, _UNKNOWNS, _BAND, _CONFIGURATIONS, _HEADER_WORDS = range(7)
ADDRESS, PARENTS, MEMBERS, HEAD_WORDS = range(4)
CELL_STRIDE, STATES, ROW_STRIDE, PARENT_WORDS = range(4)
SLOT, UNKNOWN, MEMBER_WORDS = range(3)  # which number it is, and which missing one or NONE

_GROUP = struct_type(
    "is_density factors slots unknowns band configurations body first count given placed"
)
"""The components of one signature: its header, in which `band` is how far apart two unknowns of one
factor can be numbered; where its factors start; which components they are; where their numbers
start; and how many of them are sorted so far."""

_FOUND = struct_type("signature likelihood", np.int32)
_USED = struct_type("components columns work")
_REFUSED = struct_type("work head", np.float64)
_WORDS_AT_ONCE = 2**21
_WORK_AT_ONCE = 2**22
_MOST_COMPANIONS = 16


class GaussianComponents(NamedTuple):
    """Sorted by signature."""

    words: Ints  # the signatures
    groups: Struct  # an array of _GROUP
    cell: Ints  # (components,) the first cell of its likelihood factor
    numbers: Floats  # for each group: (slots, components)
    places: Ints  # of those numbers in the flattened records


class _Found(NamedTuple):
    signatures: KeyTable
    scopes: KeyTable
    cell_start: Ints
    factor_of: Ints
    log: Struct  # an array of _FOUND
    columns: Ints  # each component's, for each slot
    room: int  # the most that one record takes, in any buffer
    used: Struct
    refused: Struct


class _Links(NamedTuple):
    """Of the record in hand, each by node."""

    has_companion: Flags
    is_needed: Flags
    is_open: Flags  # its factor has a missing member
    merged_into: Ints
    factors: Queues
    slot: Ints  # or for a hidden discrete node its stride in the likelihood factor; else NONE
    unknown: Ints


def gaussian_components(
    graph: Graph, cells: Cells, records: range
) -> Iterator[tuple[range, VirtualEvidence, GaussianComponents, int]]:
    """Yield runs of these records, with the work that it takes to integrate each run."""
    nodes, width = len(graph.states), len(graph.continuous)
    entries = int(np.diff(graph.scope_start)[graph.continuous].sum())
    room = (_HEADER_WORDS + HEAD_WORDS) * width + PARENT_WORDS * entries
    size = room + min(_WORDS_AT_ONCE, room * len(records))
    flags = _companions(graph, cells, records), np.zeros(nodes, np.bool_), np.zeros(nodes, np.bool_)
    slot = np.full(nodes, NONE, np.int32)
    links = _Links(*flags, int32_buffer(nodes), queues(nodes, nodes), slot, int32_buffer(nodes))
    tables = _, scopes = key_table(size), key_table(size)
    start, cell_start = records.start, int32_buffer(size + 1)
    cell_start[0], log = 0, np.empty(size, _FOUND)
    while start < records.stop:
        factor_of = int32_buffer(size // width * width).reshape(-1, width)
        used, refused = new_struct(_USED), new_struct(_REFUSED)
        found = _Found(*tables, cell_start, factor_of, log, int32_buffer(size), room, used, refused)
        stop = min(records.stop, start + len(factor_of))
        stop = _find(graph, cells.codes, start, stop, links, found)
        if refused["work"]:
            hidden = _hidden_in(graph, cells.codes[:, stop], links.factors, int(refused["head"]))
            raise TooWideError(stop, hidden, float(refused["work"]))
        starts = scopes.start[: scopes.state["keys"] + 1].copy()
        scope, first_cells = scopes.words[: starts[-1]].copy(), cell_start[: len(starts)].copy()
        evidence = VirtualEvidence(start, factor_of[: stop - start], starts, scope, first_cells)
        yield range(start, stop), evidence, _sorted(found, evidence, cells), int(used["work"])
        for table in tables:
            clear(table)
        start = stop


def _companions(graph: Graph, cells: Cells, records: range) -> Flags:
    """Gaussians that have no gap and the discrete parents of the one before. They run as one.

    That only saves time: any factors may share a component.
    """
    is_discrete = graph.column[graph.scope_node] < 0
    is_holed = cells.codes[:, records.start : records.stop].min(axis=1) < 0
    marks = np.where(is_discrete, np.sqrt(graph.scope_node + 2.0), 0.0)
    marks[~is_discrete & is_holed[graph.scope_node]] = np.nan
    marks = np.where(graph.kind == DENSITY, np.nan, np.add.reduceat(marks, graph.scope_start[:-1]))
    found = np.zeros(len(graph.states), np.bool_)
    found[graph.continuous[1:]] = np.diff(marks[graph.continuous]) == 0
    found[graph.continuous[::_MOST_COMPANIONS]] = False
    return found


def _hidden_in(graph: Graph, codes: Codes, factors: Queues, head: int) -> list[int]:
    members: set[int] = set()
    node = factors.first[head]
    while node != NONE:
        members.update(graph.scope_node[graph.scope_start[node] : graph.scope_start[node + 1]])
        node = factors.following[node]
    return sorted(int(node) for node in members if codes[node] < 0)


def _sorted(found: _Found, evidence: VirtualEvidence, cells: Cells) -> GaussianComponents:
    starts = found.signatures.start[: found.signatures.state["keys"] + 1]
    words = found.signatures.words[: starts[-1]].copy()
    header = words[starts[:-1] + np.arange(_HEADER_WORDS)[:, None]]
    log = found.log[: found.used["components"]]
    counts = np.bincount(log["signature"], minlength=len(starts) - 1)
    first, given = starts_of(counts), starts_of(counts * header[_SLOTS])
    fields = [*header, starts[:-1] + _HEADER_WORDS, first[:-1], counts, given[:-1], 0 * counts]
    groups = np.ascontiguousarray(np.array(fields, np.int64).T).view(_GROUP)[:, 0]
    places = np.empty(given[-1], np.int64)
    out = GaussianComponents(words, groups, int32_buffer(len(log)), np.empty(0), places)
    _sort(log, found.columns, evidence, cells.codes.shape[1], out)
    return out._replace(numbers=cells.numbers.take(places))


@kernel
def _sort(
    log: Struct, columns: Ints, evidence: VirtualEvidence, records: int, out: GaussianComponents
) -> None:
    position = 0
    for found in log:
        group = out.groups[found.signature]
        out.cell[group.first + group.placed] = evidence.cell_start[found.likelihood]
        record = evidence.scope[evidence.scope_start[found.likelihood]]
        for slot in range(group.slots):
            place = columns[position + slot] * records + record
            out.places[group.given + slot * group.count + group.placed] = place
        position += group.slots
        group.placed += 1


@kernel
def _find(graph: Graph, codes: Codes, start: int, stop: int, links: _Links, found: _Found) -> int:
    """Add records until the buffers are full, and return the next one."""
    for record in range(start, stop):
        if (
            found.used.work >= _WORK_AT_ONCE
            or found.used.columns + found.room > len(found.columns)
            or not (has_room(found.signatures, found.room) and has_room(found.scopes, found.room))
        ):
            return record
        _link(graph, codes, record, links)
        for column in range(len(graph.continuous)):
            head, likelihood = i64(graph.continuous[column]), NONE
            if links.factors.first[u64(head)] != NONE:
                likelihood = _add(graph, codes, record, head, links, found)
                if found.refused.work:
                    return record
            found.factor_of[u64(record - start), column] = likelihood
    return stop


@inline
def _link(graph: Graph, codes: Codes, record: int, links: _Links) -> None:
    """Prune, and list each component's factors under one of its nodes."""
    for node in graph.continuous:
        links.is_needed[u64(node)] = graph.wanted[u64(node)] | (codes[u64(node), u64(record)] >= 0)
        links.merged_into[u64(node)], links.factors.first[u64(node)] = node, NONE
    for column in range(len(graph.continuous) - 1, -1, -1):
        node, is_open = graph.continuous[column], False
        for entry in span(graph.scope_start, node):
            member = graph.scope_node[entry]
            if codes[u64(member), u64(record)] < 0 and links.is_needed[u64(node)]:
                is_open = True
                if graph.column[u64(member)] >= 0:
                    links.is_needed[u64(member)] = True
                    head = leader(links.merged_into, node)
                    links.merged_into[u64(leader(links.merged_into, member))] = head
        links.is_open[u64(node)] = is_open
        if links.has_companion[u64(node)]:
            links.merged_into[u64(graph.continuous[column - 1])] = node
    for node in graph.continuous:
        if links.is_open[u64(node)]:
            enqueue(links.factors, leader(links.merged_into, node), node)


@inline
def _add(graph: Graph, codes: Codes, record: int, head: int, links: _Links, found: _Found) -> int:
    """Write one component. Returns its likelihood factor if that is new and has a scope."""
    key, header, used = found.signatures.words, key_start(found.signatures), found.used
    scope, scope_start, first_column = found.scopes.words, key_start(found.scopes), used.columns
    scope[u64(scope_start)], scope_stop, position = record, scope_start + 1, header + _HEADER_WORDS
    factors = slots = unknowns = band = 0
    configurations, node = 1.0, i64(links.factors.first[u64(head)])
    while node != NONE:
        address, parents, members = i64(graph.offset[u64(node)]), 0, 0
        start, position = position, position + HEAD_WORDS
        for entry in span(graph.scope_start, node):
            parent = u64(graph.scope_node[entry])
            if codes[parent, u64(record)] >= 0 or graph.column[parent] >= 0:
                address += graph.scope_stride[entry] * codes[parent, u64(record)]
                continue
            if links.slot[parent] == NONE:
                links.slot[parent], scope[u64(scope_stop)] = min(configurations, MAX_CELLS), parent
                configurations *= graph.states[parent]
                scope_stop += 1
            key[u64(position + CELL_STRIDE)] = links.slot[parent]
            key[u64(position + STATES)] = graph.states[parent]
            key[u64(position + ROW_STRIDE)] = graph.scope_stride[entry]
            position, parents = position + PARENT_WORDS, parents + 1
        lowest, highest = len(graph.states), 0
        for entry in span(graph.scope_start, node):
            member = u64(graph.scope_node[entry])
            if graph.column[member] < 0:
                continue
            is_unknown = codes[member, u64(record)] < 0
            if links.slot[member] == NONE:
                links.slot[member], links.unknown[member] = slots, unknowns if is_unknown else NONE
                found.columns[u64(first_column + slots)] = graph.column[member]
                slots, unknowns = slots + 1, unknowns + is_unknown
            unknown = links.unknown[member]
            if is_unknown:
                lowest, highest = min(lowest, unknown), max(highest, unknown)
            key[u64(position + SLOT)], key[u64(position + UNKNOWN)] = links.slot[member], unknown
            position, members = position + MEMBER_WORDS, members + 1
        key[u64(start + ADDRESS)], key[u64(start + PARENTS)] = address, parents
        key[u64(start + MEMBERS)] = members
        band, factors = max(band, highest - lowest), factors + 1
        node = links.factors.following[u64(node)]
    for listed in range(first_column, first_column + slots):
        links.slot[u64(graph.continuous[u64(found.columns[u64(listed)])])] = NONE
    for listed in range(scope_start + 1, scope_stop):
        links.slot[u64(scope[u64(listed)])] = NONE
    work = configurations * (slots + unknowns * (band + 1.0) ** 2)
    if work + used.work > MAX_CELLS + _WORK_AT_ONCE:
        found.refused.work, found.refused.head = max(work, MAX_CELLS + 1.0), head
        return NONE
    key[u64(header + _IS_DENSITY)] = graph.kind[u64(head)] == DENSITY and unknowns == 0
    key[u64(header + _FACTORS)], key[u64(header + _SLOTS)] = factors, slots
    key[u64(header + _UNKNOWNS)], key[u64(header + _BAND)] = unknowns, band
    key[u64(header + _CONFIGURATIONS)] = configurations
    known, logged = found.scopes.state.keys, found.log[u64(used.components)]
    logged.signature = intern(found.signatures, position)
    likelihood = logged.likelihood = intern(found.scopes, scope_stop)
    used.components, used.columns = used.components + 1, first_column + slots
    used.work += i64(work)
    if likelihood < known:
        return NONE
    found.cell_start[u64(likelihood + 1)] = found.cell_start[u64(likelihood)] + i64(configurations)
    return likelihood if scope_stop > scope_start + 1 else NONE
