"""Records on a Dask cluster. Each partition is cut into jobs once, and those stay on its worker."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, count, islice
from typing import Any

from bnfit.engine.discrete.passes import Runner
from bnfit.engine.jobs import Inferred, Job, hidden_points, run_jobs
from bnfit.engine.runtime.threads import Workers, split
from bnfit.engine.values import Points, Values
from bnfit.errors import BnfitError
from bnfit.learning.data.dataset import Gathered, PartedDataset, Reader, Result, StreamedDataset
from bnfit.learning.data.statistics import PartialStatistics, RecordSelection
from bnfit.learning.progress import Progress
from bnfit.network.static import Network
from bnfit.records.audit import Audit
from bnfit.records.columns import SEQUENCE
from bnfit.records.encoded import Records
from bnfit.records.schema.inference import SchemaInference
from bnfit.records.sources.arrays import is_instance
from bnfit.records.sources.files import RecordFile, as_file
from bnfit.records.sources.headers import ColumnFinder
from bnfit.records.sources.parquet import scanned
from bnfit.records.sources.partitions import is_repeatable, partitions_of
from bnfit.utils.arrays import Floats, starts_of
from bnfit.utils.extras import needing
from bnfit.utils.labels import spare_name

_CELLS_A_SLICE = 2**24
_PATIENCE = 10  # seconds, for a scheduler and its first worker


def client_for(data: Any, scheduler: str | None, stack: ExitStack) -> Any:
    """The client that is to do the work, or None to do it in this process."""
    if scheduler is None:
        with suppress(ImportError, ValueError):  # there is no client
            if is_instance(data, "dask.dataframe", "DataFrame"):
                from distributed import get_client

                return get_client()
        return None
    with needing("dask"):
        from distributed import Client
    try:
        client = stack.enter_context(Client(scheduler, timeout=_PATIENCE, set_as_default=False))
        client.wait_for_workers(1, _PATIENCE)
    except (OSError, ValueError) as error:
        raise BnfitError(f"Cannot use the Dask scheduler at {scheduler}: {error}") from None
    return client


class DaskDataset(PartedDataset):
    """If a worker dies, Dask reads and cuts its partitions again on another."""

    def __init__(self, reader: Reader, data: Any, client: Any) -> None:
        super().__init__(reader)
        self._client, self._partitions = client, _partitions(data, reader)
        self._first_rows = [0] * len(self._partitions)  # known after the first pass

    def schema(self) -> SchemaInference:
        return self._reader.merged(self._client.gather(self._submit(StreamedDataset.schema, None)))

    def gather(self, selection: RecordSelection) -> Gathered:
        network = self._decided()
        held = self._submit(partial(_Held, selection), network)
        sent = self._client.gather(self._client.map(_Held.sent, held, pure=False))
        partials, cells, points, audits = zip(*sent, strict=True)
        self.audit = reduce(Audit.absorb, audits, Audit())
        self._first_rows = starts_of([at.totals.summary.rows for at in partials])[:-1].tolist()
        remote = _Remote(self._client, held, sum(cells), [*chain(*points)]) if any(cells) else None
        total = reduce(PartialStatistics.absorb, partials)
        return Gathered(selection.layout(network), total, remote)

    def each(self, work: Callable[[Records, Workers], Result]) -> Iterable[Result]:
        found = self._client.gather(self._submit(partial(_each, work), self._decided()))
        self.audit = reduce(Audit.absorb, (audit for _, audit in found), Audit())
        return [result for results, _ in found for result in results]

    def _submit(self, work: Callable[[StreamedDataset], Any], network: Network | None) -> list[Any]:
        from dask import delayed

        task = delayed(_on_partition, pure=False)
        shared = delayed(_Sealed((work, self._reader, network)), pure=False)
        placed = zip(self._partitions, self._first_rows, count(1))
        return list(self._client.compute([task(shared, *each) for each in placed]))


class _Held:
    def __init__(self, selection: RecordSelection, stream: StreamedDataset) -> None:
        statistics, self._audit = stream.gather(selection).statistics, stream.audit
        self.jobs: list[Job] = statistics.compiled.jobs
        self._statistics, self._bytes = statistics, statistics.compiled.bytes
        statistics.compiled.jobs = []

    def sent(self) -> tuple[PartialStatistics, int, list[tuple[Points, Floats]], Audit]:
        cells = sum(job.cells for job in self.jobs)
        return copy.deepcopy(self._statistics), cells, hidden_points(self.jobs), self._audit

    def __sizeof__(self) -> int:
        """By this, Dask knows to bring the work to the jobs."""
        return self._bytes


@dataclass
class _Remote:
    client: Any
    held: Sequence[Any]
    cells: int
    points: list[tuple[Points, Floats]]

    def run(self, values: Values) -> Iterator[Inferred]:
        """One task for each thread of each worker, over the partitions that are there."""
        client = self.client
        holders, threads = client.who_has(self.held), client.nthreads()
        hands: dict[int, list[int]] = {}
        by_worker: dict[Any, list[int]] = {}
        for number, future in enumerate(self.held):
            by_worker.setdefault(min(holders.get(future.key) or [number]), []).append(number)
        for worker, numbers in by_worker.items():
            many = min(threads.get(worker, 1), len(numbers))
            hands |= {numbers[hand]: numbers[hand::many] for hand in range(many)}
        tasks = [
            client.submit(_infer, _Sealed(values), *(self.held[at] for at in hand), pure=False)
            for hand in hands.values()
        ]
        weighed: dict[int, list[Floats]] = {}
        for hand, (inferred, counts) in zip(hands.values(), client.gather(tasks), strict=True):
            weights = iter(inferred.point_weights)
            weighed |= {at: [*islice(weights, jobs)] for at, jobs in zip(hand, counts, strict=True)}
            yield inferred._replace(point_weights=[])
        in_order = [each for number in sorted(weighed) for each in weighed[number]]
        yield Inferred(0.0, 0.0 * values.probs, 0.0 * values.regressions, in_order)


class _Sealed:
    """Dask would rebuild a tuple or a dict among a task's arguments, and lose its class."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _on_partition(shared: _Sealed, data: Any, first_row: int, number: int) -> Any:
    work, reader, network = shared.content
    groups = partial(reader.groups, data.content if isinstance(data, _Sealed) else data)
    stream = StreamedDataset(reader, groups, Workers(1), math.inf, Progress(), network, first_row)
    try:
        return work(stream)
    except BnfitError as error:
        raise type(error)(f"In partition {number:,}: {error}") from None


