"""Each public function and command, as work on one set of records."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

import bnfit
from benchmarks.harness import run
from benchmarks.sweep.shapes import Shape
from bnfit.records.writing import write_records

Work = Callable[[], object]


class Case:
    """What an operation needs is made when first asked for, before its timing starts."""

    def __init__(self, shape: Shape, rows: int, folder: Path) -> None:
        self.shape, self.rows, self.folder = shape, rows, folder
        self.network, self.options, self.data = shape.network, shape.options, shape.records(rows)
        self.node, self.last = self.network.nodes[0], self.network.nodes[-1]
        self.target = self.node + "[1]" * bool(shape.length)

    def fit(self, data: Any = None, **more: Any) -> Work:
        data = self.data if data is None else data
        return partial(bnfit.fit, self.network, data, **self.options | more)

    def fit_and_keep(self) -> None:
        self.model = self.fit()()

    @cached_property
    def posterior(self) -> Any:
        return bnfit.posterior(self.model, self.data)

    def records(self, ending: str = "csv") -> Path:
        if not (path := self.folder / f"records.{ending}").exists():
            is_polars = isinstance(self.data, pl.DataFrame)
            write_records(self.data if is_polars else pl.from_pandas(self.data), path)
        return path

    def saved(self, ending: str = "json") -> Path:
        if not (path := self.folder / f"model.{ending}").exists():
            bnfit.save(self.model, path)
        return path

    def command(self, *words: Any) -> Work:
        return partial(run, [sys.executable, "-m", "bnfit", *map(str, words)], cwd=self.folder)

    @property
    def flags(self) -> list[str]:
        return [word for name, value in self.options.items() for word in (f"--{name}", value)]

    def estimator(self, name: str, method: str) -> Work:
        estimator = getattr(bnfit.sklearn, name)(self.network)
        features, target = self.data, None
        if name == "NetworkClassifier":
            node = next(at for at in self.network.nodes if at in self.data.columns)
            features = self.data[[at for at in self.data.columns if at != node]]
            target = self.data[node].to_numpy()
        return lambda: getattr(estimator.fit(features, target), method)(features)

    def curve(self) -> Work:
        table = self.model[self.node]
        entry = self.node, table.states[0], [states[0] for states in table.parent_states]
        return partial(bnfit.learning_curve, self.network, self.data, *entry, **self.options)


_RECORD_FILES = "csv", "csv.gz", "parquet", "arrow", "jsonl", "xlsx"
_NETWORK_FILES = "json", "bif", "xml", "xdsl", "net", "dne"

OPERATIONS: dict[str, Callable[[Case], Work]] = {
    "fit": lambda case: case.fit_and_keep,
    "fit-cv": lambda case: case.fit(prior="cv"),
    "fit-online": lambda case: case.fit(case.records("parquet"), online=True),
    **{f"fit-{at}": lambda case, at=at: case.fit(case.records(at)) for at in _RECORD_FILES},
    "update": lambda case: partial(bnfit.update, case.model, case.data),
    "merge": lambda case: partial(bnfit.merge, [case.model, case.model]),
    "log_likelihood": lambda case: partial(case.model.log_likelihood, case.data),
    "predict": lambda case: partial(case.model.predict, case.data, case.node),
    "smooth": lambda case: partial(case.model.smooth, case.data, case.last),
    "forecast": lambda case: partial(case.model.forecast, case.data, case.last, 3),
    "impute": lambda case: partial(case.model.impute, case.data),
    "impute-draws": lambda case: partial(case.model.impute, case.data, draws=5),
    "sample": lambda case: partial(case.shape.sample, case.rows, case.model),
    "query": lambda case: partial(case.model.query, case.target),
    "summary": lambda case: case.model.summary,
    "posterior": lambda case: lambda: case.posterior,
    "posterior-query": lambda case: partial(
        vars(case)["posterior"].query, case.last + "[1]" * bool(case.shape.length)
    ),
    "posterior-impute": lambda case: partial(vars(case)["posterior"].impute, case.data, 5),
    "confidence": lambda case: lambda: [*map(bnfit.confidence(case.model).interval, case.model)],
    "check": lambda case: partial(bnfit.check, case.model),
    "check-data": lambda case: partial(bnfit.check, case.model, case.data),
    "compare": lambda case: partial(bnfit.compare, case.network, case.data, **case.options),
    "learning_curve": Case.curve,
    "report": lambda case: partial(bnfit.report, case.model, case.folder / "out.html"),
    "plot": lambda case: lambda: bnfit.plot.gaps(case.model, case.data).to_json(),
    **{
        f"save-{at}": lambda case, at=at: partial(bnfit.save, case.model, case.folder / f"out.{at}")
        for at in _NETWORK_FILES
    },
    **{
        f"load-{at}": lambda case, at=at: partial(bnfit.load, case.saved(at))
        for at in _NETWORK_FILES
    },
    "pgmpy": lambda case: lambda: bnfit.from_pgmpy(bnfit.to_pgmpy(case.model)),
    "pyagrum": lambda case: lambda: bnfit.from_pyagrum(bnfit.to_pyagrum(case.model)),
    "kde": lambda case: lambda: bnfit.kde(case.data[case.network.continuous[0]]).grid(),
    "classifier": lambda case: case.estimator("NetworkClassifier", "predict"),
    "imputer": lambda case: case.estimator("NetworkImputer", "transform"),
    "density": lambda case: case.estimator("NetworkDensity", "score"),
    "$fit": lambda case: case.command(
        "fit", case.saved(), case.records(), "-o", "out.json", *case.flags
    ),
    "$update": lambda case: case.command("update", case.saved(), case.records(), "-o", "out.json"),
    "$merge": lambda case: case.command("merge", case.saved(), case.saved(), "-o", "out.json"),
    "$compare": lambda case: case.command("compare", case.saved(), case.records(), *case.flags),
    "$show": lambda case: case.command("show", case.saved(), case.last),
    "$query": lambda case: case.command("query", case.saved(), case.target),
    "$check": lambda case: case.command("check", case.saved()),
    "$report": lambda case: case.command("report", case.saved()),
    "$score": lambda case: case.command("score", case.saved(), case.records()),
    "$predict": lambda case: case.command(
        "predict", case.saved(), case.records(), case.node, "-o", "out.csv"
    ),
    "$impute": lambda case: case.command("impute", case.saved(), case.records(), "-o", "out.csv"),
    "$sample": lambda case: case.command("sample", case.saved(), case.rows, "-o", "out.csv"),
    "$convert": lambda case: case.command("convert", case.saved(), "out.net"),
}
