import json

import numpy as np
import polars as pl
import pytest

import bnfit
from bnfit import BnfitError, ConversionWarning
from tests import files
from tests.files import C_TABLE, SAMPLES, load_changed, load_text

RECORDS = {"a": ["y", "y", "n"], "b": ["hi", "hi", "lo"], "c": ["y", "y", "n"]}


@pytest.mark.parametrize("ending", SAMPLES)
@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")]
)
def test_every_format_gives_the_same_network(tmp_path, ending, newline, encoding):
    path, text = tmp_path / f"x.{ending}", SAMPLES[ending].replace(' encoding="UTF-8"', "")
    path.write_text(text, encoding, newline=newline)
    model = bnfit.load(path)
    a, b, c = model.network.nodes
    assert (model[c].parents, model[c].probs.tolist()) == ((a, b), C_TABLE)
    assert (model[a].probs.tolist(), model[b].probs.tolist()) == ([0.3, 0.7], [0.2, 0.3, 0.5])
    if ending != "uai":
        assert (a, model[b].states) == ("a", ("lo", "mid", "hi"))
        note = model.network.notes["a"]
        assert note.position == (10, 20)
        assert ending in ("bif", "xml") or note.title.endswith("Größe")


def test_public_files_match_their_expected_tables(data):
    cases = sorted((data / "formats").glob("*/*.expected.json"))
    assert len(cases) == 32
    for case in cases:
        (path,) = set(case.parent.glob(case.name.replace("expected.json", "*"))) - {case}
        model, nodes = bnfit.load(path), json.loads(case.read_text())["nodes"]
        assert set(model) == set(nodes), path
        for node, expected in nodes.items():
            table = model[node]
            assert [[*table.states], [*table.parents]] == [expected["states"], expected["parents"]]
            written = np.array(expected["table"])
            np.testing.assert_allclose(table.probs, written / written.sum(-1)[..., None], atol=1e-9)


@pytest.mark.filterwarnings("ignore:The file has no table, and so no parents, for 'N117'")
@pytest.mark.parametrize(
    ("name", "nodes", "message"),
    [
        ("bif/carpo_noisymax.bif", 61, "'N5' .* noisy-MAX"),
        ("bif/javabayes_pathfinder_pf1.bif", 109, "'Fault' are 0.2"),
        ("dsc/genie_export.dsc", 44, r"'vars' .* \(0, 0\) is given twice"),
        ("uai/merlin_pedigree1.uai", 334, "'0' given .* sum to 1"),
    ],
)
def test_public_files_with_unusable_numbers(data, name, nodes, message):
    model = bnfit.load(data / "formats" / name)
    assert len(model.network.nodes) == nodes
    with pytest.raises(BnfitError, match=message):
        model.sample(1)


def test_public_decision_networks_are_refused(data):
    for name, node in [
        ("dne/cost_of_testing_decision.dne", "Test"),
        ("xdsl/nba_influence_deterministic.xdsl", "Player"),
    ]:
        with pytest.raises(BnfitError, match=f"'{node}' is a decision node"):
            bnfit.load(data / "formats" / name)


def test_public_networks_load(data):
    sizes = [len(bnfit.load(path).network.nodes) for path in (data / "networks").iterdir()]
    assert (len(sizes), min(sizes), max(sizes)) == (13, 8, 1_041)


def test_public_gaussian_files(data):
    """The XDSL file is the network that made these records, which shows what Normal's spread is."""
    model = bnfit.load(data / "formats/xdsl/gauss_equations.xdsl")
    fitted = bnfit.fit(model, data / "tables/gaussian.test.csv", prior=None)
    for node in model:
        np.testing.assert_allclose(fitted[node].variance, model[node].variance, rtol=0.06)
        np.testing.assert_allclose(fitted[node].coefficients, model[node].coefficients, rtol=0.03)
    mixed = bnfit.load(data / "formats/net/hugin_continuous.net")["D"]
    assert (mixed.intercept.tolist(), mixed.variance.tolist()) == ([2, 0.5], [1, 2])
    assert mixed.coefficients.tolist() == [[2], [1.5]]


