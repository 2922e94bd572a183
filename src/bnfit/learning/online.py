"""Stepwise EM (Cappé and Moulines, 2009): one pass, in the memory of one batch.

Each batch is fitted on top of the statistics so far. Its step is its share of the records, so
whatever was observed is counted exactly.
"""

from dataclasses import replace
from typing import Any

import polars as pl

from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, Interrupted
from bnfit.learning.data.dataset import Groups, Reader
from bnfit.learning.data.stored_statistics import StoredStatistics
from bnfit.learning.driver import learn
from bnfit.learning.options import FitOptions
from bnfit.learning.progress import Progress
from bnfit.model.model import Model, fitted
from bnfit.records.selection import Table

_STEP_CELLS = 2**20


def learn_online(options: FitOptions, data: Any, workers: Workers, progress: Progress) -> Model:
    reader = Reader(options.network, options.reading)
    groups = _whole_sequences(reader.groups(data, _STEP_CELLS))
    schema = reader.schema(tables := next(groups))
    network = reader.decided(schema)
    records = reader.coded(tables, workers, network)
    model, audit = learn(options, records, workers, progress), records.audit
    # Bins stay as the first batch has them, but states may still be added.
    binned = {node: network.declaration(node) for node in schema.numbers}
    reader = reader._replace(declared=options.network.redeclared(binned))
    schema = replace(schema, numbers={})
    same = {"max_iter": options.max_iter, "tol": options.tolerance, "seed": options.seed}
    try:
        for tables in groups:
            progress.update(f"Learned from {fitted(model).history.census.rows:,} rows", 0.0)
            network = reader.decided(schema := reader.merged([schema, reader.schema(tables)]))
            if late := sorted(set(network.continuous) - set(model.network.continuous)):
                raise BnfitError(
                    f"Column {late[0]!r} began with whole numbers, and now holds fractions. For "
                    f"one pass, declare nodes={{{late[0]!r}: Gaussian()}}."
                )
            again = FitOptions.of(model, keeps_strength=True, **same)
            records = reader.coded(tables, workers, network)
            model = learn(again, records, workers, None, [StoredStatistics(model)])
            audit.absorb(records.audit)
    except KeyboardInterrupt:
        fit = fitted(model)
        history = replace(fit.history, trace=replace(fit.history.trace, converged=False))
        raise Interrupted(Model(model.state._replace(fit=fit._replace(history=history)))) from None
    audit.verify()
    return model


def _whole_sequences(groups: Groups) -> Groups:
    seen: set[Any] = set()
    for tables in _rejoined(groups):
        ids: set[Any] = set()
        for index in filter(None, (table.index_columns for table in tables)):
            ids.update(index["sequence"].unique() if "sequence" in index else [None])
        if split := ids & seen:
            raise BnfitError(
                f"The sequence {split.pop()!r} is split between batches that lie apart. With "
                "online=True, sort the records by their sequence."
            )
        seen |= ids
        yield tables


def _rejoined(groups: Groups) -> Groups:
    """The rows that go on with one group's last sequence move to that group."""
    held: list[Table] = []
    for tables in groups:
        while held and tables and (rows := _continuing(held, tables[0])):
            first = tables.pop(0)
            held.append(first.sliced(0, rows))
            if rows < len(first.weights):
                tables.insert(0, first.sliced(rows, len(first.weights)))
        if held and tables:
            yield held
        held = tables or held
        if not held[0].index_columns:
            yield held
            held = []
    if held:
        yield held


def _continuing(earlier: list[Table], table: Table) -> int:
    """How many of the table's first rows belong to the last sequence before it."""
    last = next((each for each in earlier[::-1] if len(each.weights)), earlier[-1])
    have_ids = "sequence" in table.index_columns and "sequence" in last.index_columns
    if not (have_ids and len(last.weights)):
        return len(table.weights)
    ids, before = (
        each.index_columns["sequence"].cast(pl.String).str.strip_chars() for each in (table, last)
    )
    others = ids.ne_missing(before[-1]).arg_true()
    return others[0] if len(others) else len(ids)
