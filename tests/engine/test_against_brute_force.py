from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bnfit
from bnfit.engine.discrete import bundled_counting, compiling, passes
from tests.brute_force import Joint, random_model, random_records
from tests.helpers import fit_steps

EXACT = {"rtol": 0, "atol": 1e-10}


@pytest.fixture(params=range(60))
def case(request, monkeypatch):
    """A third of the cases run in logarithms, and a third with buffers that keep filling."""
    if request.param % 3 == 1:
        monkeypatch.setattr(passes, "_SAFE_PROBABILITY", 2.0)
    if request.param % 3 == 2:
        monkeypatch.setattr(compiling, "WORDS_AT_ONCE", 0)
    rng = np.random.default_rng(request.param)
    model = random_model(rng)
    return model, Joint(model), random_records(model, rng), rng


def test_likelihoods(case):
    model, joint, records, rng = case
    arbitrary = [
        {node: rng.choice([*model[node].states, None]) for node in model} for _ in range(20)
    ]
    with np.errstate(divide="ignore"):
        expected = np.log([joint.probability(record) for record in records + arbitrary])
    assert_allclose(model.log_likelihood(records + arbitrary), expected, **EXACT)


def test_counts_and_one_step(case):
    model, joint, records, rng = case
    weights = rng.choice([0, 0.5, 1, 7.25], len(records))
    weighted = [record | {"w": weight} for record, weight in zip(records, weights, strict=True)]
    fitted = fit_steps(model, weighted, weights="w", start=model, max_iter=1, prior=0.5)
    for node, counts in joint.counts(records, weights).items():
        assert_allclose(fitted[node].counts, counts, **EXACT)
        assert_allclose(fitted[node].probs, (counts + 0.5) / (counts + 0.5).sum(-1)[..., None])
    after = np.log([Joint(fitted).probability(record) for record in records])
    assert_allclose(fitted.trace.log_likelihood, weights @ after, **EXACT)


def test_queries(case):
    model, joint, records, rng = case
    for record in records[:8]:
        targets = [str(node) for node in rng.permutation(list(model))[: rng.integers(1, 4)]]
        answer = model.query(targets, given=record)
        assert_allclose(list(answer.values()), joint.posterior(record, targets).ravel(), **EXACT)


def test_predictions(case):
    model, joint, records, rng = case
    target = str(rng.choice(list(model)))
    expected = [joint.posterior(record | {target: None}, [target]) for record in records]
    assert_allclose(model.predict(records, target).to_numpy(), expected, **EXACT)


def test_completions(case):
    model, joint, records, _ = case
    for record, filled in zip(records, model.impute(records), strict=True):
        assert all(filled[node] == state for node, state in record.items() if state is not None)
        marginals = {node: joint.posterior(record, [node]) for node in model}
        likeliest = {node: model[node].states[marginals[node].argmax()] for node in model}
        if joint.probability(likeliest) > 0:
            assert filled == likeliest
        else:
            assert_allclose(joint.probability(filled), joint.given(record).max(), rtol=1e-10)


def test_clashing_states_give_way_to_the_best_completion():
    tables = {"a": [0.4, 0.3, 0.3], "b": [[1, 0], [0, 1], [0, 1]]}
    model = bnfit.Model.from_tables("a -> b", tables)
    assert model.impute([{"a": None, "b": None}]) == [{"a": "0", "b": "0"}]


def test_draws(case):
    model, joint, records, _ = case
    times = 4_000
    (drawn,) = model.impute([records[0]] * times, draws=1)
    seen = np.zeros_like(joint.table)
    for states, count in Counter(tuple(record[node] for node in model) for record in drawn).items():
        cell = tuple(model[node].states.index(at) for node, at in zip(model, states, strict=True))
        seen[cell] = count
    expected = times * joint.posterior(records[0], list(model))
    assert not seen[expected == 0].any()
    assert (np.abs(seen - expected) <= 5 * np.sqrt(expected) + 3).all()


@pytest.mark.parametrize("options", [{"prior": None}, {"prior": 2, "estimate": "mode"}, {}])
def test_the_objective_never_falls_and_ends_at_a_fixed_point(case, options):
    model, _, records, rng = case
    start = bnfit.fit(model, model.sample(5, int(rng.integers(99))), prior="laplace")
    fitted = fit_steps(model, records, start=start, tol=1e-13, **({"prior": 1} | options))
    assert (np.diff(fitted.trace.objective) >= 0).all()
    assert len(fitted.trace.objective) == fitted.trace.iterations
    for node, counts in Joint(fitted).counts(records, np.ones(len(records))).items():
        assert_allclose(fitted[node].counts, counts, atol=1e-3)


def test_steps_too_large_for_one_batch():
    """Dense networks of five-state nodes, whose steps are split into rows."""
    rng = np.random.default_rng(0)
    names = list("abcdefg")
    parents = {name: names[:at][::-1] for at, name in enumerate(names)}
    tables = {name: rng.dirichlet(np.ones(5), [5] * at) for at, name in enumerate(names)}
    model = bnfit.Model.from_tables(bnfit.Network.from_parents(parents), tables)
    records = model.sample(12, gaps=dict.fromkeys(names[:-1], 0.8)).to_dicts()
    fitted = fit_steps(model, records, start=model, max_iter=1, prior=1)
    for node, counts in Joint(model).counts(records, np.ones(12)).items():
        assert_allclose(fitted[node].counts, counts, **EXACT)


@pytest.mark.parametrize("seed", range(5))
def test_hidden_nodes_with_many_children(seed):
    """Their factors are multiplied in groups."""
    rng = np.random.default_rng(seed)
    items = [f"item{number}" for number in range(17)]
    edges = [("g", "h"), ("g", "item0"), *(("h", item) for item in items)]
    tables = {item: rng.dirichlet([1, 1], 3) for item in items}
    tables |= {
        "g": [0.4, 0.6],
        "h": rng.dirichlet([1] * 3, 2),
        "item0": rng.dirichlet([1, 1], (2, 3)),
    }
    model = bnfit.Model.from_tables(edges, tables)
    records = model.sample(6, seed, gaps=dict.fromkeys(items, 0.15) | {"g": 0.5, "h": 1}).to_dicts()
    joint, fitted = Joint(model), fit_steps(model, records, start=model, max_iter=1, prior=1)
    for node, counts in joint.counts(records, np.ones(6)).items():
        assert_allclose(fitted[node].counts, counts, **EXACT)
    expected = [joint.posterior(record, ["h"]) for record in records]
    assert_allclose(model.predict(records, "h").to_numpy(), expected, **EXACT)


@pytest.mark.parametrize("seed", range(12))
def test_bundled_counting(seed, monkeypatch):
    monkeypatch.setattr(bundled_counting, "_RECORDS_WORTH_BUNDLING", 0)
    monkeypatch.setattr(bundled_counting, "_BUNDLE_CELLS", 2**seed)
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    records = model.sample(30, seed, gaps={model.network.nodes[-1]: 0.2}).to_dicts()
    fitted = fit_steps(model, records, start=model, max_iter=1, prior=1)
    for node, counts in Joint(model).counts(records, np.ones(30)).items():
        assert_allclose(fitted[node].counts, counts, **EXACT)
