"""Every kind of discrete node, against brute force on its expanded table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, special

import bnfit
from bnfit import Categorical, NoisyMax, NoisyOr
from tests.brute_force import Joint
from tests.helpers import assert_same_tables, fit_steps, records

TWO, THREE = ("no", "yes"), ("none", "mild", "severe")
ROOTS = "a, b, c -> y -> z; a -> b"

# name: edges, the states of a, b and c, y's declaration, ties, free parameters
CASES = {
    "plain": (ROOTS, TWO, Categorical(TWO), (), 14),
    "tied nodes": ("a -> y -> z; b -> c", TWO, Categorical(TWO), ["yzc", "ab"], 3),
    "groups": (ROOTS, TWO, Categorical(TWO, [{"a": "no"}, [("yes",) * 3, "yes,no,no"]]), (), 10),
    "exchangeable": (ROOTS, TWO, Categorical(TWO, "exchangeable"), (), 10),
    "exchangeable, three states": (ROOTS, THREE, Categorical(TWO, "exchangeable"), (), 22),
    "channel": ("a -> y -> z; b -> c", THREE, Categorical(THREE[::-1], "channel"), (), 14),
    "relabelled": (ROOTS, TWO, Categorical(TWO, {"relabel": {"no": "yes", "yes": "no"}}), (), 10),
    "symmetric": ("a -> y -> z; a -> b; c", THREE, Categorical(THREE[::-1], "symmetric"), (), 16),
    "noisy-OR": (ROOTS, TWO, NoisyOr(TWO), (), 10),
    "noisy-OR, absent last": (ROOTS, THREE[::-1], NoisyOr(TWO[::-1]), (), 19),
    "noisy-MAX": (ROOTS, THREE, NoisyMax(THREE), (), 27),
    "noisy-MAX, descending": (ROOTS, TWO, NoisyMax(THREE[::-1]), (), 15),
}


def network_of(name):
    edges, states, declared, ties, _ = CASES[name]
    nodes = dict.fromkeys("abc", states) | {"y": declared, "z": TWO}
    return bnfit.Network(edges, nodes, tie=[list(group) for group in ties])


def random_model(network, seed):
    """Random rows for each block, with their unused entries left at 0."""
    rng, blank = np.random.default_rng(seed), bnfit.fit(network, [], prior=1)
    return with_rows(
        blank, {name: rng.gamma(2.0, size=rows.shape) for name, rows in blocks(blank).items()}
    )


def blocks(model):
    return {table.name: table.compact.probs for table in model.state.blocks()}


def with_rows(model, weights):
    tables = {}
    for name, rows in blocks(model).items():
        rows = weights[name] * (rows > 0)
        rows /= rows.sum(-1, keepdims=True)
        tables[name] = (
            rows if model[name].compact.parents == model[name].parents else {"rows": rows}
        )
    return bnfit.Model.from_tables(model.network, tables)


def expanded(model):
    parents = {node: model[node].parents for node in model}
    network = bnfit.Network.from_parents(parents, {node: model[node].states for node in model})
    return bnfit.Model.from_tables(network, {node: model[node].probs for node in model})


@pytest.fixture(params=CASES)
def name(request):
    return request.param


@pytest.fixture
def truth(name):
    return random_model(network_of(name), 0)


@pytest.mark.parametrize("gaps", [0, 0.3, 0.7])
def test_answers_equal_those_of_the_full_tables(truth, gaps):
    joint, rows = Joint(truth), truth.sample(40, gaps=gaps).to_dicts()
    assert_allclose(np.exp(truth.log_likelihood(rows)), [*map(joint.probability, rows)], rtol=1e-10)
    for target in "aby":
        expected = [joint.posterior(row | {target: None}, [target]) for row in rows]
        assert_allclose(truth.predict(rows, target).to_numpy(), expected, atol=1e-10)
    for row in rows[:5]:
        found = list(truth.query(["y", "c"], row).values())
        assert_allclose(found, joint.posterior(row, ["y", "c"]).ravel(), atol=1e-10)
    assert truth.impute(rows) == expanded(truth).impute(rows)


def test_samples_and_draws_follow_the_full_tables(truth):
    joint = Joint(truth)
    for given in {}, {"z": "yes"}, {"y": truth["y"].states[0]}, {"y": truth["y"].states[1]}:
        rows = [dict.fromkeys(truth) | given] * 20_000
        frame = truth.impute(rows, draws=1)[0] if given else truth.sample(20_000).to_dicts()
        counts = bnfit.fit(expanded(truth), frame, prior=None)["y"].counts
        expected = 20_000 * joint.posterior(given, [*truth["y"].parents, "y"])
        assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 1).all()


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_em_reaches_a_top_of_the_true_likelihood(truth, gaps):
    frame = truth.sample(10_000, gaps=gaps)
    model = bnfit.fit(truth, frame, prior=None, tol=1e-14)
    assert (np.diff(model.trace.objective) >= 0).all()
    assert model.trace.log_likelihood == approx(expanded(model).log_likelihood(frame).sum())
    rng = np.random.default_rng(0)
    for _ in range(10):
        moved = {
            at: rows * np.exp(1e-3 * rng.normal(size=rows.shape))
            for at, rows in blocks(model).items()
        }
        nearby = with_rows(model, moved).log_likelihood(frame).sum()
        assert nearby < model.trace.log_likelihood + 1e-7


def test_the_truth_is_recovered_and_parameters_are_counted(name, truth):
    model = bnfit.fit(truth, truth.sample(300_000, gaps=0.1))
    assert np.abs(Joint(model).table - Joint(truth).table).sum() < 0.02
    assert model.free_parameters == CASES[name][-1]


def test_starts_frozen_tables_and_experts(truth):
    frame = truth.sample(50, gaps=0.2)
    for source in truth, expanded(truth):
        frozen = bnfit.fit(truth, frame, start=source, frozen="y")
        assert_allclose(frozen["y"].probs, truth["y"].probs, atol=1e-12)
        assert_same_tables(bnfit.fit(truth, frame, prior=bnfit.Expert(source, 1e9)), truth, 1e-6)


def test_the_mode_under_laplace_is_maximum_likelihood(truth):
    frame = truth.sample(2_000)
    plain = bnfit.fit(truth, frame, prior=None, tol=1e-14)
    assert_same_tables(bnfit.fit(truth, frame, estimate="mode", tol=1e-14), plain, atol=1e-6)
    assert_same_tables(bnfit.fit(truth, frame, prior="cv"), plain, atol=0.2)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_intervals_and_check(truth, gaps):
    frame = truth.sample(3_000, gaps=gaps)
    model = bnfit.fit(truth, frame, prior="laplace")
    found = bnfit.posterior(model, frame, draws=400)
    low, high = found.interval("y")
    assert ((low < model["y"].probs) & (model["y"].probs < high)).all()
    assert (np.abs(found.mean("y") - truth["y"].probs) < 4.5 * found.std("y")).all()
    assert found.query("z")["yes"].mean == approx(model.query("z")["yes"], abs=0.005)
    assert bnfit.check(model, frame).nodes["y"].rows == model["y"].compact.unseen.size


def test_files(truth, tmp_path):
    model = bnfit.fit(truth, truth.sample(200, gaps=0.1))
    for path in tmp_path / "m.bif", tmp_path / "m.json":
        bnfit.save(model, path)
        assert_same_tables(bnfit.load(path), model)
    assert (bnfit.load(path).network, str(bnfit.load(path))) == (model.network, str(model))


def test_a_latent_parent(truth):
    frame = truth.sample(500).drop("a")
    model = fit_steps(truth, frame, latent="a", restarts=2, prior=None, max_iter=300)
    assert model.trace.log_likelihood >= truth.log_likelihood(frame, latent="a").sum()


def test_two_tied_roots():
    network = bnfit.Network(nodes=["a", "b"], tie=[["a", "b"]])
    data = {"a": [1] * 3 + [0] * 7 + [None] * 20, "b": [1] * 27 + [0] * 3}
    model = bnfit.fit(network, data, prior=None)
    assert [model["a"].probs[1], model["b"].probs[1]] == [0.75, 0.75]
    assert model["b"].counts.tolist() == [10, 30]
    for prior in "laplace", {"b": 1}:  # a tied group takes its prior once
        assert bnfit.fit(network, data, prior=prior)["a"].probs[1] == 31 / 42
    assert bnfit.fit(network, {"a": ["x"], "b": ["y"]})["a"].states == ("x", "y")


def test_noisy_or():
    counts = {}
    for parents, positives in {"00": 10, "10": 55, "01": 82, "11": 91}.items():
        counts |= {parents + "1": positives, parents + "0": 100 - positives}
    network = bnfit.Network("a, b -> y", {"y": NoisyOr()})
    for tol, within in (None, 1e-3), (1e-14, 1e-5):
        table = bnfit.fit(network, records(counts, "aby"), prior=None, tol=tol)["y"]
        assert [table.leak, *table.strengths] == approx([0.1, 0.5, 0.8], abs=within)
    assert table.causes == (("a", "1"), ("b", "1"))


def test_noisy_or_draws_match_the_exact_posterior():
    data = records({"00": 8, "01": 2, "10": 3, "11": 7}, "ay")
    model = bnfit.fit(bnfit.Network("a -> y", {"y": NoisyOr()}), data, prior=1)
    leak, strength = np.meshgrid(*[np.linspace(0.001, 0.999, 500)] * 2)
    quiet = (1 - leak) * (1 - strength)
    density = (1 - leak) ** 8 * leak**2 * quiet**3 * (1 - quiet) ** 7
    expected = [np.average(each, weights=density) for each in (leak, strength)]
    found = bnfit.posterior(model, data, draws=4_000)
    assert found.mean("y", compact=True)[:, 1] == approx(expected, abs=0.015)


def test_a_hundred_causes():
    rng, causes = np.random.default_rng(0), [f"c{number}" for number in range(100)]
    network = bnfit.Network([(cause, "y") for cause in causes], {"y": NoisyOr()})
    strengths = rng.uniform(0.1, 0.9, 100)
    tables = dict.fromkeys(causes, (0.98, 0.02)) | {"y": {"leak": 0.05, "strengths": strengths}}
    truth = bnfit.Model.from_tables(network, tables)
    assert truth.query("y")["0"] == approx(0.95 * np.prod(1 - 0.02 * strengths))
    table = bnfit.fit(network, truth.sample(50_000, gaps=0.1))["y"]
    assert np.sqrt(np.mean((table.strengths - strengths) ** 2)) <= 0.04
    assert len(table.table()) == 202
    with pytest.raises(bnfit.BnfitError, match="too large to build"):
        _ = table.probs


def test_eighty_exchangeable_parents():
    parents = [f"p{number}" for number in range(80)]
    network = bnfit.Network(
        [(p, "y") for p in parents], {"y": Categorical(tie_rows="exchangeable")}
    )
    chance = special.expit((np.arange(81) - 40) / 3)
    tables = dict.fromkeys(parents, (0.5, 0.5)) | {"y": {"rows": np.c_[1 - chance, chance]}}
    truth = bnfit.Model.from_tables(network, tables)
    expected = chance[10:] @ special.comb(70, np.arange(71)) / 2**70
    assert truth.query("y", dict.fromkeys(parents[:10], 1))["1"] == approx(expected)
    rows = bnfit.fit(network, truth.sample(10_000, gaps=0.1))["y"].compact
    assert rows.shape == (81, 2)
    assert_allclose(rows.probs[36:45, 1], chance[36:45], atol=0.1)


def test_rare_rows_are_pooled():
    network = bnfit.Network("a -> y", {"y": Categorical(tie_rows={"under": 5})})
    data = records({"p0": 9, "p1": 1, "q1": 3, "r0": 1, "s0": 5}, "ay")
    model = bnfit.fit(network, data, prior=None)
    assert model["y"].probs[:, 1].tolist() == [0.1, 0.75, 0.75, 0]
    assert (model["y"].counts[2].tolist(), model.free_parameters) == ([1, 3], 6)
    assert bnfit.fit(model, data * 2, prior=None)["y"].probs[1:3, 1].tolist() == [1, 0]
    assert "y" in bnfit.check(bnfit.fit(network, data, prior=bnfit.BDeu(1)), data).nodes


def test_a_channel_and_a_symmetric_joint():
    data = records({"00": 50, "01": 10, "10": 20, "11": 20}, "xy")
    channel = bnfit.fit(
        bnfit.Network("x -> y", {"y": Categorical(tie_rows="channel")}), data, prior=None
    )
    assert_allclose(channel["y"].probs, [[0.7, 0.3], [0.3, 0.7]])
    network = bnfit.Network("x -> y", {"y": Categorical(tie_rows="symmetric")})
    model = bnfit.fit(network, data, prior=None)
    assert model.query("y", {"x": 1})["1"] == approx(model.query("x", {"y": 1})["1"])
    assert_allclose(Joint(model).table, [[0.5, 0.15], [0.15, 0.2]])

    def loss(logits):  # with 40 more records that show x alone
        zeros, both, ones = special.softmax([*logits, 0])
        return -np.log([zeros, both / 2, ones, ones + both / 2]) @ [50, 30, 20, 40]

    holed = bnfit.fit(network, data + records({"1?": 40}, "xy"), prior=None)
    assert holed.trace.log_likelihood == approx(-optimize.minimize(loss, [0, 0]).fun)


@pytest.mark.parametrize(
    ("edges", "nodes", "tie", "message"),
    [
        ("a -> y; b", {}, [["y", "b"]], "their parents are"),
        ("a; b", {"a": TWO, "b": TWO[::-1]}, [["a", "b"]], "same states in the same order"),
        (
            "a -> y; b -> c",
            {"a": TWO, "b": (*TWO, "x")},
            [["y", "c"]],
            "'a' has the states.*'b', in its",
        ),
        ("a -> y; b -> c", {"y": NoisyOr()}, [["y", "c"]], "same family"),
        ("a; b", {}, ["a", "b"], "list of groups"),
        ("a -> y", {"y": Categorical(tie_rows=[["no"], ["no"]])}, (), "in two groups"),
        ("a -> y", {"y": Categorical(tie_rows=[[{"q": "no"}]])}, (), "not a row"),
        (
            "a, b -> y",
            {"a": (*TWO, "x"), "b": TWO, "y": Categorical(TWO, "exchangeable")},
            (),
            "alike",
        ),
        ("b -> a -> y", {"y": Categorical(tie_rows="symmetric")}, (), "a root"),
        ("a -> y", {"y": Categorical(tie_rows={"relabel": {"no": "yes"}})}, (), "one to one"),
        ("d -> y", {"y": NoisyOr()}, (), "Which of 'd'.*means absent"),
        ("a -> y", {"y": NoisyOr([*TWO, "x"])}, (), "two states"),
        ("a -> y", {"y": NoisyMax(["yes", "no", "x"])}, (), "first or its last"),
    ],
)
def test_declarations_that_do_not_line_up(edges, nodes, tie, message):
    data = dict.fromkeys("abcy", TWO) | {"d": ["hot", "cold"]}
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit(bnfit.Network(edges, nodes, tie=tie), data)


def test_the_absent_state_can_be_declared():
    data = {"d": ["hot", "cold", "cold"], "y": ["ill", "well", "well"]}
    network = bnfit.Network("d -> y", {"y": NoisyOr(absent={"d": "cold", "y": "well"})})
    table = bnfit.fit(network, data, prior=None)["y"]
    assert (table.causes, table.leak, *table.strengths) == (
        (("d", "hot"),),
        approx(0, abs=1e-4),
        approx(1),
    )


def test_a_full_table_of_another_form_is_refused():
    with pytest.raises(bnfit.BnfitError, match="does not have the form"):
        bnfit.Model.from_tables(
            network_of("noisy-OR"), blocks(random_model(network_of("plain"), 0))
        )


def test_ties_between_unlike_columns_are_refused():
    with pytest.raises(bnfit.BnfitError, match="same states in 'a' and 'b'"):
        bnfit.fit(bnfit.Network("a; b", tie=[["a", "b"]]), {"a": TWO, "b": [0, 1]})
    with pytest.raises(bnfit.BnfitError, match="'yse' is no state"):
        bnfit.fit(bnfit.Network("a -> y", {"y": NoisyOr(absent="yse")}), {"a": TWO, "y": TWO})


def test_experts_on_tied_nodes_are_averaged_and_never_dropped():
    expert = bnfit.Expert(bnfit.Model.from_tables("a; b", {"a": [0.9, 0.1], "b": [0.5, 0.5]}), 10)
    network = bnfit.Network("a; b", tie=[["a", "b"]])
    assert_allclose(bnfit.fit(network, [], prior=expert)["b"].probs, [0.7, 0.3])
    with pytest.raises(bnfit.BnfitError, match="take one prior"):
        bnfit.fit(network, [], prior={"a": "laplace", "b": expert})


def test_pseudo_counts_may_have_a_tied_tables_own_shape():
    network = bnfit.Network("a -> y", {"a": TWO, "y": Categorical(TWO, "channel")})
    model = bnfit.fit(network, [], prior={"y": [[9, 1], [3, 7]]})
    assert_allclose(model["y"].probs, [[0.8, 0.2], [0.2, 0.8]])


def test_the_default_prior_does_not_inflate_many_weak_causes():
    causes = [f"c{number}" for number in range(50)]
    network = bnfit.Network([(cause, "y") for cause in causes], {"y": NoisyOr()})
    tables = dict.fromkeys(causes, (0.98, 0.02)) | {"y": {"leak": 0.05, "strengths": [0.02] * 50}}
    frame = bnfit.Model.from_tables(network, tables).sample(500)
    predicted = bnfit.fit(network, frame).predict(frame, "y")["1"].mean()
    assert predicted == approx((frame["y"] == "1").mean(), abs=0.012)
