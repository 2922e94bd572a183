"""Records to learn from, whether they are held whole or pass by in parts."""

import math
import os
import pickle
import tempfile
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import IO, Any, NamedTuple, Protocol, TypeVar, cast

from bnfit.engine.e_step import RemoteJobs
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError
from bnfit.learning.data.statistics import PartialStatistics, RecordSelection, statistics_of
from bnfit.learning.progress import Progress
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.records.audit import Audit
from bnfit.records.columns import Offset, Source
from bnfit.records.encoded import Records, code_tables
from bnfit.records.schema.inference import SchemaInference
from bnfit.records.schema.numbers import Grouping, grouping_in
from bnfit.records.selection import ReadOptions, Table, grouped_alike, read_table
from bnfit.records.sources.partitions import sources_of
from bnfit.utils.labels import extended, naturally_sorted

Result = TypeVar("Result")
Groups = Iterator[list[Table]]

GROUP_CELLS = 2**22  # batches are taken together until they have this many


class Gathered(NamedTuple):
    layout: Layout
    statistics: PartialStatistics
    remote: RemoteJobs | None = None


class Dataset(Protocol):
    """Each call is one pass over the records."""

    def gather(self, selection: RecordSelection) -> Gathered: ...

    def each(self, work: Callable[[Records, Workers], Result]) -> Iterable[Result]: ...


class Reader(NamedTuple):
    declared: Network
    reading: ReadOptions
    growing: Sequence[str] = ()  # nodes that may gain states
    grouping: Grouping = frozenset()  # as far as an earlier pass has shown it

    @property
    def is_open(self) -> bool:
        """Whether the records have any say in the network."""
        families = map(self.declared.declaration, self.declared.nodes)
        is_unlearned = any(each.binning and each.binning.typical is None for each in families)
        return bool(self.declared.undecided or self.growing or is_unlearned)

    def groups(self, data: Any, cells: float | None = None) -> Groups:
        """By default, sequences come in one group, since their rows may lie anywhere."""
        cells = cells or (math.inf if self.reading.time else GROUP_CELLS)
        group: list[Table] = []
        size, grouping = 0, self.grouping
        for source in sources_of(data, self.reading.sought(self.declared)):
            group.append(read_table(self.declared, source, self.reading))
            grouping |= group[-1].grouping
            if (size := size + group[-1].size) >= cells:
                yield grouped_alike(group, grouping)
                group, size = [], 0
        if group:
            yield grouped_alike(group, grouping)

    def schema(self, tables: Sequence[Table]) -> SchemaInference:
        network, unknown = self.declared, self.reading.for_unknown
        return self.merged(SchemaInference.of(network, at, unknown, self.growing) for at in tables)

    def merged(self, schemas: Iterable[SchemaInference]) -> SchemaInference:
        return SchemaInference.merged(schemas, self.declared)

    def decided(self, schema: SchemaInference) -> Network:
        network = schema.decided(self.declared)
        return grown(network, schema.new_states(network, self.growing))

    def coded(self, tables: list[Table], workers: Workers, network: Network) -> Records:
        return code_tables(self.declared, network, tables, workers, self.reading)


def grown(network: Network, more: dict[str, Sequence[str]]) -> Network:
    """With these further states. States in their natural order stay in it."""
    for group in network.alike_nodes() if more else ():
        more |= dict.fromkeys(group, tuple(state for node in group for state in more.get(node, ())))
    changed = {}
    for node, states in more.items():
        old = network.states(node) or ()
        new = extended(old, dict.fromkeys(states))
        if len(new) > len(old):
            is_sorted = list(old) == naturally_sorted(old)
            changed[node] = network.declaration(node).changed(
                states=naturally_sorted(new) if is_sorted else new
            )
    return network.redeclared(changed)


