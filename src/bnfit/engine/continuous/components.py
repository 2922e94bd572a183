"""Group each record's continuous factors into *clusters*, joined through missing numbers.

A cluster is integrated once for each *setting* of the hidden discrete parents beside it. That gives
a small table over those parents, a source, which the discrete pieces take as one more factor. The
clusters of a record that have the same hidden parents share one source.

A cluster's *pattern* is all of it but its numbers. It names no node, so that like clusters anywhere
run side by side. After its header come, for each factor:

    address; hidden parents; members; then (stride in the source, states, stride in the lines) for
    each hidden parent; then (slot, which unknown it is or NONE) for each member
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnfit.engine.discrete.compiling import TooWideError
from bnfit.engine.discrete.elimination_order import MAX_CELLS
from bnfit.engine.discrete.signatures import Sources
from bnfit.engine.factor_graph import DENSITY, Graph
from bnfit.engine.runtime.containers import (
    NONE,
    KeyTable,
    Queues,
    clear,
    enqueue,
    has_room,
    intern,
    key_count,
    key_start,
    key_starts,
    key_table,
    leader,
    queues,
    words,
)
from bnfit.engine.runtime.jit import i64, inline, kernel, u64
from bnfit.utils.arrays import Cells, Codes, Flags, Floats, Ints, starts_of

IS_DENSITY, FACTORS, SLOTS, UNKNOWNS, BAND, SETTINGS, HEADER = range(7)
"""A pattern's header. Two unknowns of one factor are at most BAND apart in their numbering."""

_WORDS_AT_ONCE = 2**21
_WORK_AT_ONCE = 2**22
_MOST_COMPANIONS = 16
_CLUSTERS, _MENTIONS, _WORK = range(3)


class Clusters(NamedTuple):
    """Sorted by pattern."""

    patterns: Ints
    pattern_start: Ints  # (patterns,) into the former
    first: Ints  # (patterns + 1,) each pattern's first cluster
    cell: Ints  # (clusters,) the first cell of its source
    number_start: Ints  # (patterns + 1,) into the next two, where it has (slots, clusters)
    numbers: Floats
    places: Ints  # of those numbers in the flattened records


class _Found(NamedTuple):
    patterns: KeyTable
    scopes: KeyTable
    cell_start: Ints
    lead: Ints
    log: Ints  # (clusters, 2): pattern, source
    mentions: Ints  # each cluster's column for each slot
    tally: Ints
    refused: Floats  # (2,): the work that one cluster would take, and its head


class _Record(NamedTuple):
    """Each by node."""

    has_companion: Flags
    is_needed: Flags
    is_open: Flags  # its factor has a missing member
    merged_into: Ints
    factors: Queues
    slot: Ints  # or for a hidden discrete node its stride in the source; else NONE
    unknown: Ints