def test_a_public_dynamic_file_with_a_node_outside_its_plate(data):
    model = bnfit.load(data / "formats/xdsl/umbrella_dynamic.xdsl")
    answer = model.query("Rain[1]", {"Location[4]": "Sahara"})
    assert answer["true"] == pytest.approx(0.01 * 0.001 + 0.99 * 0.01)


@pytest.mark.parametrize(
    "options", [{}, {"latent": "season"}, {"estimate": "mode"}, {"prior": None}]
)
def test_a_node_outside_the_plate_never_changes_in_a_fit(tmp_path, options):
    truth = load_changed(tmp_path, "xdsl", 'season" dynamic="plate"', 'season"', files.DYNAMIC_XDSL)
    records = truth.sample(30, length=4, gaps=0.3)
    model = bnfit.fit(truth.network, records, time="time", **options)
    for each in model, bnfit.update(model, records):
        assert each["season"].probs.tolist() == [[1, 0], [0, 1]]
    if not options:
        answer = bnfit.posterior(model, records, 64).query("season[3]", {"season[0]": "wet"})
        assert answer["wet"].low == 1


@pytest.mark.parametrize(
    ("ending", "old", "new", "message"),
    [
        ("bif", "(y, lo) 0.4, 0.6;", "", "lacks 1 of its 6 rows"),
        ("bif", "(y, lo)", "(n, lo)", r"Line 8: the row \(n, lo\) is given twice"),
        ("bif", "(y, lo)", "(maybe, lo)", "Line 8.*not one state for each"),
        ("bif", "0.3, 0.7; }\npr", "0.3; }\npr", "Line 5 has 1 number, and needs 2"),
        ("bif", "table 0.3, 0.7;", "table 0.3, 0.7; table 0.7, 0.3;", "second 'table'"),
        ("bif", "table 0.3, 0.7;", "", "no table for 'a'"),
        ("xml", "0.3 0.7<", "0,3 0,7<", "'a'.*4 numbers, and needs 2"),
        ("xml", "0.3 0.7<", "-0.3 1.3<", "0 or more"),
        ("xdsl", "0.3 0.7<", "NaN 0.7<", "sum to 1"),
        ("xdsl", '"GeNIe"', '"aGrUM 3.3.1"', "'c'.*pyAgrum wrote"),
        ("xdsl", "cpt", "noisyadder", "<noisyadder>"),
        ("net", "(0.3 0.7);", "(1 1);", "sum to 1"),
        ("net", "data = (0.3 0.7)", "model_data = (if (1 <= 2, 0, 1))", "'a'.*expression"),
        ("dne", "(0.3, 0.7)", "(@imposs, @imposs)", "'a'.*'@imposs' is not a number"),
        ("dne", "probs = (0.3, 0.7)", 'equation = "a () = n"', "Equation to Table"),
        ("dsc", "(1, 0)", "(2, 0)", "not one state for each"),
    ],
)
def test_bad_numbers_are_refused_when_used_and_the_graph_is_fitted(
    tmp_path, ending, old, new, message
):
    model = load_changed(tmp_path, ending, old, new)
    for use in (
        lambda: model["b"],
        lambda: model.query("b"),
        lambda: bnfit.save(model, tmp_path / "out.json"),
        lambda: bnfit.fit(model, RECORDS, start=model),
        lambda: bnfit.fit(model, RECORDS, prior=bnfit.Expert(model, 1)),
    ):
        with pytest.raises(BnfitError, match=f"x.{ending}: .*{message}"):
            use()
    assert bnfit.fit(model, RECORDS, prior=None)["b"].probs.tolist() == [1 / 3, 0, 2 / 3]


