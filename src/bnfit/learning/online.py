"""Stepwise EM (Cappé and Moulines, 2009): one pass, in the memory of one batch.

Each batch is fitted on top of the statistics so far. Its step is its share of the records, so
whatever was observed is counted exactly.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bnfit.engine.workers import Workers
from bnfit.errors import BnfitError, Interrupted
from bnfit.learning.corpus import Reader
from bnfit.learning.learner import learn
from bnfit.learning.past import Past
from bnfit.learning.progress import Progress
from bnfit.learning.recipe import Recipe, history_of, recipe_of
from bnfit.model import Model, learned_of, parts_of
from bnfit.records.tables import Table

_STEP_CELLS = 2**20


def learn_online(recipe: Recipe, data: Any, workers: Workers, progress: Progress) -> Model:
    reader = Reader(recipe.network, recipe.roles)
    groups = _whole_sequences(reader.groups(data, _STEP_CELLS))
    survey = reader.survey(tables := next(groups))
    network = reader.decided(survey)
    records = reader.coded(tables, workers, network)
    model, audit = learn(recipe, records, workers, progress), records.audit
    # Bins stay as the first batch has them, but states may still be added.
    binned = {node: network.declaration(node) for node in survey.numbers}
    reader, survey = (
        reader._replace(declared=recipe.network.redeclared(binned)),
        replace(survey, numbers={}),
    )
    options = {name: getattr(recipe, name) for name in ("max_iter", "tol", "seed")}
    try:
        for tables in groups:
            progress.update(f"Learned from {history_of(model).census.rows:,} rows", 0.0)
            network = reader.decided(survey := reader.merged([survey, reader.survey(tables)]))
            if late := sorted(set(network.continuous) - set(model.network.continuous)):
                raise BnfitError(
                    f"Column {late[0]!r} began with whole numbers, and now holds fractions. For "
                    f"one pass, declare nodes={{{late[0]!r}: Gaussian()}}."
                )
            again = recipe_of(model, keeps_strength=True, **options)
            records = reader.coded(tables, workers, network)
            model = learn(again, records, workers, None, [Past(model)])
            audit.absorb(records.audit)
    except KeyboardInterrupt:
        learned = learned_of(model)
        history = replace(learned.history, trace=replace(learned.history.trace, converged=False))
        raise Interrupted(Model(*parts_of(model), learned._replace(history=history))) from None
    audit.verify()
    return model


def _whole_sequences(groups: Iterator[list[Table]]) -> Iterator[list[Table]]:
    seen: set[Any] = set()
    for tables in groups:
        clocks = (table.clock for table in tables if table.clock)
        ids = {
            each
            for clock in clocks
            for each in (clock["sequence"].unique() if "sequence" in clock else [None])
        }
        if split := ids & seen:
            raise BnfitError(
                f"The sequence {split.pop()!r} is split between batches. With online=True, each "
                "batch must hold whole sequences."
            )
        seen |= ids
        yield tables
