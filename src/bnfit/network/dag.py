"""Small algorithms on graphs of names."""

import heapq
from collections.abc import Mapping, Sequence

from bnfit.errors import BnfitError


def merged_groups(
    groups: Sequence[Sequence[str]], order: Sequence[str]
) -> tuple[tuple[str, ...], ...]:
    """Groups that overlap become one. Members come in `order`, and lone ones are left out."""
    leader = {name: name for group in groups for name in group}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = name = leader[leader[name]]
        return name

    for group in groups:
        for name in group[1:]:
            leader[find(name)] = find(group[0])
    merged: dict[str, list[str]] = {}
    for name in filter(leader.__contains__, order if groups else ()):
        merged.setdefault(find(name), []).append(name)
    return tuple(tuple(group) for group in merged.values() if len(group) > 1)


def parents_first(parents: Mapping[str, Mapping[str, None]]) -> list[str]:
    """A topological order that otherwise follows the order of mention."""
    names = list(parents)
    children: dict[str, list[int]] = {name: [] for name in names}
    for position, name in enumerate(names):
        for parent in parents[name]:
            children[parent].append(position)
    waiting = [len(parents[name]) for name in names]
    ready = [position for position, count in enumerate(waiting) if count == 0]
    ordered = []
    while ready:
        ordered.append(names[heapq.heappop(ready)])
        for child in children[ordered[-1]]:
            waiting[child] -= 1
            if waiting[child] == 0:
                heapq.heappush(ready, child)
    if len(ordered) < len(names):
        cycle = " -> ".join(_a_cycle(parents, set(ordered)))
        raise BnfitError(f"The network has a cycle: {cycle}. Remove or reverse one of its edges.")
    return ordered


def _a_cycle(parents: Mapping[str, Mapping[str, None]], cleared: set[str]) -> list[str]:
    """Every node that is not cleared has such a parent, so a walk upwards must repeat itself."""
    walk: dict[str, int] = {}
    node = next(name for name in parents if name not in cleared)
    while node not in walk:
        walk[node] = len(walk)
        node = next(parent for parent in parents[node] if parent not in cleared)
    return [node, *reversed(list(walk)[walk[node] :])]