@pytest.mark.parametrize(
    ("ending", "old", "new", "message"),
    [
        ("bif", "c | a", "c | d", "names 'd', which is not defined"),
        ("bif", "(n, hi) 0.3, 0.7; }", "(n, hi) 0.3, 0.7;", "ends early"),
        ("bif", "variable b", "varable b", "Line 3"),
        ("bif", "variable b", "variable a", "'a' is defined twice"),
        ("bif", "[ 3 ]", "[ 4 ]", "Line 3 promises"),
        ("bif", "( b )", "( a )", "two tables for 'a'"),
        ("bif", "( a )", "( a | c )", "cycle"),
        ("xml", '"nature"', '"decision"', "'a' is a decision node"),
        ("xml", "DEFINITION", "PROBABILITY", "before XMLBIF 0.3"),
        ("xml", "</BIF>", "<NETWORK/></BIF>", "2 networks"),
        ("xml", "</BIF>", "", "not whole"),
        ("xml", "BIF", "svg", "neither XMLBIF nor XDSL"),
        ("xdsl", "</nodes>", '<utility id="gain"/></nodes>', "'gain' is a utility node"),
        ("xdsl", '"mid"', '"lo"', "'b'.*'lo' is listed twice"),
        ("xdsl", "a b<", "a d<", "'d', a parent of 'c'"),
        ("net", "discrete node", "decision", "'b' is a decision node"),
        ("net", "discrete node", "discrete function", "'b' is a function node"),
        ("net", "node c {", "instance c : Other () {", "'c' is an instance"),
        ("net", "(c | a b)", "(c a | b)", "for one node"),
        ("net", "(4 5 0)", "(4 5)", "experience.*each of its rows"),
        ("net", "(10 20);", "(10 20)", "Line 2 is not NET"),
        ("dne", "b { kind = NATURE", "b { kind = UTILITY", "'b' is a utility node"),
        ("dne", "b { kind = NATURE", "b { kind = CONSTANT", "'b' is a constant node"),
        ("dne", "(a, b);", "(a, b); delays = ((1), (0));", "'c' has time-delay links"),
        ("dne", "node b { kind = NATURE", "param b { kind = DISCONNECTED", "'b' is a disconnected"),
        ("dne", "c (two)", "c (three)", "inherits from 'three'"),
        ("dne", "node c (two)", "nod c", "should be 'node'"),
        ("dne", "(lo, mid, hi);", "(lo, mid, hi); levels = (1, 2);", "differ in number"),
        ("dsc", "[ 3 ]", "[ 2 ]", "Line 3 promises"),
        ("uai", "BAYES", "MARKOV", "Markov network"),
        ("uai", " 0.3 0.5\n", "", "ends early"),
        ("uai", "1 1\n", "1 0\n", "two tables for '0'"),
    ],
)
def test_bad_graphs_are_refused_at_once(tmp_path, ending, old, new, message):
    with pytest.raises(BnfitError, match=message):
        load_changed(tmp_path, ending, old, new)


def test_a_file_without_a_nodes_table_says_that_parents_may_be_lacking(tmp_path):
    with pytest.warns(ConversionWarning, match="no parents, for 'c'"):
        load_text(tmp_path, "x.bif", files.BIF.partition("probability ( c")[0])


def test_rows_that_miss_1_by_rounding_are_normalised(tmp_path):
    model = load_changed(tmp_path, "net", "(0.2 0.3 0.5)", "(0.33 0.33 0.33)")
    assert model["b"].probs == pytest.approx([1 / 3] * 3, abs=1e-15)


def test_a_graph_without_numbers_is_a_network(tmp_path):
    bif = files.BIF.partition("probability")[0] + "probability ( c | a, b ) { }"
    net = files.NET.partition("potential")[0] + "potential (c | a b) { }"
    expected = load_changed(tmp_path, "bif").network
    assert load_text(tmp_path, "x.bif", bif) == load_text(tmp_path, "x.net", net) == expected


