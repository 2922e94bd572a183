"""Files larger than memory, online EM, clusters, and loopy belief propagation."""

import logging
import pickle
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import bnfit
from benchmarks.harness import MILLION, Bench, Result, benchmark, best_time, run
from bnfit.engine.jobs import Inferred


def parquet(bench: Bench, millions: int, gaps: float) -> Path:
    path, alarm = bench.scratch / f"alarm-{millions}-{gaps}.parquet", bench.truth("alarm")
    if not path.exists():
        parts = [bench.scratch / f"part-{number}.parquet" for number in range(millions)]
        for seed, part in enumerate(parts):
            alarm.sample(MILLION, seed, gaps=gaps).write_parquet(part)
        pl.scan_parquet(parts).sink_parquet(path)
    return path


def whole_process(bench: Bench, path: Path) -> tuple[float, float]:
    """The seconds that a fit takes in a new process, and that process's peak GB."""
    script = f"""
import bnfit, time
alarm = bnfit.load({str(bench.bif("alarm"))!r})
bnfit.fit(alarm, alarm.sample(100, gaps=0.2))
began = time.perf_counter()
bnfit.fit(alarm, {str(path)!r})
status = dict(line.split(":") for line in open("/proc/self/status"))
print(time.perf_counter() - began, int(status["VmHWM"].split()[0]) * 1024 / 1e9)
"""
    seconds, gigabytes = map(float, run([sys.executable, "-c", script]).split())
    return seconds, gigabytes


@benchmark
def files(bench: Bench) -> Iterator[Result]:
    for gaps, most in (0.0, 0.6), (0.2, 2.0):
        work = f"20M alarm records in Parquet, {gaps:.0%} gaps"
        (short, _), (long, peak) = (
            whole_process(bench, parquet(bench, at, gaps)) for at in (2, 20)
        )
        yield Result(f"whole process, {work}", peak, "limit", most, 1, "GB")
        yield Result(f"time, {work}", long, "a tenth of the records", short, 11)
    _, peak = whole_process(bench, bench.csv("alarm", 5 * MILLION))
    yield Result("whole process, 5M alarm records in a 1 GB CSV", peak, "limit", 0.6, 1, "GB")


@benchmark
def online(bench: Bench) -> Iterator[Result]:
    alarm = bench.truth("alarm")
    frame, held = alarm.sample(MILLION, seed=1, gaps=0.2), alarm.sample(200_000, seed=2)
    models = bnfit.fit(alarm, frame), bnfit.fit(alarm, frame.iter_slices(10_000), online=True)
    exact, stepped = (model.log_likelihood(held).mean() for model in models)
    work = "online EM's held-out shortfall a record, 1M alarm, 20% gaps"
    yield Result(work, exact - stepped, "limit", 0.005, 1, "nats")


@benchmark
def cluster(bench: Bench) -> Iterator[Result]:
    from distributed import LocalCluster

    alarm, path = bench.truth("alarm"), parquet(bench, 5, 0.2)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options |= {"env": {"POLARS_MAX_THREADS": "1"}, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=1, **options) as one, LocalCluster(n_workers=2, **options) as two:
        fits = [
            partial(bnfit.fit, alarm, path, scheduler=at.scheduler_address) for at in (one, two)
        ]
        seconds = np.min([[best_time(fit, 1) for fit in fits] for _ in range(4)], axis=0)
    yield Result("5M alarm, 20% gaps, two workers", seconds[1], "one worker", seconds[0], 1 / 1.6)
    layout, parameters, _ = alarm.state
    values = layout.values(parameters)
    moved = pickle.dumps(values), pickle.dumps(Inferred(0.0, values.probs, values.regressions, []))
    work = "parameters and statistics moved for a worker thread in a step"
    yield Result(
        work, sum(map(len, moved)) / 1e3, "the file", path.stat().st_size / 1e3, None, "kB"
    )


def grid(size: int) -> bnfit.Model:
    """Each binary node has the one above and the one to its left as parents."""
    rng, parents = np.random.default_rng(0), {}
    for row, column in np.ndindex(size, size):
        before = [(row - 1, column), (row, column - 1)]
        parents[f"n{row}_{column}"] = [f"n{up}_{left}" for up, left in before if min(up, left) >= 0]
    tables = {node: rng.dirichlet([1, 1], [2] * len(each)) for node, each in parents.items()}
    return bnfit.Model.from_tables(bnfit.Network.from_parents(parents), tables)


@benchmark
def loopy(bench: Bench) -> Iterator[Result]:
    wide = grid(40)
    frame = wide.sample(200, seed=1, gaps=0.8)
    seconds = best_time(lambda: bnfit.fit(wide, frame, approximate=True), 1)
    yield Result("40 by 40 grid, 200 records, 80% gaps", seconds, "T", bench.unit, None)
    small = grid(8)
    frame = small.sample(5_000, seed=1, gaps=0.8)
    exact, loopy = (bnfit.fit(small, frame, prior="laplace", approximate=at) for at in (False, 1))
    apart, error = (
        np.concatenate([np.abs(model[node].probs - exact[node].probs).ravel() for node in exact])
        for model in (loopy, small)
    )
    work = "8 by 8 grid, 5,000 records, 80% gaps, all approximated: an entry's mean shift"
    yield Result(work, apart.mean(), "exact EM's own error", error.mean(), None, "")
