"""Discrete networks: counting, EM, scoring, sampling, imputation, start-up and memory."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bnfit
from benchmarks.harness import (
    MILLION,
    Bench,
    Result,
    benchmark,
    best_time,
    peak_gigabytes,
    run,
    step_time,
)


def fit_time(bench: Bench, name: str, records: int, gaps: float, repeats: int = 3) -> float:
    truth = bench.truth(name)
    frame = truth.sample(records, seed=1, gaps=gaps)
    return best_time(lambda: bnfit.fit(truth, frame, prior="laplace"), repeats)


@benchmark
def complete(bench: Bench) -> Iterator[Result]:
    alarm = bench.truth("alarm")
    polars = alarm.sample(MILLION, seed=1)
    for kind, frame in ("Polars", polars), ("pandas", polars.to_pandas()):
        seconds = best_time(lambda frame=frame: bnfit.fit(alarm, frame, prior="laplace"))
        yield Result(f"alarm, 1M complete records, {kind}", seconds, "T", bench.unit, 1 / 20)


@benchmark
def csv(bench: Bench) -> Iterator[Result]:
    alarm, path = bench.truth("alarm"), bench.csv("alarm", MILLION)

    def agrum() -> None:
        learner, template = bench.agrum_learner("alarm", path)
        learner.learnParameters(template.dag())

    seconds = best_time(lambda: bnfit.fit(alarm, path, prior="laplace"), 3)
    yield Result("the same from a CSV file", seconds, "pyAgrum", best_time(agrum, 3), 1 / 4)


@benchmark
def small(bench: Bench) -> Iterator[Result]:
    learner, template = bench.agrum_learner("alarm", bench.csv("alarm", 1_000, 0.2))
    learner.useEM(1e-12)
    learner.EMsetMaxIter(1)
    agrum = (
        best_time(lambda: learner.learnParameters(template.dag()), 1) / learner.EMnbrIterations()
    )
    seconds = fit_time(bench, "alarm", 1_000, 0.2, 5)
    yield Result("alarm, 1,000 records, 20% gaps", seconds, "a pyAgrum iteration", agrum, 1 / 200)


@benchmark
def gaps(bench: Bench) -> Iterator[Result]:
    for name, records, rate, most in [
        ("alarm", MILLION, 0.2, 2),
        ("pigs", 10_000, 0.2, 2),
        ("munin1", 10_000, 0.2, 2),
        ("barley", 10_000, 0.2, 2),
        ("link", 10_000, 0.2, 4),
        ("hepar2", 100_000, 0.2, 2),
        ("insurance", 100_000, 0.2, 2),
        ("alarm", 100_000, 0.5, 3),
    ]:
        work = f"{name}, {records:,} records, {rate:.0%} gaps"
        yield Result(work, fit_time(bench, name, records, rate), "T", bench.unit, most)


@benchmark
def latent(bench: Bench) -> Iterator[Result]:
    from stepmix import StepMix

    rng = np.random.default_rng(0)
    items = [f"item{number}" for number in range(20)]
    network = bnfit.Network([("class", item) for item in items], {"class": bnfit.Latent(4)})
    # Classes that overlap keep EM gaining for all the steps that are timed.
    tables = {item: rng.dirichlet([40.0] * 4, 4) for item in items}
    truth = bnfit.Model.from_tables(network, {"class": [0.1, 0.2, 0.3, 0.4], **tables})
    frame = truth.sample(100_000).drop("class")
    matrix = np.column_stack([column.to_physical() for column in frame]).astype(float)

    def ours(steps: int) -> None:
        model = bnfit.fit(network, frame, prior="laplace", restarts=1, max_iter=steps, tol=0)
        assert model.trace.iterations == steps

    def theirs(steps: int) -> None:
        options = {"max_iter": steps, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0}
        assert StepMix(4, measurement="categorical", **options).fit(matrix).n_iter_ == steps

    work = "4 latent classes, 20 items, 100,000 records, a step"
    yield Result(work, step_time(ours), "StepMix", step_time(theirs, 2, 7), 1 / 20)


@benchmark
def using(bench: Bench) -> Iterator[Result]:
    alarm = bench.truth("alarm")
    load = f"net <- read.bif('{bench.bif('alarm')}')"
    peer = bench.bnlearn_time(load, "rbn(net, 1e6)")
    yield Result(
        "sample 1M alarm", best_time(lambda: alarm.sample(MILLION)), "bnlearn", peer, 1 / 3
    )

    frame = alarm.sample(MILLION, seed=1)
    peer = bench.bnlearn_time(f"{load}; d <- rbn(net, 1e6)", "logLik(net, d, by.sample=TRUE)")
    seconds = best_time(lambda: alarm.log_likelihood(frame))
    yield Result("score 1M alarm", seconds, "bnlearn", peer, 1 / 10)

    holed = alarm.sample(2_000, seed=1, gaps=0.2)
    path = bench.csv("alarm", 2_000, 0.2)
    read = (
        f"d <- read.csv('{path}', na.strings='?', colClasses='character');"
        "for (n in names(d)) d[[n]] <- factor(d[[n]], levels=dimnames(net[[n]]$prob)[[1]])"
    )
    peer = bench.bnlearn_time(f"{load}; {read}", "impute(net, d, method='bayes-lw')", 1)
    seconds = best_time(lambda: alarm.impute(holed))
    yield Result("impute 2,000 alarm, 20% gaps", seconds, "bnlearn", peer, 1 / 500)


@benchmark
def startup(bench: Bench) -> Iterator[Result]:
    examples = Path(__file__).parent.parent / "examples"
    command = Path(sys.executable).with_name("bnfit")
    fit = [command, "fit", examples / "commute.toml", examples / "mornings.csv"]
    fit += ["-o", bench.scratch / "commute.json"]
    peer = best_time(lambda: run([sys.executable, "-c", "import pgmpy.models"]))
    name = "importing pgmpy"
    yield Result("`bnfit fit` on the example", best_time(lambda: run(fit)), name, peer, 0.6)
    yield Result("`bnfit --help`", best_time(lambda: run([command, "--help"])), name, peer, 0.15)
    uncached = os.environ | {"NUMBA_CACHE_DIR": str(bench.scratch / "empty-cache")}
    yield Result("the first run ever", best_time(lambda: run(fit, env=uncached), 1), "limit", 25, 1)


@benchmark
def memory(bench: Bench) -> Iterator[Result]:
    def peak(records: int, rate: float) -> float:
        setup = f"alarm = bnfit.load({str(bench.bif('alarm'))!r})\n"
        setup += f"frame = alarm.sample({records}, seed=1, gaps={rate})"
        return peak_gigabytes(setup, "bnfit.fit(alarm, frame, prior='laplace')")

    peaks = {rate: peak(MILLION, rate) for rate in (0.2, 0.5, 0.7, 0.9)}
    for rate, gigabytes in peaks.items():
        yield Result(f"peak, 1M alarm, {rate:.0%} gaps", gigabytes, "limit", 1, 1, "GB")
    work, tenth = "1M alarm, 70% gaps", "a tenth of the records"
    yield Result(f"peak, {work}", peaks[0.7], tenth, peak(100_000, 0.7), 11, "GB")
    long, short = (fit_time(bench, "alarm", records, 0.7, 1) for records in (MILLION, 100_000))
    yield Result(f"time, {work}", long, tenth, short, 11)