def test_bif_dialects(tmp_path):
    head = files.BIF.partition("probability ( c")[0]
    table = head + 'probability ("c" "a" "b") { table .1 .2 .3 .4 .5 .6 .9 .8 .7 .6 .5 .4; }'
    assert load_text(tmp_path, "x.bif", table)["c"].probs.tolist() == C_TABLE
    assert load_text(tmp_path, "weka.bif", files.XMLBIF)["c"].probs.tolist() == C_TABLE
    prose = load_changed(
        tmp_path, "bif", "property p", 'property "a\nb c"\n property x\n property p'
    )
    assert prose.network.notes["a"].position == (10, 20)
    for written, state in ("so so", "so so"), ("(0.5_1]", "(0.5_1]"), ('"a;\\"b, c}"', 'a;"b, c}'):
        model = load_changed(tmp_path, "bif", "mid", written)
        assert (model["b"].states[1], model["c"].probs.tolist()) == (state, C_TABLE)


def test_uai_from_pyagrum_is_not_taken_by_the_rules_that_it_breaks(tmp_path):
    model = load_changed(
        tmp_path, "uai", "3 0 1 2\n1 0\n1 1", "3 0 1 2   # c\n1 0   # a\n1 1   # b"
    )
    with pytest.raises(BnfitError, match="pyAgrum wrote"):
        model.query("2")


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    text = files.XDSL.replace("UTF-8", "windows-1250").replace("Größe", "Łódź")
    (tmp_path / "x.xdsl").write_text(text, "cp1250")
    assert bnfit.load(tmp_path / "x.xdsl").network.notes["a"].title == "Łódź"


def test_noisy_max_rows_are_in_order_of_strength(tmp_path):
    table = load_text(tmp_path, "x.xdsl", files.NOISY_XDSL)["c"]
    assert table.causes == (("a", "y"), ("b", "lo"), ("b", "hi"))
    assert table.strengths.tolist() == [[0.1, 0.2, 0.7], [0.2, 0.2, 0.6], [0.5, 0.3, 0.2]]
    fine, at_most_mild = 0.7 * 0.2 * 0.95, 0.9 * 0.5 * 0.99
    assert table.probs[1, 2] == pytest.approx([1 - at_most_mild, at_most_mild - fine, fine])
    with pytest.raises(BnfitError, match="a=n must have no effect"):
        load_changed(tmp_path, "xdsl", ".7  0 0 1", ".7 0 .5 .5", files.NOISY_XDSL).query("c")


def test_deterministic_nodes(tmp_path):
    xdsl = '<deterministic id="d"><state id="n"/><state id="y"/><parents>b</parents>'
    xdsl += "<resultingstates>y n y</resultingstates></deterministic></nodes>"
    models = [load_changed(tmp_path, "xdsl", "</nodes>", xdsl)]
    for states, table in [
        ("states = (n, y)", "(y, #0, #1)"),
        ("levels = (5, 7)", "(7, 5.0, #1)"),
        ("discrete = FALSE; levels = (0, 1, INFINITY)", "(1, 0.5, 80)"),
    ]:
        node = f"node d {{ {states}; parents = (b); functable = {table}; }}; node caption"
        models.append(load_changed(tmp_path, "dne", "node caption", node))
    for model in models:
        assert model["d"].probs.tolist() == [[0, 1], [1, 0], [0, 1]]
        for name, word in ("out.xdsl", "<deterministic"), ("out.dne", "functable"):
            if model["d"].states == ("n", "y"):
                bnfit.save(model, tmp_path / name)
                assert word in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    ("ending", "old", "new", "states"),
    [
        ("dne", "(lo, mid, hi)", "(lo, mid, hi); discrete = FALSE; levels = (0, 1, 5, 9)", "lo"),
        ("dne", "states = (lo, mid, hi)", "discrete = FALSE; levels = (0, 1, 5, 9)", "0 to 1"),
        (
            "net",
            '"lo" "mid" "hi")',
            '"" "" ""); subtype = interval; state_values = (0 1 5 9)',
            "0 - 1",
        ),
    ],
)
def test_interval_nodes_take_measurements_or_their_states_names(tmp_path, ending, old, new, states):
    model = load_changed(tmp_path, ending, old, new)
    assert (model["b"].states[0], model.network.declaration("b").edges) == (states, (0, 1, 5, 9))
    names = [model["b"].states[at] for at in (0, 1, 1)]
    for column in [0.5, 1.0, 4.5], names:
        assert bnfit.fit(model, RECORDS | {"b": column})["b"].counts.tolist() == [1, 2, 0]


