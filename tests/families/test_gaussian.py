"""Gaussian nodes: known answers, brute force, and the cases that break naive arithmetic."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, stats

import bnfit
from bnfit import BnfitError, Gaussian, Latent, Network
from bnfit.engine.continuous import moments
from bnfit.engine.discrete import bundled_counting
from bnfit.learning.em.problem import Problem
from tests.helpers import fit_steps
from tests.mixed_force import MixedJoint, random_mixed_model

LINES = Network("G -> Y; X -> Y", {"X": Gaussian(), "Y": Gaussian()})
TWO_LINES = {"G": [*"aaaabbbb"], "X": [0, 1, 2, 3] * 2, "Y": [1, 2, 2, 5, 11, 12, 12, 15]}


def test_a_mean_and_a_variance_over_n():
    lone = Network(nodes={"x": Gaussian()})
    node = bnfit.fit(lone, {"x": [30, 34, 29, 52, 35]}, prior=None)["x"]
    assert (node.intercept, node.variance, node.coefficients.shape) == (
        approx(36),
        approx(69.2),
        (0,),
    )
    assert bnfit.fit(lone, {"x": [2, 4, 6]}, prior=None)["x"].variance == approx(8 / 3)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_a_line_for_each_state(shift):
    frame = pl.DataFrame(TWO_LINES).with_columns(pl.col("X", "Y") + float(shift))
    holed = pl.concat([frame, pl.DataFrame({"G": ["a"], "X": [4.0 + shift], "Y": [None]})])
    for data in frame, holed:
        model = bnfit.fit(LINES, data, prior=None)
        assert_allclose(model["Y"].coefficients, [[1.2], [1.2]], rtol=1e-12)
        assert_allclose(model["Y"].intercept, np.array([0.7, 10.7]) - 0.2 * shift, rtol=1e-12)
        assert_allclose(model["Y"].variance, 0.45, rtol=1e-12)
    assert model.impute(holed)["Y"][-1] - shift == approx(5.5, abs=1e-6)
    assert model["Y"].pdf(5.5 + shift, {"G": "a", "X": 4 + shift}) == approx((0.9 * np.pi) ** -0.5)


def test_gaps_do_not_shrink_the_deviation():
    rng = np.random.default_rng(0)
    group, x = rng.integers(2, size=20_000), rng.normal(size=20_000)
    y = 2 * group + x + rng.normal(size=20_000)
    z = y + rng.normal(size=20_000)
    data = {"G": group, "X": x, "Y": np.where(rng.random(20_000) < 0.4, np.nan, y), "Z": z}
    for edges in "G -> Y; X -> Y", "G -> Y; X -> Y -> Z":
        assert_allclose(bnfit.fit(edges, data)["Y"].variance ** 0.5, 1, atol=0.03)


@pytest.mark.parametrize("seed", range(60))
def test_answers_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    model = random_mixed_model(rng)
    joint, rates = MixedJoint(model), {node: rng.choice([0, 0.3, 0.6, 1]) for node in model}
    rows = model.sample(8, seed, gaps=rates).to_dicts()
    assert_allclose(model.log_likelihood(rows), [*map(joint.log_density, rows)], atol=1e-10)
    filled = model.impute(rows)
    for node in joint.continuous:
        expected = [joint.mean_and_std(row | {node: None}, node) for row in rows]
        assert_allclose(model.predict(rows, node).to_numpy(), expected, atol=1e-10)
        means = [
            mean if row[node] is None else row[node]
            for row, (mean, _) in zip(rows, expected, strict=True)
        ]
        assert_allclose([row[node] for row in filled], means, atol=1e-10)
        given = rows[0] | {node: None}
        mean, std, *quantiles = model.query(node, given).values()
        assert (mean, std) == approx(expected[0], abs=1e-10)
        weights, centres, variances = joint.mixture(given, node)
        below = stats.norm.cdf(np.array(quantiles)[:, None], centres, variances**0.5) @ weights
        assert_allclose(below, [0.025, 0.25, 0.5, 0.75, 0.975], atol=1e-9)
    for node in joint.discrete:
        given = [row | {node: None} for row in rows]
        expected = [[joint.chance(row, node, at) for at in model[node].states] for row in given]
        assert_allclose(model.predict(rows, node).to_numpy(), expected, atol=1e-10)
        assert_allclose([*model.query(node, given[0]).values()], expected[0], atol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_draws_follow_brute_force(seed):
    model = random_mixed_model(np.random.default_rng(seed))
    joint, given = MixedJoint(model), model.sample(1, gaps=0.7).to_dicts()[0]
    drawn = model.impute(pl.DataFrame([given] * 20_000), draws=1)[0]
    for frame, record in (drawn, given), (model.sample(20_000), {}):
        parts = [*joint.given(record)]
        weights = np.array([chance for _, chance, *_ in parts])
        mean = np.average([each[2] for each in parts], 0, weights)
        spread = [each[3] + np.outer(each[2] - mean, each[2] - mean) for each in parts]
        covariance, numbers = np.average(spread, 0, weights), frame[joint.continuous].to_numpy()
        scale = np.sqrt(np.abs(np.diag(covariance))) + 1e-6
        assert (np.abs(numbers.mean(axis=0) - mean) < 0.04 * scale).all()
        assert (np.abs(np.cov(numbers.T) - covariance) < 0.08 * np.outer(scale, scale)).all()


@pytest.mark.parametrize("seed", [1, 2, 3, 9])
def test_em_equals_direct_maximisation(seed):
    truth = random_mixed_model(np.random.default_rng(seed), 1, 3)
    frame = truth.sample(300, gaps=0.25)
    model = bnfit.fit(truth, frame, prior=None, tol=1e-14)
    assert (np.diff(model.trace.objective) >= 0).all()

    def free(table):
        if table.states:
            return np.log(table.probs)
        return np.concatenate([table.parameters[..., :-1], np.log(table.parameters[..., -1:])], -1)

    starts = {node: free(truth[node]) for node in truth}

    def loss(flat):
        parts = np.split(flat, np.cumsum([each.size for each in starts.values()]))
        tables = {}
        for (node, start), part in zip(starts.items(), parts, strict=False):
            part = part.reshape(start.shape)
            tables[node] = (
                np.exp(part) / np.exp(part).sum(-1, keepdims=True)
                if truth[node].states
                else {
                    "intercept": part[..., 0],
                    "coefficients": part[..., 1:-1],
                    "variance": np.exp(part[..., -1]),
                }
            )
        return -MixedJoint(bnfit.Model.from_tables(truth, tables)).log_likelihood(frame) / 300

    best = optimize.minimize(
        loss, np.concatenate([*map(np.ravel, starts.values())]), method="SLSQP", tol=1e-11
    )
    assert model.trace.log_likelihood == approx(-300 * best.fun, abs=1e-4)


def test_em_equals_direct_maximisation_on_air_quality(data):
    names = ["Temp", "Wind", "Solar.R", "Ozone"]
    frame = pl.read_csv(data / "tables" / "airquality.csv", null_values=["", "NA"]).select(names)
    network = Network.from_parents(
        {name: names[:at] for at, name in enumerate(names)}, dict.fromkeys(names, Gaussian())
    )
    model = bnfit.fit(network, data / "tables" / "airquality.csv", prior=None, tol=1e-14)
    values = frame.to_numpy().astype(float)
    scale = np.nanstd(values, axis=0)
    values = (values - np.nanmean(values, axis=0)) / scale
    patterns, which = np.unique(~np.isnan(values), axis=0, return_inverse=True)

    def loss(flat):
        root = np.zeros((4, 4))
        root[np.tril_indices(4)] = flat[4:]
        return -sum(
            stats.multivariate_normal(flat[:4][seen], (root @ root.T)[np.ix_(seen, seen)])
            .logpdf(values[which == at][:, seen])
            .sum()
            for at, seen in enumerate(patterns)
        )

    best = optimize.minimize(loss, np.append(np.zeros(4), np.eye(4)[np.tril_indices(4)]))
    units = (~np.isnan(values) * np.log(scale)).sum()
    assert model.trace.log_likelihood == approx(-best.fun - units, abs=1e-6)


@pytest.mark.parametrize(
    ("file", "edges"),
    [
        ("gaussian.test.csv", "A, B -> C; B -> D; A, D, E, G -> F"),
        ("clgaussian.test.csv", "A, H -> D; B, C -> F; B, D -> E; A, D, E, F -> G"),
    ],
)
def test_coefficients_equal_least_squares(data, file, edges):
    frame, model = (
        pl.read_csv(data / "tables" / file),
        bnfit.fit(edges, data / "tables" / file, prior=None),
    )
    for node in map(model.__getitem__, model.network.continuous):
        for row in np.ndindex(node.unseen.shape):
            states = zip(node.discrete_parents, node.parent_states, row, strict=True)
            part = frame.filter(True, *(pl.col(name) == each[at] for name, each, at in states))
            inputs = np.column_stack([np.ones(len(part)), *part.select(node.continuous_parents)])
            expected, squares, *_ = np.linalg.lstsq(inputs, part[node.name].to_numpy())
            assert_allclose(node.parameters[row], [*expected, squares[0] / len(part)], 0, 1e-9)


def test_a_mixture_reaches_scikit_learns_optimum(data):
    from sklearn.mixture import GaussianMixture

    frame = pl.read_csv(data / "tables" / "faithful.csv").select("eruptions", "waiting")
    network = Network(
        "k -> eruptions -> waiting; k -> waiting", {"k": Latent(2), "waiting": Gaussian()}
    )
    means, variances = np.array([[2.0, 60], [4, 70]]), np.array([1.0, 100])
    tables = {
        name: {"intercept": means[:, at], "coefficients": 0, "variance": variances[at]}
        for at, name in enumerate(frame.columns)
    }
    start = bnfit.Model.from_tables(network, {"k": [0.5, 0.5], **tables})
    peer = GaussianMixture(2, reg_covar=0, tol=1e-12, weights_init=[0.5, 0.5], means_init=means)
    peer.set_params(precisions_init=[np.diag(1 / variances)] * 2).fit(frame.to_numpy())
    for options in {"start": start}, {}:
        found = bnfit.fit(network, frame, prior=None, **options).trace.log_likelihood
        assert found == approx(peer.score(frame.to_numpy()) * len(frame), abs=1e-5)


@pytest.mark.parametrize("prior", [None, "auto", "laplace"])
def test_units_do_not_matter(prior):
    truth = random_mixed_model(np.random.default_rng(4))
    frame, columns = truth.sample(2_000, gaps=0.2), pl.col(truth.network.continuous)
    plain = bnfit.fit(truth, frame, prior=prior, tol=1e-12)
    for scale, shift in (1e-9, 0), (1e12, 0), (1, 1e9):
        moved = bnfit.fit(
            truth, frame.with_columns(columns * scale + shift), prior=prior, tol=1e-12
        )
        assert moved.trace.converged
        for node in truth.network.continuous:
            assert_allclose(moved[node].variance / scale**2, plain[node].variance, rtol=1e-4)
            assert_allclose(moved[node].coefficients, plain[node].coefficients, atol=1e-4)


def test_the_prior_leaves_tight_and_unlike_rows_alone():
    rng = np.random.default_rng(0)
    group, x = np.arange(400) % 2, rng.normal(size=400)
    data = {
        "G": group,
        "X": x,
        "Y": 1e9 * group + 50 * x + np.where(group, 10, 0.01) * rng.normal(size=400),
    }
    weak, plain = (bnfit.fit(LINES, data, prior=prior)["Y"] for prior in ("auto", None))
    assert_allclose(weak.variance, plain.variance, rtol=0.03)
    assert_allclose(weak.coefficients, plain.coefficients, rtol=1e-6)


def test_far_classes_are_found_with_their_own_variances():
    rng = np.random.default_rng(0)
    centres = 100.0 * np.arange(6)
    data = {"x": centres.repeat(50) + rng.normal(size=300)}
    node = bnfit.fit(Network("k -> x", {"k": Latent(6)}), data)["x"]
    assert_allclose(np.sort(node.intercept), centres, atol=0.5)
    assert_allclose(
        np.sort(node.variance), np.sort(data["x"].reshape(6, 50).var(axis=1)), rtol=0.06
    )


@pytest.mark.parametrize("prior", [None, "auto"])
def test_collinear_parents_share_their_effect(prior):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = {"a": x, "b": 3 * x + 1, "y": 2 * x + rng.normal(size=200)}
    model = bnfit.fit("a, b -> y", data, prior=prior)
    slope = np.polyfit(x, data["y"], 1)[0]
    assert_allclose(model["y"].coefficients, [slope / 2, slope / 6], rtol=1e-3)
    assert "collinear" in [finding.kind for finding in bnfit.check(model)]


@pytest.mark.parametrize(
    ("edges", "nodes", "data", "message"),
    [
        ("g -> y", {}, {"g": [*"aaab"], "y": [1.5, 2, 4, 9]}, "variance of 'y' given g=b"),
        ("x -> y", {}, {"x": [0.1, 0.2, 0.4, 0.7], "y": [1.3, 1.6, 2.2, 3.1]}, "variance of 'y'"),
        (
            "k -> y",
            {"k": Latent(3)},
            {"y": [0.5] * 9 + [1.5] * 9 + [2.5]},
            "variance of 'y' given k",
        ),
    ],
)
def test_a_variance_of_zero_is_named_or_kept_off_by_the_prior(edges, nodes, data, message):
    with pytest.raises(BnfitError, match=message):
        bnfit.fit(Network(edges, nodes), data, prior=None)
    model = bnfit.fit(Network(edges, nodes), data)
    assert np.isfinite(model["y"].parameters).all()
    assert np.isfinite(model.log_likelihood(data)).all()


def test_a_constant_column_is_named():
    with pytest.raises(BnfitError, match="the one value 2.5 of 'x'"):
        bnfit.fit("x -> y", {"x": [2.5] * 3, "y": [0.1, 0.5, 0.2]})


def test_an_unseen_row_follows_the_column():
    network = Network("g -> y", {"g": [*"abc"]})
    for prior in None, "auto":
        model = bnfit.fit(network, {"g": [*"aabb"], "y": [0.5, 1.5, 4.5, 5.5]}, prior=prior)
        assert_allclose(model["y"].parameters[2], [3, 4.25])
        assert model["y"].unseen.tolist() == [False, False, True]
        assert "g=c" in model.summary()


def test_a_derived_column_with_gaps():
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    whole = np.array([a, b, a + b])
    holed = np.where(np.arange(500) % 5 == np.arange(3)[:, None], np.nan, whole)
    data = dict(zip("abc", holed, strict=True))
    assert_allclose([*bnfit.fit("a, b -> c", data).impute(data).values()], whole, atol=1e-4)


def test_a_tiny_variance_keeps_its_digits():
    tables = {name: {"intercept": 0, "coefficients": [1], "variance": 1e-20} for name in "bc"}
    model = bnfit.Model.from_tables("a -> b -> c", {"a": {"intercept": 1, "variance": 4}} | tables)
    assert model.query("c")["std"] == approx(2, rel=1e-9)
    assert model.log_likelihood([{"a": None, "b": None, "c": 2.0}]) == approx(
        stats.norm.logpdf(2, 1, 2)
    )


def test_one_factor_behind_four_columns():
    rng, loadings = np.random.default_rng(0), np.array([1, 0.5, -2, 0.8])
    values = np.outer(rng.normal(size=20_000), loadings) + rng.normal(size=(20_000, 4))
    network = Network("z -> a, b, c, d", {"z": Gaussian()})
    model = bnfit.fit(network, dict(zip("abcd", values.T, strict=True)), latent="z", restarts=2)
    found = np.ravel([model[node].coefficients for node in "abcd"])
    assert_allclose(found * np.sign(found[0]), loadings, atol=0.05)


def test_intervals_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, 30)
    data = {"x": x, "y": 2 * x + rng.normal(size=30)}
    line, model = stats.linregress(x, data["y"]), bnfit.fit("x -> y", data)
    errors = np.array([line.intercept_stderr, line.stderr])
    assert_allclose(bnfit.confidence(model).std("y")[:2], errors)
    low, high = bnfit.confidence(model).interval("y")
    assert_allclose(low[:2], [line.intercept, line.slope] - stats.t.ppf(0.975, 28) * errors)
    posterior = bnfit.posterior(model, draws=20_000)
    assert_allclose(posterior.interval("y"), (low, high), rtol=0.03, atol=0.02)
    drawn = np.quantile(posterior.draws("y"), [0.025, 0.975], axis=0)
    assert_allclose(drawn, posterior.interval("y"), rtol=0.02, atol=0.04)
    assert_allclose(posterior.draws("y").std(axis=0), posterior.std("y"), rtol=0.04)


@pytest.mark.parametrize("copies", [1, 3])
def test_sampled_intervals_match_the_likelihoods_curvature(copies):
    tables = {
        "g": [0.4, 0.6],
        "x": {"intercept": [0, 2], "variance": 1},
        "y": {"intercept": 1, "coefficients": [0.7], "variance": 0.5},
    }
    frame = bnfit.Model.from_tables("g -> x -> y", tables).sample(400, gaps=0.4)
    weighted = frame.with_columns(n=pl.lit(copies))
    model = bnfit.fit("g -> x -> y", weighted, prior="laplace", weights="n")
    posterior = bnfit.posterior(model, weighted, draws=800)

    def score(flat):
        moved = {
            "g": [1 - flat[0], flat[0]],
            "x": {"intercept": flat[1:5:2], "variance": flat[2:5:2]},
            "y": {"intercept": flat[5], "coefficients": [flat[6]], "variance": flat[7]},
        }
        return copies * bnfit.Model.from_tables(model, moved).log_likelihood(frame).sum()

    top = np.concatenate([model["g"].probs[1:], *(model[at].parameters.ravel() for at in "xy")])
    curvature = optimize.approx_fprime(
        top, lambda at: optimize.approx_fprime(at, score, 1e-4), 1e-4
    )
    found = np.concatenate([posterior.std("g")[1:], *(posterior.std(at).ravel() for at in "xy")])
    assert_allclose(found, np.diag(np.linalg.inv(-curvature)) ** 0.5, rtol=0.2)
    answer = posterior.query("y", {"g": "1"})["mean"]
    assert answer.low < model.query("y", {"g": "1"})["mean"] < answer.high < answer.low + 0.6


def test_a_chain_of_numbers_equals_its_unrolled_network():
    network = bnfit.DynamicNetwork("s[t-1] -> s -> h; h[t-1] -> h -> x")
    first = {"s[0]": [0.3, 0.7], "h[0]": {"intercept": [0, 1], "variance": 2}}
    later = {
        "s": [[0.9, 0.1], [0.2, 0.8]],
        "h": {"intercept": [0, 2], "coefficients": [[0.8], [0.1]], "variance": [1, 0.3]},
        "x": {"intercept": 1, "coefficients": [2], "variance": 0.5},
    }
    model = bnfit.Model.from_tables(network, first | later)
    edges = "; ".join(f"s{t - 1} -> s{t} -> h{t}; h{t - 1} -> h{t} -> x{t}" for t in (1, 2, 3))
    tables = {f"{name}{t}": later[name] for name in later for t in range(4)}
    tables |= {name[0] + "0": numbers for name, numbers in first.items()}
    joint = MixedJoint(bnfit.Model.from_tables("s0 -> h0 -> x0; " + edges, tables))
    frame = model.sample(6, length=4, gaps=0.5)
    rows = [
        {f"{name}{t}": value for name in later for t, value in enumerate(part[name])}
        for part in frame.partition_by("sequence")
    ]
    assert_allclose(model.log_likelihood(frame), [*map(joint.log_density, rows)])
    expected = [joint.mean_and_std(row, f"h{t}") for row in rows for t in range(4)]
    assert_allclose(model.smooth(frame, "h").to_numpy(), np.nan_to_num(expected), atol=1e-7)
    past = frame.filter(pl.col("time") < 3)
    expected = [
        joint.mean_and_std({at: row[at] for at in row if "3" not in at}, "x3") for row in rows
    ]
    assert_allclose(model.forecast(past, "x")["mean", "std"].to_numpy(), expected)


def test_a_long_hidden_chain_of_numbers_and_a_switching_one():
    tables = {
        "h[0]": {"intercept": 0, "variance": 1},
        "h": {"intercept": 0, "coefficients": [0.9], "variance": 0.2},
        "x": {"intercept": 3, "coefficients": [1], "variance": 0.5},
    }
    truth = bnfit.Model.from_tables(bnfit.DynamicNetwork("h[t-1] -> h -> x"), tables)
    frame, clock = truth.sample(1, length=20_000).drop("h"), {"time": "time", "latent": "h"}
    model = bnfit.fit(truth, frame, restarts=1, tol=1e-8, **clock)
    assert model["h"].coefficients == approx([0.9], abs=0.02)
    assert model["x"].variance == approx(0.5, abs=0.03)
    network = bnfit.DynamicNetwork("h[t-1] -> h -> x", {"h": Latent(2)})
    tables = {
        "h[0]": [0.5, 0.5],
        "h": [[0.9, 0.1], [0.2, 0.8]],
        "x": {"intercept": [0, 2], "variance": 1},
    }
    frame = bnfit.Model.from_tables(network, tables).sample(1, length=10_000).drop("h")
    model = bnfit.fit(network, frame, restarts=2, time="time")
    assert_allclose(np.sort(model["x"].intercept), [0, 2], atol=0.08)


def test_tied_gaussians_pool_their_records():
    data = {"a": [0.5, 1.5], "b": [2.5, 7.5]}
    model = bnfit.fit(Network("a; b", tie=[["a", "b"]]), data, prior=None)
    assert_allclose(model["b"].parameters, [3, 7.25])
    assert model.free_parameters == 2
    with pytest.raises(BnfitError, match="cannot be tied"):
        bnfit.fit(Network("a -> b", tie=[["a", "b"]]), data)


def test_starts_and_experts_are_matched_by_name():
    truth = random_mixed_model(np.random.default_rng(4))
    parents = {node: truth[node].parents[::-1] for node in truth}
    states = {node: truth[node].states[::-1] for node in truth if truth[node].states}
    network, frame = Network.from_parents(parents, states), truth.sample(50, gaps=0.2)
    frozen = bnfit.fit(network, frame, start=truth, frozen=list(truth))
    believed = bnfit.fit(network, frame, prior=bnfit.Expert(truth, 1e9))
    for model in frozen, believed:
        assert_allclose(model.log_likelihood(frame), truth.log_likelihood(frame), atol=1e-4)


def test_twin_classes_in_a_start_are_parted():
    network = Network("k -> x", {"k": Latent(2)})
    start = bnfit.Model.from_tables(
        network, {"k": [0.5, 0.5], "x": {"intercept": 0, "variance": 1}}
    )
    x = np.random.default_rng(0).normal(np.arange(400) % 2 * 6)
    assert np.ptp(bnfit.fit(network, {"x": x}, start=start)["x"].intercept) == approx(6, abs=0.3)


def test_threads_change_no_bit():
    truth = random_mixed_model(np.random.default_rng(4))
    frame = truth.sample(150_000, gaps=0.1)
    one, many = (fit_steps(truth, frame, threads=threads, max_iter=3) for threads in (1, 3))
    assert one.trace == many.trace


def test_combinations_without_an_exact_method_are_named():
    data = {"x": [0.5, 1.5, None, 4.0], "y": [0.2, 0.9, 0.4, 0.3], "d": [*"abab"]}
    with pytest.raises(BnfitError, match="'d' has the continuous parent 'x'.*Binned"):
        bnfit.fit("x -> d", data)
    with pytest.raises(BnfitError, match="density 'y' has the continuous parent 'x'.*Binned"):
        bnfit.fit(Network("x -> y", {"y": bnfit.Kde()}), data)
    with pytest.raises(
        BnfitError, match="row 3 lacks the kernel density 'x', on which 'y'.*Gaussian"
    ):
        bnfit.fit(Network("x -> y", {"x": bnfit.Kde()}), data)
    chain = {f"x{at}": [f"d{at}", *[f"x{at - 1}"] * (at > 0)] for at in range(40)}
    hidden = {name: [None, None, 0.5, 1.5] for name in chain} | {"x39": [0.1, 0.5, 0.2, 0.7]}
    hidden |= {f"d{at}": [None, None, "a", "b"] for at in range(40)}
    with pytest.raises(BnfitError, match="row 1 is too wide.*'d0'"):
        bnfit.fit(Network.from_parents(chain), hidden)


@pytest.mark.parametrize("prior", ["auto", "laplace", "expert"])
def test_the_prior_has_no_leverage_over_a_narrow_row(prior):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(0.025, 0.005, 100), rng.normal(70, 12, 100))
    y = x * np.repeat([40, 0.02], 100) + rng.normal(0, 0.05, 200)
    data = {"G": [0] * 100 + [1] * 100, "X": x, "Y": y}
    plain = bnfit.fit(LINES, data, prior=None)
    if prior == "expert":
        lines = {"intercept": [0.25, 0], "coefficients": [[30], [0.02]], "variance": 0.0025}
        tables = {"G": [0.5, 0.5], "X": {"intercept": 0, "variance": 1}, "Y": lines}
        prior = bnfit.Expert(bnfit.Model.from_tables(LINES, tables), 1)
    found = bnfit.fit(LINES, data, prior=prior)["Y"]
    assert_allclose(found.coefficients, plain["Y"].coefficients, rtol=0.005)
    assert_allclose(found.variance, plain["Y"].variance, rtol=0.03)


def timestamps(outlier=False):
    rng = np.random.default_rng(0)
    sent = rng.normal(50, 10, 5_000) if outlier else 1.7e9 + rng.uniform(0, 3.15e7, 5_000)
    sent[0] = 99_999_999 if outlier else sent[0]
    delay = rng.normal(5, 1, 5_000)
    return {"sent": sent, "received": sent + delay, "load": rng.normal(2 * delay, 0.1)}


def residual_variance(y, *parents):
    design = np.column_stack([np.ones(len(y)), *(each - each.mean() for each in parents)])
    return np.var(y - design @ np.linalg.lstsq(design, y)[0])


@pytest.mark.parametrize("outlier", [False, True])
@pytest.mark.parametrize("prior", [None, "auto"])
def test_a_residual_that_is_small_beside_its_column_keeps_its_digits(prior, outlier, tmp_path):
    data, edges = pl.DataFrame(timestamps(outlier)), "sent -> received; sent, received -> load"
    delay = (data["received"] - data["sent"]).to_numpy()
    bnfit.save(bnfit.fit(edges, data[:2_000], prior=prior), tmp_path / "first.json")
    updated = bnfit.update(bnfit.load(tmp_path / "first.json"), data[2_000:])
    for model in bnfit.fit(edges, data, prior=prior), updated:
        expected = residual_variance(delay, data["sent"].to_numpy())
        assert model["received"].variance == approx(expected, rel=1e-5)
        expected = residual_variance(data["load"].to_numpy(), data["sent"].to_numpy(), delay)
        assert model["load"].variance == approx(expected, rel=1e-5)
        assert "collapsed" not in [finding.kind for finding in bnfit.check(model)]


@pytest.mark.parametrize("prior", [None, "auto"])
def test_so_it_does_with_gaps(prior):
    data = timestamps()
    kept = np.arange(5_000) % 3 > 0
    expected = residual_variance((data["received"] - data["sent"])[kept], data["sent"][kept])
    data["sent"][~kept] = np.nan
    model = bnfit.fit("sent -> received", data, prior=prior, tol=1e-12)
    assert model["received"].variance == approx(expected, rel=1e-3)


def test_an_exact_line_gets_a_variance_near_its_rounding():
    sent = timestamps()["sent"]
    assert bnfit.fit("x -> y", {"x": sent, "y": sent + 5})["y"].variance < 1e-3


@pytest.mark.parametrize("prior", ["auto", "laplace"])
def test_far_classes_take_no_variance_from_the_distance_between_them(prior):
    rng = np.random.default_rng(0)
    y = 1e7 * (rng.random(2_000) < 0.5) + rng.normal(size=2_000)
    model = bnfit.fit(Network("k -> y", {"k": Latent(2)}), {"y": y}, prior=prior)
    assert_allclose(model["y"].variance, 1, atol=0.15)


def test_records_without_weight_add_nothing():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "w": 1.0})
    data = data.with_columns(x=pl.when(pl.int_range(60) % 3 > 0).then("x"))
    model = bnfit.fit("x -> y", data, weights="w", prior=None, tol=1e-14)
    updated = bnfit.update(model, data.with_columns(w=0.0))
    assert_allclose(updated["y"].parameters, model["y"].parameters, atol=1e-6)
    assert updated.trace.records == 60


@pytest.mark.parametrize("members", [1, 2, 4])
def test_moments_of_several_parts_merge_to_those_of_the_whole(members):
    rng = np.random.default_rng(members)
    parts = [rng.normal(1e6 + size, 1, (size, members)) for size in (0, 5, 40, 1, 7)]
    rows = np.zeros((len(parts), moments.row_width(members)))
    for part, (weight, means, root) in zip(
        parts[1:], map(moments.Moments.of, rows[1:]), strict=True
    ):
        weight[...], means[...] = len(part), part.mean(axis=0)
        root[: len(part)] = np.linalg.qr(part - means, mode="r")
    found, whole = moments.merged(*rows), np.vstack(parts)
    assert_allclose(found[: 1 + members], [len(whole), *whole.mean(axis=0)], rtol=1e-14)
    assert_allclose(moments.scatter_of(found), np.atleast_2d(np.cov(whole.T)) * (len(whole) - 1))


def test_under_a_fixed_prior_a_run_that_reaches_max_iter_is_the_last(monkeypatch):
    steps, m_step = [], Problem.m_step
    monkeypatch.setattr(Problem, "m_step", lambda *given: steps.append(1) or m_step(*given))
    network = bnfit.Network("k -> x", {"k": bnfit.Latent(2)})
    frame = {"x": np.random.default_rng(0).normal(size=500)}
    with pytest.warns(bnfit.ConvergenceWarning):
        bnfit.fit(network, frame, prior="laplace", restarts=1, max_iter=5, tol=0)
    assert len(steps) == 5


@pytest.mark.parametrize("seed", range(8))
def test_bundled_counting_beside_continuous_nodes(seed, monkeypatch):
    model = random_mixed_model(np.random.default_rng(seed))
    records = model.sample(60, seed, gaps={model.network.nodes[seed % 3]: 0.2})
    plain = fit_steps(model, records, start=model, max_iter=1)
    monkeypatch.setattr(bundled_counting, "_RECORDS_WORTH_BUNDLING", 0)
    bundled = fit_steps(model, records, start=model, max_iter=1)
    for node in model:
        assert_allclose(bundled[node].counts, plain[node].counts, atol=1e-12)
