import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from tests.brute_force import Joint
from tests.helpers import assert_same_tables, fit_steps

CLOCK = {"sequence": "sequence", "time": "time"}
TWO = ("no", "yes")
HIDDEN = bnfit.DynamicNetwork("h[t-1] -> h -> x", {"h": bnfit.Latent(2), "x": list("abc")})
CHAIN = bnfit.Model.from_tables(
    HIDDEN,
    {"h[0]": [0.6, 0.4], "h": [[0.9, 0.1], [0.2, 0.8]], "x": [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]},
)
NETWORKS = {
    "chain": bnfit.DynamicNetwork("a[t-1] -> a -> b", dict.fromkeys("ab", TWO)),
    "coupled": bnfit.DynamicNetwork(
        "b[t-1], a[t-2] -> a[t]; a[t-1] -> b", dict.fromkeys("ab", TWO)
    ),
    "own first": bnfit.DynamicNetwork("a[t-1] -> a, b", dict.fromkeys("ab", TWO), first="b -> a"),
    "noisy": bnfit.DynamicNetwork("a[t-1], b -> a", {"a": bnfit.NoisyOr(TWO), "b": TWO}),
    "tied": bnfit.DynamicNetwork(
        "a[t-1] -> a; b[t-1] -> b", {"a": TWO, "b": TWO}, tie=[["a", "b"]]
    ),
}


def unrolled(model, steps):
    """A static network with a node for each step, and the table that each one copies."""
    parents, sources = {}, {}
    for step in range(steps):
        for node, (table, links) in zip(
            model.network.nodes, model.network.slice_at(step), strict=True
        ):
            parents[f"{node}{step}"] = [f"{parent}{step - lag}" for parent, lag in links]
            sources[f"{node}{step}"] = table
    states = {name: model[table].states for name, table in sources.items()}
    network = bnfit.Network.from_parents(parents, states)
    return bnfit.Model.from_tables(
        network, {name: model[at].probs for name, at in sources.items()}
    ), sources


@pytest.fixture(params=NETWORKS)
def case(request):
    """Shuffled sequences of unlike lengths, with gaps, skipped steps and their own first times."""
    rng, network = np.random.default_rng(0), NETWORKS[request.param]
    noise = pl.DataFrame({"time": range(12), "a": rng.choice(TWO, 12), "b": rng.choice(TWO, 12)})
    model = bnfit.fit(network, noise, time="time", prior=1)
    rows, wide = [], []
    for number in range(25):
        length = rng.integers(1, 6)
        steps = [step for step in range(length) if step in (0, length - 1) or rng.random() < 0.8]
        cells = {(node, step): rng.choice([*TWO, *TWO, None]) for node in "ab" for step in steps}
        wide.append((length, {f"{node}{step}": state for (node, step), state in cells.items()}))
        rows += [
            {
                "sequence": f"s{number}",
                "time": step + number,
                "a": cells["a", step],
                "b": cells["b", step],
            }
            for step in steps
        ]
    return model, [rows[at] for at in rng.permutation(len(rows))], wide


def test_answers_against_the_unrolled_network(case):
    model, rows, wide = case
    joint = Joint(unrolled(model, 7)[0])
    order = [int(name[1:]) for name in dict.fromkeys(row["sequence"] for row in rows)]
    expected = [joint.probability(wide[number][1]) for number in order]
    assert_allclose(np.exp(model.log_likelihood(rows, **CLOCK)), expected, rtol=1e-10)

    smoothed, filled = model.smooth(rows, "a", **CLOCK), model.impute(rows, **CLOCK)
    for row, found, whole in zip(rows, smoothed.rows(), filled, strict=True):
        number = int(row["sequence"][1:])
        expected = joint.posterior(wide[number][1], [f"a{row['time'] - number}"])
        assert found == approx(expected, abs=1e-10)
        assert expected[TWO.index(whole["a"])] == approx(expected.max())

    for name, time, *found in model.forecast(rows, "b", 2, **CLOCK).rows():
        length, cells = wide[int(name[1:])]
        assert time - int(name[1:]) in (length, length + 1)
        assert found == approx(joint.posterior(cells, [f"b{time - int(name[1:])}"]), abs=1e-10)

    found = model.query(["a[1]", "b[5]"], {"b[2]": "yes"})
    assert list(found.values()) == approx(joint.posterior({"b2": "yes"}, ["a1", "b5"]).ravel())


def test_learning_equals_that_of_a_tied_unrolled_network(case):
    model, rows, wide = case
    if isinstance(model.network.declaration("a"), bnfit.NoisyOr):
        fitted = bnfit.fit(model, rows, prior=None, **CLOCK)
        assert fitted.trace.log_likelihood == approx(fitted.log_likelihood(rows).sum())
        return
    static, sources = unrolled(model, 5)
    fitted = fit_steps(model, rows, start=model, max_iter=1, prior=1, **CLOCK)
    counts = Joint(static).counts([cells for _, cells in wide], np.ones(len(wide)))
    for table in model:
        shared = next((group for group in model.network.ties if table in group), [table])
        expected = sum(counts[name] for name in sources if sources[name] in shared)
        assert_allclose(fitted[table].counts, expected, atol=1e-10)