def find_clusters(
    graph: Graph, cells: Cells, records: range
) -> Iterator[tuple[range, Sources, Clusters, int]]:
    """Yield runs of these records, with the work that it takes to integrate each run."""
    nodes, columns = len(graph.states), len(graph.continuous)
    entries = int(np.diff(graph.scope_start)[graph.continuous].sum())
    room = (HEADER + 3) * columns + 3 * entries  # the most that one record takes, in any buffer
    capacity = room + min(_WORDS_AT_ONCE, room * len(records))
    record = _Record(
        _companions(graph, cells, records),
        np.zeros(nodes, np.bool_),
        np.zeros(nodes, np.bool_),
        words(nodes),
        queues(nodes, nodes),
        np.full(nodes, NONE, np.int32),
        words(nodes),
    )
    patterns, scopes = key_table(capacity), key_table(capacity)
    start = records.start
    while start < records.stop:
        lead = words(capacity // columns * columns).reshape(-1, columns)
        log, tally = words(2 * capacity).reshape(-1, 2), np.zeros(3, np.int64)
        found = _Found(
            patterns, scopes, words(capacity + 1), lead, log, words(capacity), tally, np.zeros(2)
        )
        found.cell_start[0] = 0
        stop = _find(
            graph, cells.codes, start, min(records.stop, start + len(lead)), room, record, found
        )
        if found.refused[0]:
            hidden = _hidden_in(graph, cells.codes[:, stop], record.factors, int(found.refused[1]))
            raise TooWideError(stop, hidden, float(found.refused[0]))
        starts = scopes.start[: len(key_starts(scopes)) + 1].copy()
        scope, cell_start = (
            scopes.words[: starts[-1]].copy(),
            found.cell_start[: len(starts)].copy(),
        )
        sources = Sources(start, lead[: stop - start], starts, scope, cell_start)
        yield range(start, stop), sources, _sorted(found, sources, cells), int(tally[_WORK])
        clear(patterns)
        clear(scopes)
        start = stop


def _companions(graph: Graph, cells: Cells, records: range) -> Flags:
    """Gaussians that have no gap and the discrete parents of the one before. They run as one.

    That only saves time: any factors may share a cluster.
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


def _sorted(found: _Found, sources: Sources, cells: Cells) -> Clusters:
    starts = key_starts(found.patterns).copy()
    patterns = found.patterns.words[: found.patterns.start[len(starts)]].copy()
    log = found.log[: found.tally[_CLUSTERS]]
    counts = np.bincount(log[:, 0], minlength=len(starts))
    number_start = starts_of(counts * patterns[starts + SLOTS])
    places = np.empty(number_start[-1], np.int64)
    clusters = Clusters(
        patterns, starts, starts_of(counts), words(len(log)), number_start, np.empty(0), places
    )
    _sort(log, found.mentions, sources, cells.codes.shape[1], np.zeros_like(counts), clusters)
    return clusters._replace(numbers=cells.numbers.take(places))


@kernel
def _sort(
    log: Ints, mentions: Ints, sources: Sources, records: int, placed: Ints, out: Clusters
) -> None:
    mention = 0
    for cluster in range(len(log)):
        pattern, source = log[cluster, 0], log[cluster, 1]
        rank, count = placed[pattern], out.first[pattern + 1] - out.first[pattern]
        placed[pattern] += 1
        out.cell[out.first[pattern] + rank] = sources.cell_start[source]
        record = sources.scope[sources.scope_start[source]]
        for slot in range(out.patterns[out.pattern_start[pattern] + SLOTS]):
            place = mentions[mention] * records + record
            out.places[out.number_start[pattern] + slot * count + rank] = place
            mention += 1


@kernel
def _find(
    graph: Graph, codes: Codes, start: int, stop: int, room: int, links: _Record, found: _Found
) -> int:
    """Add records until the buffers are full, and return the next one."""
    for record in range(start, stop):
        if (
            found.tally[_WORK] >= _WORK_AT_ONCE
            or found.tally[_MENTIONS] + room > len(found.mentions)
            or not (has_room(found.patterns, room) and has_room(found.scopes, room))
        ):
            return record
        _link(graph, codes, record, links)
        for column in range(len(graph.continuous)):
            head, source = i64(graph.continuous[column]), NONE
            if links.factors.first[u64(head)] != NONE:
                source = _add_cluster(graph, codes, record, head, links, found)
                if found.refused[0]:
                    return record
            found.lead[u64(record - start), column] = source
    return stop


@inline
def _link(graph: Graph, codes: Codes, record: int, links: _Record) -> None:
    """Prune, and list each cluster's factors under one of its nodes."""
    for node in graph.continuous:
        links.is_needed[u64(node)] = graph.wanted[u64(node)] | (codes[u64(node), u64(record)] >= 0)
        links.merged_into[u64(node)], links.factors.first[u64(node)] = node, NONE
    for column in range(len(graph.continuous) - 1, -1, -1):
        node, is_open = graph.continuous[column], False
        for entry in range(graph.scope_start[u64(node)], graph.scope_start[u64(node + 1)]):
            member = graph.scope_node[u64(entry)]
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
def _add_cluster(
    graph: Graph, codes: Codes, record: int, head: int, links: _Record, found: _Found
) -> int:
    """Returns its source if that is new and has a scope, and else NONE."""
    key, header = found.patterns.words, key_start(found.patterns)
    scope, scope_start = found.scopes.words, key_start(found.scopes)
    mentioned = found.tally[_MENTIONS]
    scope[u64(scope_start)], scope_stop, position = record, scope_start + 1, header + HEADER
    factors = slots = unknowns = band = 0
    settings, node = 1.0, i64(links.factors.first[u64(head)])
    while node != NONE:
        first, stop = graph.scope_start[u64(node)], graph.scope_start[u64(node + 1)]
        address, begin = i64(graph.offset[u64(node)]), position
        position += 3
        for entry in range(u64(first), u64(stop)):
            parent = u64(graph.scope_node[entry])
            if codes[parent, u64(record)] >= 0 or graph.column[parent] >= 0:
                address += graph.scope_stride[entry] * codes[parent, u64(record)]
                continue
            if links.slot[parent] == NONE:
                links.slot[parent], scope[u64(scope_stop)] = min(settings, MAX_CELLS), parent
                settings *= graph.states[parent]
                scope_stop += 1
            key[u64(position)], key[u64(position + 1)] = links.slot[parent], graph.states[parent]
            key[u64(position + 2)] = graph.scope_stride[entry]
            position += 3
        middle, lowest, highest = position, len(graph.states), 0
        for entry in range(u64(first), u64(stop)):
            member = u64(graph.scope_node[entry])
            if graph.column[member] < 0:
                continue
            is_unknown = codes[member, u64(record)] < 0
            if links.slot[member] == NONE:
                links.slot[member], links.unknown[member] = slots, unknowns if is_unknown else NONE
                found.mentions[u64(mentioned + slots)] = graph.column[member]
                slots += 1
                unknowns += is_unknown
            if is_unknown:
                lowest = min(lowest, links.unknown[member])
                highest = max(highest, links.unknown[member])
            key[u64(position)], key[u64(position + 1)] = links.slot[member], links.unknown[member]
            position += 2
        key[u64(begin)], key[u64(begin + 1)] = address, (middle - begin - 3) // 3
        key[u64(begin + 2)] = (position - middle) // 2
        band, factors = max(band, highest - lowest), factors + 1
        node = links.factors.following[u64(node)]
    for mention in range(mentioned, mentioned + slots):
        links.slot[u64(graph.continuous[u64(found.mentions[u64(mention)])])] = NONE
    for entry in range(scope_start + 1, scope_stop):
        links.slot[u64(scope[u64(entry)])] = NONE
    work = settings * (slots + unknowns * (band + 1.0) ** 2)
    if work + found.tally[_WORK] > MAX_CELLS + _WORK_AT_ONCE:
        found.refused[0], found.refused[1] = max(work, MAX_CELLS + 1.0), head
        return NONE
    key[u64(header + IS_DENSITY)] = graph.kind[u64(head)] == DENSITY and unknowns == 0
    key[u64(header + FACTORS)], key[u64(header + SLOTS)] = factors, slots
    key[u64(header + UNKNOWNS)], key[u64(header + BAND)] = unknowns, band
    key[u64(header + SETTINGS)] = settings
    known, cluster = key_count(found.scopes), found.tally[_CLUSTERS]
    found.log[u64(cluster), 0] = intern(found.patterns, position)
    source = found.log[u64(cluster), 1] = intern(found.scopes, scope_stop)
    found.tally[_CLUSTERS] += 1
    found.tally[_MENTIONS] += slots
    found.tally[_WORK] += i64(work)
    if source < known:
        return NONE
    found.cell_start[u64(source + 1)] = found.cell_start[u64(source)] + i64(settings)
    return source if scope_stop > scope_start + 1 else NONE
