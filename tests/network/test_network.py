import pickle

import numpy as np
import pytest

import bnfit
from tests.helpers import A_TO_B, FULL, assert_same_tables, records


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("a -> b -> c; d -> b", "ab db bc"),
        ("c <- b <- a\n\n# a comment\nd→b # another", "ab db bc"),
        ("a->{b, c}-->d;", "ab ac bd cd"),
        ("a, b -> c, d", "ac bc ad bd"),
        ("a -> b #note\n#c -> d\na -> b", "ab"),
    ],
)
def test_arrow_text(text, edges):
    assert ["".join(edge) for edge in bnfit.Network(text).edges] == edges.split()


def test_awkward_names():
    text = """M. Work -> water-cost -> "age > 5; ""old"" " ; 'x,y' <- item#1; mother's job"""
    names = {"M. Work", "water-cost", 'age > 5; "old" ', "x,y", "item#1", "mother's job"}
    assert set(bnfit.Network(text).nodes) == names


def test_parents_come_first_and_keep_their_order():
    network = bnfit.Network([("z", "c"), ("a", "c"), ("r", "z")], nodes={"lone": ["x"]})
    assert network.nodes == ("a", "r", "z", "c", "lone")
    assert network.parents("c") == ("z", "a")


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("r -> a -> b -> c -> a; c -> d", None, "cycle: a -> b -> c -> a"),
        ("a -> a", None, "cycle: a -> a"),
        ("a ->", None, "needs a name"),
        ("a <-> b", None, "Cannot read"),
        ("a => b", None, "Cannot read"),
        ("a -> b, c -> d", None, "ambiguous"),
        ("", None, "no nodes"),
        (["ab"], None, "not an edge"),
        ({"a": ["b"]}, None, "not a network"),
        ("a", {"a": "yes"}, "Node 'a': States must be a list"),
        ("a", {"a": [1, "1"]}, "listed twice"),
        ("storm -> jam", {"Storm": [1]}, "edges spell it 'storm'"),
        ("a", {"a": []}, "from 1 to"),
        ("a", {"a": [None]}, "missing value"),
    ],
)
def test_bad_networks(edges, nodes, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.Network(edges, nodes)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"A": [0.5, 0.5]}, "no table for 'B'"),
        ({"A": [0.5, 0.5], "B": [0.5, 0.5]}, r"needs \(2, 2\)"),
        ({"A": [0.5, 0.5], "B": [[0.5, 0.5], [0.5, 0.4]]}, "'B' given A=y"),
        ({"A": [1.5, -0.5], "B": np.eye(2)}, "0 or more"),
        ({"A": [np.nan, 1], "B": np.eye(2)}, "sum to 1"),
    ],
)
def test_bad_tables(tables, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.Model.from_tables(A_TO_B, tables)


def test_a_model_cannot_be_changed():
    given = np.array([0.333, 0.333, 0.333])
    model = bnfit.Model.from_tables("x", {"x": given})
    given[0] = 9
    assert model["x"].probs == pytest.approx([1 / 3] * 3)
    with pytest.raises(ValueError, match="read-only"):
        model["x"].probs[0] = 1
    assert_same_tables(model, pickle.loads(pickle.dumps(model)))


def test_the_long_table():
    table = bnfit.fit(A_TO_B, records(FULL), prior=None)["B"].table()
    assert table.columns == ["A", "B", "count", "probability"]
    assert table.row(2) == ("y", "n", 5, 0.25)
    clash = bnfit.fit("count", {"count": [1]})["count"].table()
    assert clash.columns == ["count", "count_", "probability"]


def test_bad_queries(commute):
    for target, given, message in [
        ("strom", None, "mean 'storm'"),
        ("storm", {"late": "ye"}, "not a state of 'late'.*mean 'yes'"),
        (["jam", "jam"], None, "different nodes"),
    ]:
        with pytest.raises(bnfit.BnfitError, match=message):
            commute.query(target, given)
    model = bnfit.Model.from_tables(A_TO_B, {"A": [1, 0], "B": np.eye(2)})
    with pytest.raises(bnfit.BnfitError, match=r"evidence is impossible.*B=y has probability 0"):
        model.query("A", {"B": "y"})
    for ask in lambda rows: model.predict(rows, "A"), model.impute:
        with pytest.raises(bnfit.BnfitError, match="row 2 is impossible"):
            ask(records({"?n": 1, "?y": 1}))


def test_samples(commute):
    frame = commute.sample(20_000, seed=2, gaps={"jam": 0.25})
    assert frame.equals(commute.sample(20_000, seed=2, gaps={"jam": 0.25}))
    assert not frame.equals(commute.sample(20_000, seed=3, gaps={"jam": 0.25}))
    assert frame["jam"].is_null().mean() == pytest.approx(0.25, abs=0.01)
    assert (frame["late"] == "yes").mean() == pytest.approx(commute.query("late")["yes"], abs=0.01)
    assert commute.sample(0).shape == (0, 5)