def test_the_rest_works_on_sequences(case, tmp_path):
    model, rows, _ = case
    fitted = bnfit.fit(model, rows, **CLOCK)
    bnfit.save(fitted, tmp_path / "m.json")
    loaded = bnfit.load(tmp_path / "m.json")
    assert_same_tables(fitted, loaded)
    assert (loaded.network, loaded.network.nodes, str(loaded)) == (
        model.network,
        model.network.nodes,
        str(fitted),
    )
    low, _, high = np.sort(bnfit.posterior(loaded, rows[::-1], draws=100).query("a[3]")["yes"])
    assert low < fitted.query("a[3]")["yes"] < high
    assert "split_difference" in bnfit.check(loaded, rows).measures
    assert None not in [row["b"] for row in fitted.impute(rows, draws=1)[0]]
    doubled = bnfit.fit(
        model, [row | {"w": 2} for row in rows], weights="w", prior=2, tol=1e-14, **CLOCK
    )
    assert_same_tables(doubled, bnfit.fit(model, rows, prior=1, tol=1e-14, **CLOCK), atol=1e-6)
    assert (
        len(bnfit.compare(model, rows, missing=["em", "drop", "available", "mode"], **CLOCK)) == 4
    )


def test_a_hidden_chain_is_recovered():
    frame = CHAIN.sample(300, length=100).drop("h")
    model = bnfit.fit(HIDDEN, frame, **CLOCK)
    order = np.argsort(-model["x"].probs[:, 0])
    assert_allclose(model["h"].probs[order][:, order], CHAIN["h"].probs, atol=0.03)
    assert_allclose(model["x"].probs[order], CHAIN["x"].probs, atol=0.03)
    assert model.free_parameters == 7
    assert "not-identified" not in [finding.kind for finding in bnfit.check(model)]


def test_chains_keep_their_states_aligned():
    frame = pl.DataFrame({"time": range(12), "x": list("aaaaaacccccc")})
    model = bnfit.fit(HIDDEN, frame, time="time", prior=1)
    assert_allclose(bnfit.posterior(model, frame).mean("x"), model["x"].probs, atol=0.1)


def test_a_long_sequence_equals_baum_and_welch():
    frame = CHAIN.sample(1, length=20_000)
    symbols, (start, move, show) = frame["x"].to_physical(), (CHAIN[name].probs for name in CHAIN)
    ahead, behind = np.empty((20_000, 2)), np.ones((20_000, 2))
    for step, symbol in enumerate(symbols):
        ahead[step] = (ahead[step - 1] @ move if step else start) * show[:, symbol]
        ahead[step] /= ahead[step].sum()
    for step in range(19_998, -1, -1):
        behind[step] = move @ (show[:, symbols[step + 1]] * behind[step + 1])
        behind[step] /= behind[step].sum()
    pairs = ahead[:-1, :, None] * move * (show.T[symbols[1:]] * behind[1:])[:, None]
    expected = (pairs / pairs.sum((1, 2), keepdims=True)).sum(0)
    model = fit_steps(HIDDEN, frame, start=CHAIN, prior=None, max_iter=1, **CLOCK)
    assert_allclose(model["h"].counts, expected, rtol=1e-9)


def test_mvad_equals_its_pooled_transitions(data):
    wide = pl.read_csv(data / "tables/mvad.csv")
    months = wide.select(wide.columns[14:]).to_numpy()
    long = {
        "id": wide["id"].to_numpy().repeat(72),
        "month": [*range(72)] * 712,
        "doing": months.ravel().tolist(),
    }
    network = bnfit.DynamicNetwork("doing[t-1] -> doing")
    table = bnfit.fit(network, long, sequence="id", time="month", prior=None)["doing"]
    is_in = months[..., None] == np.array(table.states)
    pairs = np.einsum("sta,stb->ab", 1 * is_in[:, :-1], 1 * is_in[:, 1:])
    assert (table.counts == pairs).all()
    assert_allclose(table.probs, pairs / pairs.sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"time": [1, 2, 1]}, {}, "time 1 is repeated.*row 1 and row 3"),
        ({"time": [1, 2, None]}, {}, "row 3.*not a whole number"),
        ({"time": [1, 1.5, 2]}, {}, "1.5"),
        ({"time": [2000, 2005, 2010]}, {}, "nearest are 5 apart"),
        ({"time": [0, 1, 10**12]}, {}, "skip nearly every step"),
        ({"sequence": [1, None, 1]}, {}, "sequence in column 'sequence', row 2"),
        ({"w": [1, 1, 2]}, {"weights": "w"}, "row 3 differs"),
        ({}, {"time": None}, "needs time="),
    ],
)
def test_bad_sequences(columns, options, message):
    rows = {"sequence": [1, 1, 1], "time": [0, 1, 2], "x": list("abc")} | columns
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit(HIDDEN, rows, **CLOCK | options)


@pytest.mark.parametrize(
    ("edges", "message"),
    [("a -> a[t-1]", "present slice"), ("a[t+1] -> a", "Cannot read"), ("a -> b -> a", "cycle")],
)
def test_bad_dynamic_networks(edges, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.DynamicNetwork(edges)


def test_a_column_named_sequence_is_used_unless_another_is_named():
    model = bnfit.fit("u[t-1] -> u", {"time": range(4), "u": [*"abba"]}, time="time")
    assert model.log_likelihood(
        {"sequence": [0, 0, 1], "time": [0, 1, 2], "u": [*"aaa"]}
    ).shape == (2,)
    assert model.log_likelihood(model.sample(3, length=5)).shape == (3,)
    with pytest.raises(bnfit.BnfitError, match="too large"):
        model.forecast({"time": [0], "u": ["a"]}, "u", steps=10**9)
