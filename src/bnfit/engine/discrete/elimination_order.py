"""Choose the order in which a component's variables are summed out.

The search is greedy on the quotient graph: summing a variable out merges the scopes that hold it
into one new scope, and no edge is ever stored. Its time is near linear in the component.
"""

import math
from typing import NamedTuple

import numpy as np

from bnfit.engine.runtime.containers import (
    Struct,
    int32_buffer,
    leader,
    new_struct,
    span,
    struct_type,
)
from bnfit.engine.runtime.hashing import uniform
from bnfit.engine.runtime.jit import i64, inline, noinline, u64
from bnfit.utils.arrays import Ints

MAX_CELLS = 2**28
"""The most table cells that one component may need: 2 GiB of products, and up to as much again."""

_CELLS_WORTH_A_TRY = 500.0  # one more try takes about as long as this many cells a variable
_MAX_TRIES = 48
_HOPELESS = 1e3 * MAX_CELLS
_MAX_SCORE = 2.0**35
_VARIABLE_BITS = 27
_DONE = np.iinfo(np.int64).max
_SIZE = struct_type("variables factors")


class Scopes(NamedTuple):
    """A component's factors, followed by one message for each variable summed out so far."""

    size: Struct
    states: Ints  # (variables,)
    start: Ints  # (factors + variables + 1,) into the next two
    member: Ints
    stride: Ints


class Search(NamedTuple):
    best: Ints  # (variables,) the cheapest order found
    order: Ints  # (variables,) the order being tried
    holder_start: Ints  # (variables + 1,) into `holders`
    holder_count: Ints  # (variables,)
    holders: Ints  # the scopes that hold each variable, perhaps merged into others since
    merged_into: Ints  # (factors + variables,)
    tournament: Ints  # (2 * variables,) a binary tree of minima over (score, variable)
    stamp: Ints  # (1,) a fresh value for each use of the next three, which spares clearing them
    scope_seen: Ints
    variable_seen: Ints
    is_neighbour: Ints
    near: Ints  # (variables,) neighbours of the variable being scored
    far: Ints  # (variables,) neighbours of one of those


def scopes_for(variables: int, factors: int, entries: int) -> Scopes:
    # Messages that average 32 variables would be far past MAX_CELLS.
    member, stride = map(int32_buffer, [entries + 33 * variables] * 2)
    start = int32_buffer(factors + variables + 1)
    return Scopes(new_struct(_SIZE), int32_buffer(variables), start, member, stride)


def search_for(variables: int, factors: int, entries: int) -> Search:
    best, order, count, near, far = map(int32_buffer, [variables] * 5)
    holders = int32_buffer(variables + 1), count, int32_buffer(entries)
    merged_into, tournament = int32_buffer(factors + variables), np.empty(2 * variables, np.int64)
    marks = (np.zeros(size, np.int64) for size in (1, factors + variables, variables, variables))
    return Search._make([best, order, *holders, merged_into, tournament, *marks, near, far])


@noinline
def choose_order(scopes: Scopes, search: Search, widest: float) -> float:
    """Leave the cheapest order found in `search.best`, and return its cost in cells.

    Try 0 takes the lightest variable first, try 1 the one that adds the fewest edges, and later
    tries repeat those with seeded noise, for as long as the component's cost pays for them. One
    over `widest` cells will not run, and so pays little.
    """
    least, variables = math.inf, scopes.size.variables
    for attempt in range(_MAX_TRIES):
        cost = _try_order(scopes, search, attempt, least)
        if cost < least:
            least = cost
            for step in range(variables):
                search.best[step] = search.order[step]
        if min(least, 16 * widest) < _CELLS_WORTH_A_TRY * variables * (attempt + 1):
            break
        if attempt >= 3 and least > _HOPELESS:
            break
    return least


@inline
def _try_order(scopes: Scopes, search: Search, attempt: int, to_beat: float) -> float:
    variables, factors = scopes.size.variables, scopes.size.factors
    _index_holders(scopes, search, variables, factors)
    for position in range(2 * variables):
        search.tournament[position] = _DONE
    # The variables to score are kept where the next message will be: at first, all of them.
    first, stop = i64(scopes.start[factors]), i64(scopes.start[factors] + variables)
    for variable in range(variables):
        scopes.member[u64(first + variable)] = variable
    cost = 0.0
    for step in range(variables):
        for position in range(first, stop):
            variable = i64(scopes.member[u64(position)])
            score = i64(min(_score(scopes, search, variable, attempt), _MAX_SCORE))
            _rank(search.tournament, variables, variable, score << _VARIABLE_BITS | variable)
        variable = search.order[step] = search.tournament[1] & (1 << _VARIABLE_BITS) - 1
        _rank(search.tournament, variables, variable, _DONE)
        message = factors + step
        count, cells = _neighbours(scopes, search, variable, search.near, math.inf)
        first, stop = scopes.start[message], scopes.start[message] + count
        cost += cells
        if cost >= to_beat or stop > len(scopes.member):
            return math.inf
        for neighbour in range(count):
            scopes.member[u64(first + neighbour)] = search.near[neighbour]
        scopes.start[message + 1] = stop
        search.merged_into[message] = message
        for holder in range(search.holder_count[variable]):
            scope = search.holders[u64(search.holder_start[variable] + holder)]
            search.merged_into[u64(scope)] = message
    return cost