def test_intervals_are_no_bins_if_they_fall_or_a_number_could_mean_two_states(tmp_path):
    for states, levels in ("(lo, mid, hi)", "(9, 5, 1, 0)"), ("(1, 2, 3)", "(9, 15, 20, 30)"):
        more = f"{states}; discrete = FALSE; levels = {levels}"
        network = load_changed(tmp_path, "dne", "(lo, mid, hi)", more).network
        assert type(network.declaration("b")) is bnfit.Categorical
        assert next(iter(network.notes["b"].state_titles.values())).startswith("9 to ")


def test_an_unknown_part_of_an_xdsl_node_is_named(tmp_path):
    with pytest.warns(ConversionWarning, match="'c' has 'cost'"):
        load_changed(tmp_path, "xdsl", "<parents>", "<cost>3</cost><parents>")


def test_titles_and_values_of_states(tmp_path):
    more = '(lo, mid, hi); statetitles = (, "So, so", ); levels = (-1, 0, 2.5)'
    note = load_changed(tmp_path, "dne", "(lo, mid, hi)", more).network.notes["b"]
    assert note.state_titles == {"mid": "So, so"}
    assert note.state_values == {"lo": -1, "mid": 0, "hi": 2.5}
    numbered = '"" "" ""); subtype = number; state_values = (1 2.5 10)'
    model = load_changed(tmp_path, "net", '"lo" "mid" "hi")', numbered)
    assert model["b"].states == ("1", "2.5", "10")


def test_a_hugin_class_and_its_upward_axis(tmp_path):
    nodes = files.NET.partition("\n")[2].replace("node c {", "node c { position = (10 5);")
    model = load_text(tmp_path, "x.oobn", f"class x {{ inputs = (); outputs = ();\n{nodes}}}")
    assert [model.network.notes[node].position for node in "ac"] == [(10, 5), (10, 20)]
    assert model["c"].probs.tolist() == C_TABLE


def test_temporal_nodes(tmp_path):
    model = load_text(tmp_path, "x.xdsl", files.DYNAMIC_XDSL)
    assert model["rain"].parents == ("season", "rain[t-1]")
    assert model["rain[0]"].probs.tolist() == [[0.7, 0.3], [0.1, 0.9]]
    assert model.query("rain[3]", {"season[3]": "wet", "rain[2]": "n"})["y"] == pytest.approx(0.4)
    second = load_changed(tmp_path, "xdsl", 'order="1"', 'order="2"', files.DYNAMIC_XDSL)
    assert second.network.parents("rain") == ("season", "rain[t-2]")
    with pytest.raises(BnfitError, match="'rain'.*order 1"):
        second.query("rain[0]")
    with pytest.raises(BnfitError, match="'season' is an initial"):
        load_changed(
            tmp_path,
            "xdsl",
            'n" dynamic="plate"><state id="w',
            'n" dynamic="init"><state id="w',
            files.DYNAMIC_XDSL,
        )


