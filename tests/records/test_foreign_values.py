"""Values that a node cannot take, and the advice that is given about them."""

import polars as pl
import pytest

import bnfit
from bnfit import Binned, BnfitError, Categorical, Expert, Gaussian, Network

RAIN = bnfit.Model.from_tables(Network("rain", {"rain": ["no", "yes"]}), {"rain": [0.7, 0.3]})


def refusal(call, *arguments, **options):
    with pytest.raises(BnfitError) as caught:
        call(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("options", [{"prior": Expert(RAIN, 5)}, {"start": RAIN}])
def test_a_column_of_which_no_value_is_a_state_is_refused(options):
    coded = {"rain": [0, 1, 1, None]}
    assert "unknown=" not in refusal(bnfit.fit, RAIN, coded, **options)
    assert "No value in column 'rain'" in refusal(
        bnfit.fit, RAIN, coded, unknown="missing", **options
    )
    assert bnfit.fit(RAIN, {"rain": [None, None]}, **options).trace.records == 2


def test_gaps_are_advised_only_where_that_is_an_option():
    data = {"rain": ["no", "yes", "yes", "unsure"]}
    assert "unknown='missing'" in refusal(bnfit.fit, RAIN, data)
    assert bnfit.fit(RAIN, data, unknown="missing")["rain"].counts.tolist() == [1, 2]
    model = bnfit.fit(RAIN, {"rain": data["rain"][:3]})
    assert "unknown='missing'" in refusal(model.log_likelihood, data)
    assert "leave the cell empty" in (message := refusal(bnfit.check, model, data))
    assert "unknown=" not in message


def test_categories_are_advised_only_where_the_family_was_a_guess():
    data = {"x": [1.5, 2.5, 3.5, "low"]}
    assert "Categorical()" in refusal(bnfit.fit, "x", data)
    assert len(bnfit.fit(Network("x", {"x": Categorical()}), data)["x"].states) == 4
    assert "nodes=" not in refusal(bnfit.fit("x", {"x": [1.5, 2.5]}).log_likelihood, data)


@pytest.mark.parametrize("spelling", ["{}.4 mm", "{}kg", "{},5 °C", "$ {}.25", "{}.5%", "{} m2"])
def test_numbers_with_a_unit_are_not_taken_for_states(tmp_path, spelling):
    frame = pl.DataFrame({"x": [spelling.format(40 + row % 36) for row in range(40)]})
    frame.with_columns(g=1).write_csv(path := tmp_path / "x.csv")
    for data in frame, path:
        message = refusal(bnfit.fit, "x", data)
        assert "remove the unit" in message
        assert "Gaussian()" not in message
        assert len(bnfit.fit(Network("x", {"x": Categorical()}), data)["x"].states) == 36
    assert "unknown=" not in refusal(bnfit.fit, Network("x", {"x": Gaussian()}), frame)


@pytest.mark.parametrize("states", [["0.5 mg", "1.0 mg"], [f"{at}-{at + 4}" for at in range(30)]])
def test_few_doses_and_many_ranges_are_states(states):
    assert len(bnfit.fit("x", {"x": states})["x"].states) == len(states)


@pytest.fixture
def intervals(tmp_path):
    def load(states, levels):
        node = f"kind = NATURE; discrete = FALSE; states = ({states}); levels = ({levels});"
        (path := tmp_path / "x.dne").write_text(
            f"bnet x {{ node x {{ {node} parents = (); probs = (0.2, 0.3, 0.5); }}; }};"
        )
        return bnfit.load(path)

    return load


def test_a_value_beyond_a_files_intervals_is_in_none(intervals, tmp_path):
    network, data = intervals("lo, mid, hi", "0, 30, 60, 200"), {"x": [0, 45, 200, -999]}
    assert "holds -999 in row 4, but its bins reach from 0 to 200" in refusal(
        bnfit.fit, network, data
    )
    model = bnfit.fit(network, data, unknown="missing")
    assert model["x"].counts.tolist() == [1, 1, 1]
    assert model.history.census.gaps == {"unknown value": 1}
    for name in "m.json", "m.bif":
        bnfit.save(model, tmp_path / name)
        loaded = bnfit.load(tmp_path / name)
        assert "from 0 to 200" in refusal(loaded.log_likelihood, data)
        assert "from 0 to 200" in refusal(loaded.query, "x", {"x": 201})
    open_below = intervals("lo, mid, hi", "-INFINITY, 30, 60, 200")
    assert bnfit.fit(open_below, data)["x"].counts.tolist() == [2, 1, 1]


@pytest.mark.filterwarnings("ignore:3 names had to be respelled")
@pytest.mark.parametrize("ending", ["json", "bif", "net", "dne"])
def test_declared_bins_stay_open_and_count_what_lies_beyond(tmp_path, ending):
    data = {"x": [0, 45, 200, -999, 250]}
    model = bnfit.fit(Network("x", {"x": Binned([0, 30, 60, 200])}), data)
    assert model["x"].counts.tolist() == [2, 1, 2]
    assert "Outside   x: 2 values beyond its outer edges" in model.summary()
    bnfit.save(model, tmp_path / f"m.{ending}")
    assert bnfit.fit(bnfit.load(tmp_path / f"m.{ending}"), data)["x"].counts.tolist() == [2, 1, 2]


def test_a_number_is_a_measurement_though_an_interval_has_it_as_its_name(intervals):
    with pytest.warns(bnfit.ConversionWarning, match=r"now named '1 \(0 to 1\)'"):
        network = intervals("1, 2, 3", "0, 1, 2, 4")
    assert network["x"].probs.tolist() == [0.2, 0.3, 0.5]
    model = bnfit.fit(network, {"x": [1, 1, 2, 3]})
    assert model["x"].counts.tolist() == [0, 2, 2]
    assert model.query("x", {"x": 1})["2 (1 to 2)"] == 1
    drawn = model.sample(50)
    counts = [(drawn["x"] == state).sum() for state in model["x"].states]
    assert bnfit.fit(model, drawn)["x"].counts.tolist() == counts
