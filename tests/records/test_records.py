"""The rules for values, in every kind of table."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import bnfit
from tests.files import load_text
from tests.helpers import A_TO_B, FULL, assert_same_tables, records

KINDS = {
    "dict": lambda frame, _: frame.to_dict(as_series=False),
    "dict of series": lambda frame, _: frame.to_dict(),
    "dict of pandas series": lambda frame, _: dict(frame.to_pandas()),
    "dicts": lambda frame, _: frame.to_dicts(),
    "polars": lambda frame, _: frame,
    "lazy": lambda frame, _: frame.lazy(),
    "pandas": lambda frame, _: frame.to_pandas(),
    "pandas objects": lambda frame, _: frame.to_pandas().astype(object),
    "pandas nullable": lambda frame, _: frame.to_pandas().convert_dtypes(),
    "pandas arrow": lambda frame, _: frame.to_pandas(use_pyarrow_extension_array=True),
    "pandas categories": lambda frame, _: frame.to_pandas().astype("category"),
    "arrow": lambda frame, _: frame.to_arrow(),
    "csv": lambda frame, path: frame.write_csv(path / "x.csv") or path / "x.csv",
    "csv by pandas": lambda frame, path: frame.to_pandas().to_csv(path / "x.csv") or path / "x.csv",
    "parquet": lambda frame, path: frame.write_parquet(path / "x.parquet") or path / "x.parquet",
}


@pytest.fixture(params=KINDS)
def convert(request, tmp_path):
    return lambda columns: KINDS[request.param](pl.DataFrame(columns), tmp_path)


def column(values, states=None, **options):
    return bnfit.fit(bnfit.Network(nodes={"x": states}), {"x": values}, prior=None, **options)["x"]


MIXED = {
    "text": ["b", "a", None, "b", "NA", " a "],
    "whole": [10, 2, 2, None, 10, 10],
    "flag": [True, None, False, True, True, True],
    "other": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
    "w": [1.0, 2.0, 3.0, 4.0, 5.0, 6.5],
}


def test_every_kind_of_table_gives_the_same_model(convert):
    network = bnfit.Network("text; whole; flag", {"text": ["a", "b"], "flag": ["FALSE", "TRUE"]})
    model = bnfit.fit(network, convert(MIXED), weights="w")
    assert model["text"].counts.tolist() == [8.5, 5]
    assert (model["whole"].states, model["whole"].counts.tolist()) == (("2", "10"), [5, 12.5])
    assert model["flag"].counts.tolist() == [3, 16.5]
    assert model.history.census.gaps == {"empty": 3, "NA": 1}


def test_every_kind_of_table_is_imputed(convert):
    network = bnfit.Network("text; whole; flag", {"text": ["a", "b"], "flag": ["FALSE", "TRUE"]})
    model = bnfit.fit(network, MIXED, weights="w")
    data = convert(MIXED)
    filled = model.impute(data)
    assert type(filled) in (type(data), pl.DataFrame)
    refitted = bnfit.fit(model, filled)
    assert not refitted.history.census.gaps
    assert [refitted[node].counts.tolist() for node in model] == [[4, 2], [2, 4], [1, 5]]


def test_impute_keeps_the_frame_as_it_was():
    frame = pd.DataFrame(
        {
            "A": pd.Categorical([None, "n", "n"]),
            "B": ["y", None, "N "],
            "note": [1.5, np.nan, 3.0],
        },
        index=["r", "r", "t"],
    )
    before = frame.copy()
    model = bnfit.fit(A_TO_B, records(FULL), prior=None)
    expected = frame.assign(A=pd.Categorical(["y", "n", "n"]), B=["y", "N ", "N "])
    assert_frame_equal(model.impute(frame), expected)
    assert_frame_equal(frame, before)
    assert model.predict(frame, "A").index.equals(frame.index)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Float32, pl.String, pl.Categorical])
def test_impute_keeps_types_even_for_a_state_not_in_the_column(dtype):
    model = bnfit.Model.from_tables("x", {"x": [0.1, 0.2, 0.7]})
    frame = pl.DataFrame({"x": ["0", None]}).cast(dtype)
    expected = pl.DataFrame({"x": ["0", "2"]}).cast(dtype)
    assert model.impute(frame).schema == frame.schema
    assert model.impute(frame).equals(expected)
    assert model.impute(frame.to_arrow())["x"].to_pylist() == expected["x"].to_list()
    assert model.impute(frame.to_arrow()).schema == frame.to_arrow().schema


def test_an_empty_column_of_any_type_is_filled():
    model = bnfit.fit(A_TO_B, records(FULL))
    columns = {"A": [np.nan], "B": ["n"]}
    for data in pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns), columns:
        assert str(model.impute(data)["A"][0]) == "n"


def test_draws_are_seeded():
    model, data = bnfit.fit(A_TO_B, records(FULL)), records({"??": 50})
    first, second = model.impute(data, draws=2, seed=3)
    assert first != second
    assert model.impute(data, draws=2, seed=3) == [first, second] != model.impute(data, draws=2)


@pytest.mark.parametrize("marker", ["", " ", "?", "*", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"])
def test_markers_are_gaps_unless_declared(marker):
    assert column(["a", marker]).states == ("a",)
    assert column(["a", marker, None], ["a", marker]).counts.tolist() == [1, 1]


def test_none_as_text_is_a_state():
    assert column(["None", "Some", None, pd.NA, pd.NaT]).states == ("None", "Some")


@pytest.mark.parametrize(
    ("values", "states", "counts"),
    [
        ([1, 1.0, "1", "1.0", np.int8(2)], [1, 2], [4, 1]),
        ([" Yes", "YES", "no"], ["no", "yes"], [1, 2]),
        (["Aa", "aa", "aa "], ["Aa", "aa"], [1, 2]),
        (["nai\u0308ve", "na\u00efve"], ["na\u00efve"], [2]),
        (["250.0", "250.00"], ["250.00", "250.0"], [1, 1]),
        (np.array([0.1, 0.5], np.float32), [0.1, "0.50"], [1, 1]),
        (np.ma.array([1, 2, 1], mask=[0, 0, 1]), [1, 2], [1, 1]),
        ([datetime.date(2020, 1, 2)], ["2020-01-02"], [1]),
        (range(300), range(300), [1] * 300),
    ],
)
def test_values_match_declared_states(values, states, counts):
    assert column(values, states).counts.tolist() == counts


@pytest.mark.parametrize(
    ("values", "states"),
    [
        (["x10", "x2", "X3", "-1", "10", "9"], ("-1", "9", "10", "x2", "X3", "x10")),
        (pd.Categorical(["hi"], ["lo", "NA", "hi"]), ("lo", "hi")),
        (pl.Series(["hi"], dtype=pl.Enum(["lo", "hi"])), ("lo", "hi")),
        (pa.DictionaryArray.from_arrays([1], ["lo", "hi"]), ("lo", "hi")),
        ([0, 1_000], ("0", "1000")),
        ([1.0, 20.0, 5.0], ("1", "5", "20")),
        (["10", "50", "90"], ("10", "50", "90")),
        ([True, True], ("True",)),
    ],
)
def test_inferred_states(values, states):
    assert column(values).states == states


@pytest.mark.parametrize(
    ("values", "states", "message"),
    [
        (["Yes", "yes"], None, "both 'Yes', 'yes'.*declare"),
        (["250.0", "250.00"], None, "both '250.0', '250.00'"),
        (["a", "n/a"], None, "may be a missing value or a state"),
        ([1.0, float("inf")], None, "inf in row 2.*must be finite"),
        ([1, 5, 21], None, "measurements or categories"),
        (["a", "b", "yse"], ["a", "b", "yes"], "'x' holds 'yse' in row 3.*'a', 'b', 'yes'"),
        (["AA"], ["Aa", "aa"], "holds 'AA'"),
        (["250.0"], ["250.00"], "holds '250.0'"),
        ([None, "?"], ["a"], "'x' is never observed"),
        ([None], None, "'x' is never observed"),
        ([[1], [2]], None, "one value"),
        ([f"id{at}" for at in range(40_000)], None, "40,000 distinct values"),
    ],
)
def test_refused_values(values, states, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        column(values, states)


def test_unknown_values_may_be_gaps():
    values = ["a", *(f"id{at}" for at in range(40_000))]
    assert column(values, ["a", "b"], unknown="missing").counts.tolist() == [1, 0]


def test_a_text_that_first_appears_late():
    values = pl.Series(["a"] * 5_000 + [None, "c", "b"])
    assert bnfit.fit("x", pl.DataFrame({"x": values}))["x"].counts.tolist() == [5_000, 1, 1]


def test_columns_match_by_name():
    data = {" b": ["n", "y"], "junk": [[], {}], "a ": ["y", "y"]}
    assert bnfit.fit(A_TO_B, data)["B"].counts.tolist() == [[0, 0], [1, 1]]
    with pytest.raises(bnfit.BnfitError, match="no column for the node 'storm'.*mean 'strom'"):
        bnfit.fit("storm", {"strom": [1]})
    with pytest.raises(bnfit.BnfitError, match="no column for the node 'A'"):
        bnfit.fit("a -> A", {"a": [1]})
    with pytest.raises(bnfit.BnfitError, match="Columns 1 and 2 are both named 'a'"):
        bnfit.fit("a", pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_series_are_matched_by_index():
    a = pd.Series([*"nnyy"], index=[*"pqrs"])
    data = {"A": a, "B": pd.Series([*"yyn"], index=[*"srp"])}
    model = bnfit.fit(A_TO_B, data, prior=None)
    np.testing.assert_allclose(model["B"].probs, np.eye(2), atol=1e-6)
    filled = model.impute(data)
    assert filled["B"].to_dict() == filled["A"].to_dict() == a.to_dict()
    shuffled = {"A": a[[*"srqp"]], "B": data["B"]}
    assert model.predict(shuffled, "B")["y"].round().to_dict() == {"p": 0, "q": 0, "r": 1, "s": 1}


def test_aligned_series_keep_large_whole_numbers():
    data = {"a": pd.Series([2**60, 2**60 + 1]), "b": pd.Series([*"uvu"])}
    network = bnfit.Network("a; b", {"a": bnfit.Categorical()})
    assert bnfit.fit(network, data)["a"].states == (str(2**60), str(2**60 + 1))


def test_series_with_repeated_labels_need_one_index():
    a = pd.Series([*"nny"], index=[0, 0, 1])
    assert bnfit.fit(A_TO_B, {"A": a, "B": a})["B"].counts.tolist() == [[2, 0], [0, 1]]
    with pytest.raises(bnfit.BnfitError, match="different indexes.*'A' repeats.*to_numpy"):
        bnfit.fit(A_TO_B, {"A": a, "B": a[::-1]})


def test_a_column_is_no_table():
    with pytest.raises(bnfit.BnfitError, match="Column 'a' is not a list of values"):
        bnfit.fit("a", {"a": pd.DataFrame([["u", "v"], ["u", "u"]])})


def test_a_key_that_every_record_lacks_is_a_gap():
    model, record = bnfit.fit(A_TO_B, records(FULL), prior=None), {"A": "y", "note": 7}
    assert bnfit.update(model, [record])["A"].counts.tolist() == [40, 21]
    assert bnfit.update(model, iter([record]))["A"].counts.tolist() == [40, 21]
    assert model.log_likelihood([record]) == pytest.approx([np.log(20 / 60)])
    assert model.impute([record]) == [record | {"B": "y"}]
    assert model.predict([{}], "A")["y"].to_list() == pytest.approx([20 / 60])


@pytest.mark.parametrize(
    ("record", "message"),
    [({"jam": "no", "strom": "no"}, "'storm'.*mean 'strom'"), ({"x": "no"}, "no column for")],
)
def test_a_key_that_is_misspelled_is_no_gap(commute, record, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        commute.log_likelihood([record])


def test_weights_equal_repeated_records():
    counts = FULL | {"?y": 40, "xx": 0}
    table = [{"A": a, "B": b, "n": times} for (a, b), times in counts.items()]
    weighted = bnfit.fit("A -> B", table, weights="n")
    assert_same_tables(weighted, bnfit.fit("A -> B", records(counts)), atol=1e-12)
    assert weighted.trace.records == 100


@pytest.mark.parametrize("weight", [-1, None, float("nan"), float("inf"), "many"])
def test_bad_weights(weight):
    with pytest.raises(bnfit.BnfitError, match="weight in column 'w', row 2"):
        bnfit.fit("x", {"x": ["a", "b"], "w": [1, weight]}, weights="w")


@pytest.mark.parametrize("empty", [[], {}, {"A": [], "B": []}, pd.DataFrame(), pl.DataFrame()])
def test_no_records_give_the_prior_mean(empty):
    model = bnfit.fit(A_TO_B, empty)
    assert (model["B"].probs == 0.5).all()
    assert len(model.log_likelihood(empty)) == len(model.predict(empty, "A")) == 0
    model.impute(empty)


@pytest.mark.parametrize("data", [5, [[1, 2]], np.zeros((2, 2)), {"A": "n"}, {"A": [1], "B": []}])
def test_things_that_are_no_table(data):
    with pytest.raises(bnfit.BnfitError):
        bnfit.fit(A_TO_B, data)


def test_the_fingerprint_ignores_order_and_nothing_else():
    def digest(rows):
        return bnfit.fit(A_TO_B, rows).history.census.fingerprint

    rows = records({"nn": 2, "?y": 1, "yn": 1})
    assert digest(rows) == digest(rows[::-1])
    others = [{"nn": 1, "?y": 2, "yn": 1}, {"nn": 2, "?n": 1, "yy": 1}, {"nn": 2, "?y": 1, "ny": 1}]
    assert digest(rows) not in [digest(records(other)) for other in others]


def test_weights_of_mixed_types_are_not_rounded():
    model = bnfit.fit("x", {"x": ["a", "b"], "w": [np.int64(2), 0.5]}, weights="w")
    assert model["x"].counts.tolist() == [2, 0.5]


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([1, 1, 2]).cast(pl.Decimal(5, 2)),
        pl.Series([1, 1, 2], dtype=pl.Int128),
        pl.Series([1, 1, 2]).cast(pl.Date),
        pl.Series([1, 1, 2]).cast(pl.Datetime("ms")),
        pl.Series([False, False, True]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_unusual_types_are_fitted_and_filled(values):
    model = bnfit.fit("x", pl.DataFrame({"x": values}))
    filled = model.impute(pl.DataFrame({"x": values.tail(1).extend_constant(None, 1)}))["x"]
    assert (filled.dtype, filled.to_list()) == (values.dtype, values.gather([2, 0]).to_list())


def test_python_values_are_filled_in_kind():
    model = bnfit.fit("flag; n; m", {"flag": [False, False, True], "n": [1, 1, 2], "m": [1, 1, 2]})
    assert model.impute([{"flag": None, "n": 2, "m": "?"}]) == [{"flag": False, "n": 2, "m": 1}]
    frame = pd.DataFrame({"flag": [True, None], "n": [2, "?"], "m": [1.0, 1]}, dtype=object)
    assert model.impute(frame).map(repr).to_numpy().tolist()[1] == ["False", "1", "1"]
    assert column(list(np.array(["2020-01-01", "NaT"], "datetime64[D]"))).states == ("2020-01-01",)


def test_pandas_columns_of_rarer_kinds():
    big = 2**60 + 1
    frame = pd.DataFrame(
        {
            "code": pd.array([big, big + 1, big, None], "Int64"),
            "day": np.array(["2020-01-01", "2020-01-01", "2020-01-02", "NaT"], "M8[s]"),
            "flag": pd.arrays.SparseArray([0, 0, 1, np.nan], fill_value=0),
        }
    )
    model = bnfit.fit("code; day; flag", frame)
    assert model["code"].states == (str(big), str(big + 1))
    assert [model[node].counts.tolist() for node in model] == [[2, 1]] * 3
    filled = model.impute(frame)
    assert filled.iloc[3].tolist() == filled.iloc[0].tolist() == frame.iloc[0].tolist()


def test_display_names_stand_for_nodes_and_states(tmp_path):
    text = """node c1 { label = "Chest pain"; states = ("s0" "s1"); HR_State_1 = "Severe"; }
        potential (c1) { data = (0.5 0.5); }"""
    expert, sheet = load_text(tmp_path, "x.net", text), {"chest pain": ["s0", "severe", "s1"]}
    assert bnfit.fit(expert, sheet)["c1"].counts.tolist() == [1, 2]
    assert expert.query("Chest pain") == expert.query("c1")
    gappy = load_text(tmp_path, "x.net", text.replace("Severe", "NA"))
    assert bnfit.fit(gappy, {"c1": ["s0", "NA"]})["c1"].counts.tolist() == [1, 0]
    shifted = text.replace("HR_State_1", 'HR_State_0 = "s1"; HR_State_1')
    with pytest.raises(bnfit.BnfitError, match="holds 'Severe'"):
        bnfit.fit(load_text(tmp_path, "x.net", shifted), {"c1": ["s1", "Severe"]})
