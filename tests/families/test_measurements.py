"""Columns of measurements: reading, binning and filling them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bnfit
from bnfit import Binned, BnfitError, Categorical, Gaussian, Kde, Network

FAMILIES = {
    "gaussian": Gaussian(),
    "kde": Kde(),
    "bounded": Kde("scott", (-20, None)),
    "binned": Binned(3),
}
TRUTH = {
    "a": [0.4, 0.6],
    "b": [[0.8, 0.2], [0.3, 0.7]],
    "x": {"intercept": [[0, 1], [3, 5]], "variance": [[1, 2], [0.5, 1]]},
    "y": {"intercept": [1, -1], "variance": 1},
}
EDGES = "a -> b; a, b -> x; b -> y"


@pytest.fixture(scope="module")
def truth():
    return bnfit.Model.from_tables(EDGES, TRUTH)


@pytest.fixture(params=FAMILIES)
def network(request):
    return Network(EDGES, {"x": FAMILIES[request.param]})


def test_the_truth_is_recovered(network, truth):
    model = bnfit.fit(network, truth.sample(8_000, gaps=0.15))
    assert_allclose(model["b"].probs, TRUTH["b"], atol=0.03)
    if not isinstance(network.declaration("x"), Kde):
        assert (np.diff(model.trace.objective) >= 0).all()
    if model["x"].states is None:
        answer = model.query("x", {"a": 1, "b": 0})
        assert (answer["mean"], answer["std"]) == approx((3, 0.5**0.5), abs=0.08)


def test_compare_prefers_the_right_family_and_check_names_the_wrong_one():
    data = {"x": np.random.default_rng(0).lognormal(size=500)}
    networks = {name: Network(nodes={"x": FAMILIES[name]}) for name in ("gaussian", "kde")}
    assert "not-normal" in [each.kind for each in bnfit.check(bnfit.fit("x", data), data)]
    data = {"x": np.random.default_rng(0).normal(np.arange(500) % 2 * 8)}
    assert bnfit.compare(networks, data)["network", "parameters"].rows() == [
        ("kde", None),
        ("gaussian", 2),
    ]
    with pytest.raises(BnfitError, match="same columns.*'x'"):
        bnfit.compare(networks | {"binned": Network(nodes={"x": Binned(2)})}, data)


def test_gaps_that_depend_on_a_measurement_are_found():
    x = np.random.default_rng(0).normal(size=1_000)
    data = {"x": x, "y": np.where(x > 0.5, np.nan, np.sin(9 * x))}
    findings = bnfit.check(bnfit.fit("x -> y", data), data)
    assert any(
        "Missingness in y depends on x: 100% are missing where it is highest" in each.message
        for each in findings
    )


@pytest.mark.parametrize(
    ("declared", "states", "counts"),
    [
        (Binned([0, 2, 5, 10]), ("<2", "2 to 5", ">=5"), [2, 3, 3]),
        (Binned(4), ("<2", "2 to 4", "4 to 8", ">=8"), [2, 2, 2, 2]),
        (Binned(2, "width"), ("<19.5", ">=19.5"), [7, 1]),
        (Binned([-np.inf, 3, np.inf]), ("<3", ">=3"), [3, 5]),
    ],
)
def test_bins_are_learned_once_and_applied_alike(declared, states, counts):
    data = {"x": [-1, 1, 2, 3, 4, 5, 8, 40], "d": [*"aaaabbbb"]}
    model = bnfit.fit(Network("x -> d", {"x": declared}), data)
    assert (model["x"].states, model["x"].counts.tolist()) == (states, counts)
    assert model.query("d", {"x": 1e9}) == model.query("d", {"x": states[-1]})
    again = bnfit.fit(model, {"x": [-1e9, 1e9, states[0]], "d": [*"aab"]})
    assert again["x"].counts.tolist() == [2, *[0] * (len(states) - 2), 1]
    filled = model.impute({"x": [None, 2.5], "d": [*"aa"]})["x"]
    likeliest = max(states, key=model.query("x", {"d": "a"}).get)
    assert model.query("x", {"x": filled[0]})[likeliest] == 1
    assert filled[1] == 2.5


def test_tied_values_share_a_bin():
    model = bnfit.fit(Network(nodes={"x": Binned(4)}), {"x": [0] * 9 + [3, 7]})
    assert (model["x"].states, model["x"].counts.tolist()) == (("<3", ">=3"), [9, 2])
    assert bnfit.fit(Network(nodes={"x": Binned(4)}), {"x": [5, 5]})["x"].states == ("any",)


KINDS = {
    "polars": pl.DataFrame,
    "float32": lambda columns: pl.DataFrame(columns).cast({"x": pl.Float32}),
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "arrow": lambda columns: pl.DataFrame(columns).to_arrow(),
    "lists": dict,
    "markers": lambda columns: {
        at: ["?" if v is None else v for v in each] for at, each in columns.items()
    },
    "arrays": lambda columns: {at: np.array(each, float) for at, each in columns.items()},
    "dicts": lambda columns: pl.DataFrame(columns).to_dicts(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_is_read_and_filled(kind):
    # The first fraction lies beyond a glance.
    columns = {"x": [1.0] * 100 + [2.5, None], "n": [None, *range(101)]}
    data = KINDS[kind](columns)
    model = bnfit.fit(Network("x; n", {"n": Gaussian()}), data, prior=None)
    filled = model.impute(data)
    assert type(filled) is type(data)
    if kind == "dicts":
        filled = pl.DataFrame(filled, infer_schema_length=None)
    assert_allclose(np.array(filled["x"], float), [*columns["x"][:-1], 102.5 / 101], rtol=1e-6)
    assert_allclose(np.array(filled["n"], float), [50, *range(101)])
    assert model.history.census.incomplete_rows == 2


@pytest.mark.parametrize(
    "text",
    ["x,g\n1.5,a\nNA,a\n 2.25 ,b\n", "x;g\n1,5;a\n;a\n2,25;b\n", 'x,g\n"1,5",a\n?,a\n"2,25",b\n'],
)
def test_a_files_numbers_keep_their_spelling(text, tmp_path):
    (path := tmp_path / "records.csv").write_text(text)
    filled = bnfit.fit("x; g", path, prior=None).impute(path)["x"].str.strip_chars().to_list()
    assert filled == [
        each.replace(".", "." if "." in text else ",") for each in ("1.5", "1.875", "2.25")
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1.5 2.5 3.5 2..5", "'2..5' in line 5 .* not a number"),
        ("250.0 250.00 401.9", "both '250.0', '250.00'.*Gaussian"),
        ("1.5 1e300", "must be finite"),
        ('"1,234" "2,500"', "ambiguous"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message, tmp_path):
    (path := tmp_path / "records.csv").write_text("\n".join(["x", *cells.split()]))
    with pytest.raises(BnfitError, match=message):
        bnfit.fit("x", path)


def test_categorical_takes_any_numbers():
    data = {"x": [0.5, 1.5, 0.5], "n": [1, 50, 900]}
    model = bnfit.fit(Network("x; n", dict.fromkeys(data, Categorical())), data)
    assert (model["x"].states, model["n"].states) == (("0.5", "1.5"), ("1", "50", "900"))


@pytest.mark.parametrize(
    ("file", "edges", "nodes", "column", "bounds"),
    [
        (
            "penguins.csv",
            "species -> island; species, sex -> bill_length_mm, bill_depth_mm, body_mass_g;"
            "species, body_mass_g -> flipper_length_mm",
            {"body_mass_g": Gaussian(), "flipper_length_mm": Gaussian()},
            "body_mass_g",
            (2_700, 6_300),
        ),
        (
            "titanic_train.csv",
            "Pclass, Sex -> Age; Pclass -> Fare, Embarked; Pclass, Sex, Age -> Survived",
            {"Age": Binned([0, 12, 30, 50, 100]), "Fare": Kde(bounds=(0, None))},
            "Age",
            (0.4, 80),
        ),
    ],
)
def test_published_tables_fit_and_their_gaps_are_filled(data, file, edges, nodes, column, bounds):
    path = data / "tables" / file
    model, given = bnfit.fit(Network(edges, nodes), path), pl.read_csv(path, infer_schema=False)
    assert model.trace.converged
    assert model.trace.records == len(given)
    filled = model.impute(path)
    assert filled[column].cast(float).is_between(*bounds).all()
    for node in model:
        is_gap = given[node].fill_null("").is_in(["", "NA"])
        assert not filled[node].fill_null("").is_in(["", "NA"]).any()
        assert filled[node].filter(~is_gap).equals(given[node].filter(~is_gap))


def test_a_value_on_an_edge_is_in_the_bin_above():
    even = bnfit.fit(Network(nodes={"x": Binned(5, "width")}), {"x": [0, 0.2, 0.4, 0.6, 0.8, 1]})
    assert even["x"].counts.tolist() == [1, 1, 1, 1, 2]
    single = {"x": np.array([0.7, 0.9], np.float32)}
    assert bnfit.fit(Network(nodes={"x": Binned([0, 0.7, 0.9, 1])}), single)[
        "x"
    ].counts.tolist() == [0, 1, 1]
    assert Binned([0, 1e9, 1e9 + 0.7, 2e9]).states[1] == "1000000000 to 1000000000.7"


def test_measurements_kept_as_text_are_not_taken_for_categories():
    data = {"x": [*(f"{at}.5" for at in range(30)), "<0.1"]}
    with pytest.raises(
        BnfitError, match="is text, yet holds numbers with fractions, beside '<0.1'"
    ):
        bnfit.fit("x", data)