class InMemoryDataset:
    def __init__(self, records: Records, workers: Workers) -> None:
        self._records, self._workers = records, workers

    def gather(self, selection: RecordSelection) -> Gathered:
        layout = selection.layout(self._records.network)
        return Gathered(layout, statistics_of(self._records, layout, selection, self._workers))

    def each(self, work: Callable[[Records, Workers], Result]) -> Iterable[Result]:
        return [work(self._records, self._workers)]


class PartedDataset(Dataset):
    """Records that no one place sees whole."""

    def __init__(self, reader: Reader, network: Network | None = None) -> None:
        self._reader, self._network = reader, network if reader.is_open else reader.declared
        self.audit = Audit()  # of the last pass

    @abstractmethod
    def schema(self) -> SchemaInference:
        """It takes a pass of its own."""

    def regroup(self, grouping: Grouping) -> None:
        """Start afresh, with these marks between thousands."""
        self._reader = self._reader._replace(grouping=grouping)
        self._network = None if self._reader.is_open else self._reader.declared

    def _decided(self) -> Network:
        if self._network is None:
            self._network = self._reader.decided(self.schema())
        return self._network


class Audited:
    """The first pass is judged as a whole. If a part misread its numbers, it is taken again."""

    def __init__(self, parts: PartedDataset, is_repeatable: bool = True) -> None:
        self._parts, self._is_repeatable, self._is_judged = parts, is_repeatable, False

    def gather(self, selection: RecordSelection) -> Gathered:
        return self._judged(lambda: self._parts.gather(selection))

    def each(self, work: Callable[[Records, Workers], Result]) -> Iterable[Result]:
        return self._judged(lambda: list(self._parts.each(work)))

    def _judged(self, take_pass: Callable[[], Result]) -> Result:
        found = take_pass()
        if not self._is_judged:
            if self._parts.audit.misread and self._is_repeatable:
                self._parts.regroup(grouping_in(self._parts.audit.signs))
                del found
                found = take_pass()
            self._parts.audit.verify()
            self._is_judged = True
        return found


class StreamedDataset(PartedDataset):
    """It holds a few groups of tables at a time.

    The first pass takes the network that the first group decides. Only if a later one overturns
    that, with a new state for instance, does it take a second pass.
    """

    def __init__(
        self,
        reader: Reader,
        passes: Callable[[], Groups],
        workers: Workers,
        budget: float,
        progress: Progress,
        network: Network | None = None,
        first_row: int = 0,
    ) -> None:
        super().__init__(reader, network)
        self._passes, self._workers, self._first_row = passes, workers, first_row
        self._budget, self._progress, self._is_steady = budget, progress, True

    def schema(self) -> SchemaInference:
        return self._reader.merged(map(self._reader.schema, self._passes()))

    def regroup(self, grouping: Grouping) -> None:
        super().regroup(grouping)
        passes, self._is_steady = self._passes, True
        self._passes = lambda: (grouped_alike(tables, grouping) for tables in passes())

    def gather(self, selection: RecordSelection) -> Gathered:
        if self._network is None:
            inferred = self._inferred()
            tables, guess = next(inferred)
            agreeing = takewhile(lambda _: self._is_steady, inferred)
            groups = chain(_handed([tables]), (tables for tables, _ in agreeing))
            del tables
            try:
                found = guess and self._total(groups, guess, selection)
            except BnfitError:  # the fault may be the guess's
                found = None
                deque(inferred, maxlen=0)
                if self._is_steady or self._network is None:
                    raise
            deque(inferred, maxlen=0)
            if found and self._is_steady:
                return found._replace(layout=selection.layout(self._decided()))
        return self._total(self._passes(), self._decided(), selection)

    def each(self, work: Callable[[Records, Workers], Result]) -> Iterable[Result]:
        network = self._decided()
        return self._map(self._passes(), network, work)

    def _inferred(self) -> Iterator[tuple[list[Table], Network | None]]:
        """Each group, with the network decided so far for as long as that stays the same."""
        reader, schema, first = self._reader, SchemaInference(), None
        for tables in self._passes():
            schema, network = reader.merged([schema, reader.schema(tables)]), None
            with suppress(BnfitError):  # later records may settle it
                network = reader.decided(schema) if self._is_steady else None
            first = first or network
            self._is_steady = network is not None and _codes_alike(network, first or network)
            yield tables, network
        self._network = reader.decided(schema)

    def _map(
        self, groups: Groups, network: Network, work: Callable[[Records, Workers], Result]
    ) -> Iterator[Result]:
        alone = self._workers.alone()
        rows = self._first_row

        def numbered(tables: list[Table]) -> tuple[list[Table], int]:
            nonlocal rows
            first, rows = rows, rows + sum(len(table.weights) for table in tables)
            return tables, first

        def run(group: tuple[list[Table], int]) -> tuple[Result, Audit]:
            records = self._reader.coded(group[0], alone, network)
            return work(replace(records, first_row=group[1]), alone), records.audit

        self.audit = Audit()
        for result, audit in self._workers.stream(run, map(numbered, groups)):
            self.audit.absorb(audit)
            yield result

    def _total(self, groups: Groups, network: Network, selection: RecordSelection) -> Gathered:
        layout, held = selection.layout(network), 0
        total: PartialStatistics | None = None
        for statistics in self._map(
            groups, network, lambda at, alone: statistics_of(at, layout, selection, alone, 1)
        ):
            held += statistics.compiled.bytes
            total = statistics if total is None else total.absorb(statistics)
            self._progress.update(f"Read {total.totals.summary.rows:,} rows", 0.0)
            if held > self._budget * 1e9:
                raise BnfitError(
                    f"After {total.totals.summary.rows:,} rows, what exact EM must keep of them is "
                    f"over the limit of {self._budget:g} GB. Raise it with memory=, spread the "
                    "records over a Dask cluster, or take one pass with online=True."
                )
        if total is None:
            raise BnfitError("These records can be read only once, and this takes another pass.")
        return Gathered(layout, total)