@inline
def _index_holders(scopes: Scopes, search: Search, variables: int, factors: int) -> None:
    for variable in range(variables):
        search.holder_count[variable] = 0
    for entry in range(scopes.start[factors]):
        search.holder_count[u64(scopes.member[entry])] += 1
    search.holder_start[0] = 0
    for variable in range(variables):
        stop = search.holder_start[variable] + search.holder_count[variable]
        search.holder_start[variable + 1] = stop
        search.holder_count[variable] = 0
    for factor in range(factors):
        search.merged_into[factor] = factor
        for entry in span(scopes.start, factor):
            held = u64(scopes.member[entry])
            search.holders[u64(search.holder_start[held] + search.holder_count[held])] = factor
            search.holder_count[held] += 1


@inline
def _rank(tournament: Ints, variables: int, variable: int, key: int) -> None:
    position = u64(variables + variable)
    tournament[position] = key
    while position > u64(1):
        key = min(key, tournament[position ^ u64(1)])
        position >>= u64(1)
        tournament[position] = key


@inline
def _score(scopes: Scopes, search: Search, variable: int, attempt: int) -> float:
    count, cells = _neighbours(scopes, search, variable, search.near, _MAX_SCORE)
    if attempt == 0 or cells > _MAX_SCORE:
        return cells
    noise = uniform(u64(attempt << 48 | count << 32 | variable)) if attempt > 1 else 0.0
    if attempt % 4 == 2:
        return cells * (1.0 + 7.0 * noise)
    fill = _new_edges(scopes, search, count)
    return 64.0 * fill * (1.0 + 0.5 * noise) + math.log2(cells)


@noinline
def _new_edges(scopes: Scopes, search: Search, count: int) -> float:
    """The edges missing among `search.near`, each weighed by its two ends' states."""
    mark = search.stamp[0]
    total = 0.0
    for neighbour in range(count):
        search.is_neighbour[search.near[neighbour]] = mark
        total += scopes.states[search.near[neighbour]]
    fill = 0.0
    for neighbour in range(count):
        variable = i64(search.near[neighbour])
        unlinked = total - scopes.states[variable]
        for other in range(_neighbours(scopes, search, variable, search.far, 2.0**200)[0]):
            if search.is_neighbour[search.far[other]] == mark:
                unlinked -= scopes.states[search.far[other]]
        fill += scopes.states[variable] * unlinked
    return fill


@inline
def _neighbours(
    scopes: Scopes, search: Search, variable: int, found: Ints, enough: float
) -> tuple[int, float]:
    """List a variable's neighbours; return their number and the cells of their joint table.

    Stopping at `enough` cells, and forgetting spent scopes on the way, keeps a variable with
    thousands of neighbours from costing that much each time one of them goes.
    """
    now = search.stamp[0] = search.stamp[0] + 1
    search.variable_seen[u64(variable)] = now
    count, cells = 0, float(scopes.states[u64(variable)])
    first = search.holder_start[u64(variable)]
    last = holder = first + search.holder_count[u64(variable)] - 1
    while holder >= first and cells <= enough:
        scope = u64(leader(search.merged_into, search.holders[u64(holder)]))
        start, stop = scopes.start[scope], scopes.start[scope + u64(1)]
        if stop - start < 2 or search.scope_seen[scope] == now:
            search.holders[u64(holder)] = search.holders[u64(last)]
            last -= 1
        else:
            search.holders[u64(holder)] = scope
            search.scope_seen[scope] = now
            for entry in range(u64(start), u64(stop)):
                member = u64(scopes.member[entry])
                if search.variable_seen[member] != now:
                    search.variable_seen[member] = now
                    found[u64(count)] = member
                    count += 1
                    cells *= scopes.states[member]
        holder -= 1
    search.holder_count[u64(variable)] = last + 1 - first
    return count, cells
