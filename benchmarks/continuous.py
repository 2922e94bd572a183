"""Gaussian and kernel density nodes."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import bnfit
from benchmarks.harness import MILLION, Bench, Result, benchmark, best_time, step_time


@benchmark
def mixture(bench: Bench) -> Iterator[Result]:
    from sklearn.mixture import GaussianMixture

    rng, items = np.random.default_rng(0), [f"item{number}" for number in range(8)]
    network = bnfit.Network([("class", item) for item in items], {"class": bnfit.Latent(4)})
    # Classes that overlap keep EM gaining for all the steps that are timed.
    matrix = rng.normal(rng.normal(0, 0.25, (4, 8))[rng.integers(4, size=100_000)])
    frame = pl.DataFrame(matrix, items)

    def ours(steps: int) -> None:
        model = bnfit.fit(network, frame, prior="laplace", restarts=1, max_iter=steps, tol=0)
        assert model.trace.iterations == steps

    def theirs(steps: int) -> None:
        options = {"max_iter": steps, "tol": 0, "init_params": "random_from_data"}
        assert GaussianMixture(4, covariance_type="diag", **options).fit(matrix).n_iter_ == steps

    work = "4 latent classes, 8 Gaussian nodes, 100,000 records, a step"
    yield Result(work, step_time(ours), "scikit-learn", step_time(theirs, 2, 22), 1 / 3)


@benchmark
def gaussian(bench: Bench) -> Iterator[Result]:
    path = bench.data / "tables" / "clgaussian.test.csv"
    frame = pl.read_csv(path)
    enums = {at.name: pl.Enum(at.unique().sort()) for at in frame if at.dtype == pl.String}
    frame = pl.concat([frame.cast(enums)] * (MILLION // len(frame)), rechunk=True)
    edges = "A, H -> D; B, C -> F; B, D -> E; A, D, E, F -> G"
    setup = (
        f"d <- read.csv('{path}', stringsAsFactors=TRUE); d <- d[rep(1:nrow(d), 1e6 / nrow(d)), ];"
        "dag <- model2network('[A][B][C][H][D|A:H][F|B:C][E|B:D][G|A:D:E:F]')"
    )
    seconds = best_time(lambda: bnfit.fit(edges, frame, prior="laplace"))
    peer = bench.bnlearn_time(setup, "bn.fit(dag, d)")
    yield Result("clgaussian.test repeated to 1M records", seconds, "bnlearn", peer, 1 / 5)


def mixed_network(seed: int) -> bnfit.Model:
    """Fifteen nodes of each kind. A Gaussian has up to two parents of each."""
    rng, parents, tables = np.random.default_rng(seed), {}, {}
    for number in range(15):
        chosen = rng.choice(number, min(number, rng.integers(1, 3)), replace=False)
        parents[f"d{number}"] = [f"d{each}" for each in chosen]
        tables[f"d{number}"] = rng.dirichlet(np.ones(3), [3] * len(chosen))
    for number in range(15):
        discrete = rng.choice(15, rng.integers(1, 3), replace=False)
        chosen = rng.choice(number, min(number, rng.integers(1, 3)), replace=False)
        parents[f"x{number}"] = [*(f"d{at}" for at in discrete), *(f"x{at}" for at in chosen)]
        shape = [3] * len(discrete)
        tables[f"x{number}"] = {
            "intercept": rng.normal(size=shape),
            "coefficients": rng.normal(0, 0.7, (*shape, len(chosen))),
            "variance": rng.uniform(0.5, 2, shape),
        }
    return bnfit.Model.from_tables(bnfit.Network.from_parents(parents), tables)


@benchmark
def mixed(bench: Bench) -> Iterator[Result]:
    truth = mixed_network(0)
    frame = truth.sample(100_000, seed=1, gaps=0.2)
    seconds = best_time(lambda: bnfit.fit(truth, frame), 3)
    yield Result("mixed, 30 nodes, 100,000 records, 20% gaps", seconds, "T", bench.unit, 10)


@benchmark
def densities(bench: Bench) -> Iterator[Result]:
    from KDEpy import FFTKDE
    from scipy import special, stats

    rng, bandwidth = np.random.default_rng(0), 0.1
    values = rng.normal(rng.integers(2, size=MILLION) * 4.0)
    work = "density of 1M points on a grid of 1,024"
    ours = best_time(lambda: bnfit.kde(values, bandwidth).grid(1024), 15)
    theirs = best_time(lambda: FFTKDE(bw=bandwidth).fit(values).evaluate(1024), 15)
    yield Result(work, ours, "KDEpy", theirs, 1 / 2)
    grids = bnfit.kde(values, bandwidth).grid(1024), FFTKDE(bw=bandwidth).fit(values).evaluate(1024)
    errors = [
        max(
            abs(height - stats.norm.pdf(place, values, bandwidth).mean())
            for place, height in zip(places[::8], heights[::8], strict=True)
        )
        for places, heights in grids
    ]
    yield Result("its largest error", errors[0], "KDEpy", errors[1], 1, "")

    values, places = values[:100_000], rng.uniform(-10, 14, 1_000)
    work = "density of 100,000 points at 1,000 places"
    ours = best_time(lambda: bnfit.kde(values, bandwidth).pdf(places))
    theirs = best_time(lambda: stats.gaussian_kde(values, bandwidth / values.std())(places), 2)
    yield Result(work, ours, "SciPy", theirs, 1 / 50)
    exact = [special.logsumexp(stats.norm.logpdf(place, values, bandwidth)) for place in places]
    error = np.abs(bnfit.kde(values, bandwidth).logpdf(places) + np.log(len(values)) - exact).max()
    yield Result("its largest relative error, tails included", error, "limit", 1e-5, 1, "")