def _codes_alike(network: Network, other: Network) -> bool:
    """The typical values of bins have no say in how records are coded."""
    binned = {at: each for at in other.nodes if (each := other.declaration(at)).binning}
    is_same = (each.signature == network.declaration(at).signature for at, each in binned.items())
    return all(is_same) and network.redeclared(binned) == other


def open_dataset(
    reader: Reader,
    data: Any,
    workers: Workers,
    budget: float,
    progress: Progress,
    spill: ExitStack | None,
    is_repeatable: bool,
) -> Dataset:
    """Records that can be read only once go to a temporary file in `spill`, if one is given."""
    groups = reader.groups(data)
    head = list(islice(groups, 2))
    if len(head) == 1:
        records = reader.coded(head[0], workers, reader.decided(reader.schema(head[0])))
        records.audit.verify()
        return InMemoryDataset(records, workers)
    first = [chain(_handed(head), groups)]
    file = None
    if spill is not None and not is_repeatable:
        file = spill.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)

    def passes() -> Groups:
        if first:
            return first.pop() if file is None else _writing(first.pop(), file)
        return reader.groups(data) if is_repeatable else _reading(file)

    stream = StreamedDataset(reader, passes, workers, budget, progress)
    return Audited(stream, is_repeatable or file is not None)


def _handed(items: list[Result]) -> Iterator[Result]:
    """Each leaves the list as it is taken, so that its memory can go."""
    while items:
        yield items.pop(0)


def _writing(groups: Groups, file: IO[bytes]) -> Groups:
    """Of each source, only its place in the stream is written."""
    rows = 0
    for tables in groups:
        bare = []
        for table in tables:
            bare.append(replace(table, source=cast(Source, Offset(rows))))
            rows += len(table.weights)
        pickle.dump(bare, file, pickle.HIGHEST_PROTOCOL)
        yield tables


def _reading(file: IO[bytes] | None) -> Groups:
    if file is not None:
        end, _ = file.seek(0, os.SEEK_END), file.seek(0)
        while file.tell() < end:
            yield pickle.load(file)