def _each(work: Callable[..., Result], stream: StreamedDataset) -> tuple[list[Result], Audit]:
    return list(stream.each(work)), stream.audit


def _infer(values: _Sealed, *held: _Held) -> tuple[Inferred, list[int]]:
    jobs = (job for each in held for job in each.jobs)
    return run_jobs(jobs, values.content, Runner()), [len(each.jobs) for each in held]


def _partitions(data: Any, reader: Reader) -> list[Any]:
    """No sequence is split. Files are read by the workers, which must see the same paths."""
    reading = reader.reading
    if is_instance(data, "dask.dataframe", "DataFrame"):
        if reading.time:
            names = ColumnFinder([*map(str, data.columns)], []).find(reading.sequence or SEQUENCE)
            data = _by_sequence(data, names[0]) if names else data.repartition(npartitions=1)
        return list(data.to_delayed())
    if not is_repeatable(data):
        raise BnfitError("A cluster needs records that it can read again: files or a Dask frame.")
    parts = [_absolute(as_file(part)) for part in partitions_of(data) or [data]]
    slices = [parts] if reading.time else [each for part in parts for each in _slices(part)]
    return [*map(_Sealed, slices)]


def _by_sequence(frame: Any, position: int) -> Any:
    """Ids that differ only in their outer spaces are one sequence."""
    ids = frame[frame.columns[position]]
    key = spare_name("id", frame.columns)
    return frame.assign(**{key: ids.astype(str).str.strip()}).shuffle(key)


def _slices(part: Any) -> list[Any]:
    """Only Parquet can be read from the middle. Equal slices keep all workers busy."""
    if not (isinstance(part, RecordFile) and part.is_mapped and part.kind == "parquet"):
        return [part]
    frame, rows = scanned(part.path, part.kind, str(part.path))
    runs = split(rows, 2 * rows * len(frame.collect_schema()) // _CELLS_A_SLICE)
    return [frame.slice(run.start, len(run)) for run in runs] if len(runs) > 1 else [part]


def _absolute(part: Any) -> Any:
    return replace(part, path=part.path.absolute()) if isinstance(part, RecordFile) else part
