"""A network with its parameters."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import polars as pl

from bnfit.display.notebook import ShownModel
from bnfit.engine.runtime.threads import Workers
from bnfit.errors import BnfitError, counted, require_number, require_whole
from bnfit.families.protocol.cpd import Cpd
from bnfit.families.registry import family_of_numbers
from bnfit.model.document import from_document, to_document
from bnfit.model.history import History, Trace
from bnfit.model.inference import Inference
from bnfit.model.query import Query
from bnfit.model.state import FitState, ModelState
from bnfit.model.summary import as_text, summary_of
from bnfit.network.coercion import NetworkLike, as_network
from bnfit.network.dynamic import DynamicNetwork
from bnfit.network.static import Network
from bnfit.parameters.layout import Layout
from bnfit.records.columns import SEQUENCE, Source
from bnfit.records.encoded import Records, code_records
from bnfit.records.selection import ReadOptions
from bnfit.records.sources.polars import frame_of_records
from bnfit.utils.arrays import Floats
from bnfit.utils.labels import spare_name

_MAX_SAMPLE_CELLS = 2**32


class Reading(TypedDict, total=False):
    """Options of the methods that take records."""

    latent: Sequence[str]  # nodes that need no column, and whose columns are ignored
    unknown: str  # "missing" takes a value that is no state as missing
    sequence: str | None  # for a dynamic network; by default the columns of its fit
    time: str | None


class Model(ShownModel):
    """A network with its parameters.

    It is immutable; get one from `fit`, `load` or `from_tables`. `model[node]` is that node's
    conditional distribution, and iterating gives the tables' names. All inference is exact.

    Examples:
        >>> import bnfit
        >>> network = bnfit.Network("jam -> late", {"jam": ["no", "yes"], "late": ["no", "yes"]})
        >>> tables = {"jam": [0.8, 0.2], "late": [[0.95, 0.05], [0.5, 0.5]]}
        >>> model = bnfit.Model.from_tables(network, tables)
        >>> round(model.query("jam", given={"late": "yes"})["yes"], 3)
        0.714
    """

    def __init__(self, state: ModelState) -> None:
        self.state = state

    def __getstate__(self) -> str:
        """A pickle holds the model file's content, and so stays readable as bnfit changes."""
        return json.dumps(to_document(self.state))

    def __setstate__(self, text: str) -> None:
        self.state = from_document(json.loads(text))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @classmethod
    def from_tables(cls, network: NetworkLike, tables: Mapping[str, Any]) -> "Model":
        """Make a model from parameters that you supply.

        Args:
            network: A `Network`, a `Model` (for its graph and states), arrow text or a list of
                edges. A node without declared states gets "0", "1", ...
            tables: For each node an array, with the parents' axes and then its own. A row's sum may
                miss 1 by rounding. A noisy node may take `{"leak": ..., "strengths": ...}`, and any
                compact one `{"rows": ...}`. A Gaussian takes `{"intercept": ..., "coefficients":
                ..., "variance": ...}`, a `Poisson` `{"rate": ...}`, and a `Kde` a density from
                `bnfit.kde`, or nested lists of them by parent.

        Returns:
            A `Model` without counts, history or trace.
        """
        network = as_network(network)
        if not isinstance(tables, Mapping):
            raise BnfitError("The tables must be a dict of arrays by node.")
        given = {network.find_table(name): numbers for name, numbers in tables.items()}
        undecided = {at: each for at, each in given.items() if network.declaration(at).is_undecided}
        known = {network.variable(at): family_of_numbers(at, undecided[at]) for at in undecided}
        layout = Layout(network.completed(known))
        parts = zip(layout.families, layout.by_family(given), strict=True)
        return cls(ModelState(layout, tuple(cpds.read(own) for cpds, own in parts)))

    @property
    def network(self) -> Network:
        """The graph, with every node's states and family."""
        return self.state.layout.network

    @property
    def history(self) -> History | None:
        """How the model was learned, or None if its parameters were supplied."""
        return self.state.fit and self.state.fit.history

    @property
    def trace(self) -> Trace | None:
        """The fit's log-likelihood and convergence, or None if the parameters were supplied."""
        return None if self.history is None else self.history.trace

    @property
    def latent(self) -> tuple[str, ...]:
        """The nodes that are latent, by declaration or by the `latent=` of the fit."""
        return self.network.latent if self.history is None else self.history.settings.latent

    @property
    def free_parameters(self) -> int:
        """How many parameters were free. Tied ones count once, and a `Kde` has none."""
        return sum(cpd.free_parameters for cpd in self.state.free())

    def __getitem__(self, node: str) -> Cpd:
        """A node's conditional distribution.

        Args:
            node: A node's name, or that of a first step's table such as `"weather[0]"`.

        Returns:
            An object of the node's family, such as a `Table` or a `GaussianNode`.
        """
        return self.state.cpd(self.network.find_table(node))

    def __iter__(self) -> Iterator[str]:
        return iter(self.network.tables)

    def query(
        self, target: str | Sequence[str], given: Mapping[str, Any] | None = None
    ) -> dict[Any, float]:
        """The exact distribution of a target, given evidence.

        In a dynamic network, names have their step: `"weather[3]"`.

        Args:
            target: A node, or a list of discrete nodes for their joint distribution.
            given: The evidence, as a dict of values by node.

        Returns:
            A dict of probabilities by state, or by tuple of states for a list of nodes. A
            continuous target gives its "mean", "std", "2.5%", "25%", "50%", "75%" and "97.5%".
        """
        query = Query(self.state.layout, target, given)
        answer = query.answer(self.state.layout.values(self.state.parameters))
        return dict(zip(query.keys, answer.tolist(), strict=True))

    def log_likelihood(self, data: Any, **reading: Unpack[Reading]) -> Floats:
        """Each record's natural log-probability, with missing values marginalised out.

        Args:
            data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            **reading: `latent` lists nodes that need no column, and whose columns are ignored.
                `unknown="missing"` reads a value that is not a state as missing. `sequence` and
                `time` name the index columns for a dynamic network, by default those of the fit.

        Returns:
            An array of shape (records,), with `-inf` for an impossible record. For a dynamic
            network, (sequences,), in the order of their first rows.
        """
        with self._reading(data, reading) as (records, inference):
            return inference.log_likelihoods(records)

    def predict(self, data: Any, target: str, **reading: Unpack[Reading]) -> Any:
        """The target's distribution in each record, ignoring the target's own column.

        Args:
            data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            target: A node's name.
            **reading: `latent`, `unknown`, `sequence` and `time`, as for `log_likelihood`.

        Returns:
            A frame with a row for each record and a column of probabilities for each state, or the
            columns `mean` and `std` for a continuous target. It is a pandas or Arrow table if
            `data` is one, and otherwise Polars.
        """
        return predictions(self, data, target, reading, hides_target=True)[0]

    def smooth(self, data: Any, target: str, **reading: Unpack[Reading]) -> Any:
        """As `predict`, but given the target's own values too: those of a whole sequence.

        Args:
            data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            target: A node's name.
            **reading: `latent`, `unknown`, `sequence` and `time`, as for `log_likelihood`.

        Returns:
            A frame like that of `predict`.
        """
        return predictions(self, data, target, reading, hides_target=False)[0]

    def forecast(
        self, data: Any, target: str, steps: int = 1, **reading: Unpack[Reading]
    ) -> pl.DataFrame:
        """For a dynamic network, the target's distribution after the end of each sequence.

        Args:
            data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            target: A node's name.
            steps: How many steps ahead to go.
            **reading: `latent`, `unknown`, `sequence` and `time`, as for `log_likelihood`.

        Returns:
            A Polars frame with `steps` rows for each sequence. Its columns are the sequence (if
            `data` has that column), the time, and those of `predict`.
        """
        target, steps = self.network.find(target), require_whole("steps", steps, 1)
        with self._reading(data, reading) as (records, inference):
            if (sequences := records.sequences) is None:
                raise BnfitError("Only a DynamicNetwork can forecast. Use predict.")
            found = inference.forecasts(records, target, steps)
        sequence, time = index_columns_of(self, reading)
        times = (sequences.first_time + sequences.length)[:, None] + np.arange(steps)
        columns: dict[Any, Any] = {}
        if sequences.ids is not None:
            columns[sequence or SEQUENCE] = sequences.ids[np.arange(len(times)).repeat(steps)]
        columns[time] = times.ravel()
        for position, state in enumerate(inference.columns(target)):
            columns[spare_name(state, columns)] = found[..., position].ravel()
        return pl.DataFrame(columns)

    def impute(
        self, data: Any, *, draws: int | None = None, seed: int = 0, **reading: Unpack[Reading]
    ) -> Any:
        """Fill each missing value with its most probable state, or its mean (rounded, for a count).

        Where those states together are impossible, the record gets its most probable completion.

        Args:
            data: A path, a pandas, Polars or Arrow table, a dict of columns or a list of dicts.
            draws: If given, make this many copies, each filled by a joint random draw instead.
            seed: For the random draws.
            **reading: `latent`, `unknown`, `sequence` and `time`, as for `log_likelihood`.

        Returns:
            A copy of `data` of the same kind (a Polars frame for a file), or with `draws` a list of
            copies.
        """
        copies = None if draws is None else require_whole("draws", draws, 1)
        rng = np.random.default_rng(require_whole("seed", seed, 0))
        with self._reading(data, reading) as (records, inference):
            if copies is None:
                return records.filled(inference.likeliest(records))
            return [records.filled(inference.drawn(records, rng)) for _ in range(copies)]

    def sample(
        self,
        n: int,
        seed: int = 0,
        *,
        gaps: float | Mapping[str, float] = 0.0,
        length: int | None = None,
    ) -> pl.DataFrame:
        """Draw random records.

        Args:
            n: How many records; for a dynamic network, how many sequences.
            seed: For the random draws.
            gaps: The probability that a value is missing: one for all nodes, or a dict by node.
            length: The steps of each sequence. A dynamic network needs it, and no other takes it.

        Returns:
            A Polars frame with `n` rows and a column for each node, latent ones included. For a
            dynamic network it has `n * length` rows, and starts with sequence and time columns.
        """
        nodes, n = self.network.nodes, require_whole("The number of records", n, 0)
        if isinstance(self.network, DynamicNetwork) == (length is None):
            raise BnfitError(
                "A DynamicNetwork needs length=, the steps of a sequence; no other does."
            )
        steps = 1 if length is None else require_whole("length", length, 1)
        if n * steps * len(nodes) > _MAX_SAMPLE_CELLS:
            most = _MAX_SAMPLE_CELLS // len(nodes)
            raise BnfitError(f"At most {most:,} rows of this network fit in one sample.")
        by_node = gaps if isinstance(gaps, Mapping) else dict.fromkeys(nodes, gaps)
        rates = {self.network.find(at): require_number("gaps", by_node[at], 0, 1) for at in by_node}
        rng = np.random.default_rng(require_whole("seed", seed, 0))
        with Workers() as workers:
            inference = self.state.inference(workers)
            cells = inference.sampled(self.state.layout.factor_graph(steps), n, rng)
        by_step = (each.reshape(steps, len(each) // steps, n) for each in cells.arrays)
        codes, numbers = (at.transpose(1, 2, 0).reshape(at.shape[1], n * steps) for at in by_step)
        for node, column in zip(nodes, codes, strict=True):
            if rates.get(node):
                column |= -(rng.random(len(column)) < rates[node]).view(np.int8)
        states = {node: self.network.states(node) for node in nodes}
        counts = (node for node in nodes if self.network.declaration(node).is_count)
        frame = frame_of_records(states, codes, numbers).cast(dict.fromkeys(counts, pl.Int64))
        if length is None:
            return frame
        sequence, time = index_columns_of(self, {})
        names = spare_name(sequence or SEQUENCE, nodes), spare_name(time or "time", nodes)
        index = map(pl.Series, names, np.divmod(np.arange(n * steps), steps))
        return pl.DataFrame([*index, *frame])

    def summary(self) -> str:
        """Describe the records, what was inferred, the prior, convergence and unseen rows.

        Returns:
            A few lines of text, which `print(model)` also shows.
        """
        return as_text(summary_of(self.state))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        source = f" from {counted(self.trace.records, 'record')}" if self.trace else ""
        return f"<Model of {counted(len(self.network.nodes), 'node')}{source}>"

    @contextmanager
    def _reading(self, data: Any, reading: Reading) -> Iterator[tuple[Records, Inference]]:
        with Workers() as workers:
            records = records_for(self, data, workers, reading)
            yield records, self.state.inference(workers)


def records_for(
    model: Model, data: Any, workers: Workers, reading: Reading, **weighing: Any
) -> Records:
    if strangers := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {strangers.pop()!r}")
    asked = model.network.find_all(reading.get("latent", ()))
    index, unknown = index_columns_of(model, reading), reading.get("unknown", "error")
    options = ReadOptions((*model.latent, *asked), None, unknown, *index)
    options = options.showing([node for node in showable_latent(model) if node not in asked])
    return code_records(model.network, data, workers, options._replace(**weighing))


def showable_latent(model: Model) -> list[str]:
    """All but those of `Latent(k)`, whose numbers a fit gives out, and no record can know."""
    network, states = model.network, model.network.states
    labels = {node: states(node) or () for node in network.latent}
    numbered = (at for at, own in labels.items() if own == tuple(map(str, range(len(own)))))
    return sorted(set(model.latent).difference(numbered), key=model.latent.index)


def predictions(
    model: Model, data: Any, target: str, reading: Reading, *, hides_target: bool
) -> tuple[Any, Source]:
    """The frame of `predict` or `smooth`, and the table whose rows it lines up with."""
    target = model.network.find(target)
    if hides_target:
        reading = reading | {"latent": (*model.network.find_all(reading.get("latent", ())), target)}
    with model._reading(data, reading) as (records, inference):
        found = inference.posteriors(records, target)
    columns = dict(zip(inference.columns(target), found.T, strict=True))
    return records.source.frame(columns), records.source


def fitted(model: Any) -> FitState:
    """For a call that takes only a fitted model."""
    if not isinstance(model, Model):
        raise BnfitError(f"This takes a fitted Model, not a {type(model).__name__}.")
    if model.state.fit is None:
        raise BnfitError(
            "This model's parameters were supplied, so it has no statistics. To refine it with "
            "records, fit with prior=Expert(model, strength)."
        )
    return model.state.fit


def index_columns_of(model: Model, reading: Reading) -> tuple[str | None, str | None]:
    """The columns that hold the sequence and the time."""
    usual: tuple[str | None, str | None] = None, None
    if model.history is not None:
        usual = model.history.settings.sequence, model.history.settings.time
    elif isinstance(model.network, DynamicNetwork):
        usual = None, "time"
    return reading.get("sequence", usual[0]), reading.get("time", usual[1])