def test_hugin_gives_a_variance_and_genie_a_standard_deviation(tmp_path):
    hugin = load_text(tmp_path, "x.net", files.GAUSSIAN_NET)
    genie = load_text(tmp_path, "x.xdsl", files.GAUSSIAN_XDSL)
    assert (hugin["x"].intercept, hugin["x"].variance) == (-1.5, 4)
    assert (genie["x"].intercept, genie["x"].variance) == (-1.5, 4)
    assert (hugin["z"].intercept.tolist(), hugin["z"].variance.tolist()) == ([2, 0], [9, 0.01])
    assert hugin["z"].coefficients.tolist() == [[-3], [0.5]]
    assert (genie["z"].intercept, genie["z"].coefficients[0], genie["z"].variance) == (2, -3, 9)


@pytest.mark.parametrize(
    "term", ["x*x", "1/x", "Exp(x)", "Uniform(0,1)", "w", "Normal(0,x)", "x*Normal(0,1)", "x/0"]
)
def test_other_equations_are_refused_by_name(tmp_path, term):
    model = load_changed(tmp_path, "xdsl", "x*6", term, files.GAUSSIAN_XDSL)
    with pytest.raises(BnfitError, match="'z'.*formula"):
        model.query("z")


@pytest.mark.parametrize("ending", ["net", "dne"])
def test_experience_is_an_experts_strength_and_grows_with_records(tmp_path, ending):
    model = load_changed(tmp_path, ending)
    fitted = bnfit.fit(model, RECORDS, prior=bnfit.Expert(model))
    assert fitted["a"].probs == pytest.approx([4 / 13, 9 / 13])
    assert fitted["c"].probs[0, 0] == pytest.approx([1.1 / 2, 0.9 / 2])
    assert fitted["c"].probs[1, 2] == pytest.approx([0, 1], abs=1e-8)  # no experience
    assert fitted["b"].pseudo_counts == pytest.approx(model["b"].probs)
    bnfit.save(fitted, path := tmp_path / f"out.{ending}")
    loaded = bnfit.load(path)
    assert loaded.network.notes["c"].experience == pytest.approx((2, 2, 3, 4, 5, 2))
    twice = pl.concat([pl.DataFrame(RECORDS)] * 2)
    at_once = bnfit.fit(model, twice, prior=bnfit.Expert(model))
    for source in loaded, fitted:
        again = bnfit.fit(source, RECORDS, prior=bnfit.Expert(source))
        np.testing.assert_allclose(again["c"].probs, at_once["c"].probs, atol=1e-12)


def test_gaussian_nodes_have_experience_too(tmp_path):
    model = load_changed(tmp_path, "net", "4); }", "4); experience = 30; }", files.GAUSSIAN_NET)
    records = {"a": ["n"] * 10, "x": [2.5] * 10, "z": np.arange(10.0)}
    fitted = bnfit.fit(model, records, prior=bnfit.Expert(model))
    assert fitted["x"].intercept == pytest.approx((30 * -1.5 + 10 * 2.5) / 40)
    bnfit.save(fitted, tmp_path / "out.net")
    assert bnfit.load(tmp_path / "out.net").network.notes["x"].experience == pytest.approx((40,))


def test_an_expert_needs_a_strength_or_sound_experience(tmp_path):
    with pytest.raises(BnfitError, match="no experience counts"):
        bnfit.Expert(load_changed(tmp_path, "bif"))
    with pytest.raises(BnfitError, match="'a' has negative experience"):
        bnfit.Expert(load_changed(tmp_path, "net", "= 10;", "= -1;"))


def test_other_files_say_what_to_do(tmp_path):
    for name, message in ("x.neta", "from Netica as .dne"), ("x.pdf", "'.xdsl'"):
        with pytest.raises(BnfitError, match=message):
            bnfit.load(tmp_path / name)
    for text, message in ("\n", "is empty"), ("E 1 @-2,1\nD 1 @1,1\n\nE D\n", "has no arrow"):
        with pytest.raises(BnfitError, match=message):
            load_text(tmp_path, "x.txt", text)
