import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bnfit
from bnfit import BnfitError, ConversionWarning
from bnfit.cli import main
from bnfit.network.annotations import Annotation
from tests import files
from tests.files import C_TABLE, WRITTEN, load_changed, load_text
from tests.helpers import assert_same_tables

pytestmark = pytest.mark.filterwarnings("ignore::bnfit.ConversionWarning")

AWKWARD = [
    *["<5 yr", "5, or more", "naïve", "lt_5_yr", "A", "a", "", " a", "a)\n(b", 'a "b" \\', "日本"],
    *[
        "table",
        "node",
        "my_node",
        "data",
        "1e5",
        "-1",
        "0",
        "//x",
        "/*",
        "%",
        "#1",
        "&amp;",
        "x" * 40,
    ],
]
TEXTS = st.sampled_from(AWKWARD) | st.text(max_size=6)
WEIGHTS = st.sampled_from([0.0, 3e-10, 5e-324, 1 / 3]) | st.floats(0, 1)


@st.composite
def models(draw):
    names = draw(st.lists(TEXTS, min_size=1, max_size=4, unique_by=lambda at: at.strip() or at))
    parents, nodes, tables, notes = {}, {}, {}, {}
    for name in names:
        parents[name] = draw(st.permutations(list(parents)))[: draw(st.integers(0, 2))]
        states = draw(st.lists(TEXTS, min_size=1, max_size=3, unique=True))
        nodes[name] = draw(st.sampled_from([bnfit.Categorical, bnfit.Latent]))(states)
        shape = [len(nodes[member].states) for member in (*parents[name], name)]
        size = int(np.prod(shape))
        table = np.reshape(draw(st.lists(WEIGHTS, min_size=size, max_size=size)), shape)
        table[..., -1] += 1
        tables[name] = table / table.sum(-1, keepdims=True)
        title, comment, state_title = (f"{draw(TEXTS)}{name}!" for _ in range(3))
        notes[name] = Annotation(
            title, (50.0 * len(notes), 7.0), comment, {states[0]: state_title + "?"}
        )
    network = bnfit.Network.from_parents(parents, nodes).with_notes(notes)
    return bnfit.Model.from_tables(network, tables)


def through(tmp_path, model, ending, **options):
    bnfit.save(model, tmp_path / f"out.{ending}", **options)
    return bnfit.load(tmp_path / f"out.{ending}")


@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(model=models())
def test_round_trips_keep_every_name_note_and_bit(tmp_path, model):
    for ending, plain in [*((ending, False) for ending in [*WRITTEN, "json"]), ("net", True)]:
        loaded = through(tmp_path, model, ending, plain=plain)
        assert_same_tables(model, loaded)
        assert (loaded.network, loaded.network.nodes) == (model.network, model.network.nodes)
        assert loaded.network.notes == model.network.notes


def awkward_model():
    names = ["5, or more", "A", "a", "my_node", "data"]
    network = bnfit.Network.from_parents(
        {name: names[max(at - 2, 0) : at][::-1] for at, name in enumerate(names)},
        {name: AWKWARD[5 * at :][: 5 - at % 2] for at, name in enumerate(names)},
    )
    rng, tables = np.random.default_rng(0), {}
    for name in names:
        *rows, size = (len(network.states(at)) for at in (*network.parents(name), name))
        tables[name] = rng.dirichlet(np.ones(size), rows)
    note = Annotation(
        'a node "x" // y', (1.5, -2), "the states = (z); data = 1", {"<5 yr": "young"}
    )
    return bnfit.Model.from_tables(network.with_notes({names[0]: note}), tables)


def test_respelling_is_said_and_survives_another_tools_edits(tmp_path):
    model = bnfit.Model.from_tables(bnfit.Network(nodes={"âge": ["<5 yr", "old"]}), {"âge": [1, 0]})
    with pytest.warns(ConversionWarning, match="'âge' as age, '<5 yr' as lt_5_yr"):
        bnfit.save(model, path := tmp_path / "m.dne")
    text = path.read_text(encoding="utf-8")
    assert 'title = "âge"' in text
    edited = load_changed(tmp_path, "dne", "(lt_5_yr, old)", "(aged, lt_5_yr)", text)
    assert edited.query("âge") == {"aged": 1, "<5 yr": 0}
    with warnings.catch_warnings(action="error"):
        bnfit.save(model, tmp_path / "m.xml")
    with pytest.raises(BnfitError, match="property of 'age' is damaged"):
        load_changed(tmp_path, "dne", "%7B", "", text)


@pytest.mark.parametrize("ending", [*WRITTEN, "json"])
def test_what_one_format_says_passes_through_another(tmp_path, ending):
    more = '(lo, mid, hi); discrete = FALSE; levels = (-INFINITY, 1, 5, 9); equation = "b < 2"'
    model = load_changed(tmp_path, "dne", "(lo, mid, hi)", more)
    loaded = through(tmp_path, model, ending)
    assert loaded.network == model.network
    for node, note in model.network.notes.items():
        assert replace(loaded.network.notes[node], position=note.position) == note


def test_a_hugin_file_goes_back_with_the_fields_that_it_came_with(tmp_path):
    own = 'HR_Group = "1 2";', "subtype = boolean;", "fading = 0.9;", 'HR_Font = "Arial; 12";'
    text = f"""net {{ node_size = (80 40); {own[3]} }}
        node a {{ states = ("false" "true"); {own[0]} {own[1]} }}
        node b {{ states = ("n" "y"); }}
        potential (a) {{ data = (0.3 0.7); experience = 10; {own[2]} }}
        potential (b) {{ data = (0.5 0.5); experience = 7; model_data = ("n"); }}"""
    expert = load_text(tmp_path, "expert.net", text)
    rows = {"a": ["true"] * 5, "b": ["y"] * 5}
    model = bnfit.fit(expert, rows, prior=bnfit.Expert(expert), start=expert, frozen="b")
    back = through(tmp_path, through(tmp_path, model, "json"), "net")
    bnfit.save(back, tmp_path / "back.net")
    written = (tmp_path / "back.net").read_text()
    assert all(field in written for field in (*own, "node_size = (80 40);"))
    assert "model_data" not in written  # Hugin would make the table from it again
    assert [back.network.notes[node].experience for node in "ab"] == [(15,), (7,)]


def test_a_kept_field_stays_one_field(tmp_path, commute):
    fields = {"HR_a": '"x"; } node evil { states = ("a")', "HR b; c": "1", "HR_c": "(1 2)"}
    network = commute.network.with_notes({"jam": Annotation(hugin={"node": fields})})
    model = bnfit.Model.from_tables(network, {node: commute[node].probs for node in commute})
    back = through(tmp_path, model, "net")
    assert_same_tables(back, commute, 1e-15)
    assert back.network.notes["jam"].hugin == {"node": {"HR_c": "(1 2)"}}


@pytest.mark.parametrize("ending", ["xdsl", "net", "dne"])
def test_nodes_are_drawn_apart(tmp_path, commute, ending):
    notes = through(tmp_path, commute, ending).network.notes
    assert len({note.position for note in notes.values()}) == len(commute.network.nodes)
    assert all(notes[a].position[1] < notes[b].position[1] for a, b in commute.network.edges)


def test_noisy_nodes_stay_noisy_in_xdsl_and_are_tables_elsewhere(tmp_path):
    nodes = {"a": ["no", "yes"], "b": bnfit.NoisyOr(["no", "yes"]), "d": ["u", "v", "w"]}
    network = bnfit.Network("a -> b -> c -> d; a -> c", nodes | {"c": bnfit.NoisyMax([0, 1, 2])})
    rows = np.random.default_rng(0).dirichlet([1, 1, 1], 3)
    tables = {"a": [0.3, 0.7], "b": {"leak": 0.1, "strengths": [0.6]}, "c": {"rows": rows}}
    own = bnfit.Model.from_tables(network, tables | {"d": rows[::-1]})
    for model in own, load_text(tmp_path, "x.xdsl", files.NOISY_XDSL):
        for ending in WRITTEN:
            assert_same_tables(through(tmp_path, model, ending), model)
        assert (through(tmp_path, model, "xdsl")["c"].strengths == model["c"].strengths).all()
    bnfit.save(own, tmp_path / "own.xdsl")
    as_genie_reads = load_changed(
        tmp_path, "xdsl", '"bnfit"', '"x"', (tmp_path / "own.xdsl").read_text()
    )
    assert as_genie_reads["b"].states == ("yes", "no")
    assert as_genie_reads.query("d", {"b": "yes"}) == pytest.approx(own.query("d", {"b": "yes"}))


def test_a_noisy_node_that_was_latent_in_its_fit(tmp_path):
    model = load_text(tmp_path, "x.xdsl", files.NOISY_XDSL)
    fitted = bnfit.fit(model, model.sample(20), latent="c", start=model)
    loaded = through(tmp_path, fitted, "xdsl")
    assert_same_tables(loaded, fitted)
    assert loaded.network.notes["c"].marks == ("latent",)


def test_a_noisy_node_too_large_to_expand(tmp_path):
    causes = {f"c{at}": ["no", "yes"] for at in range(40)}
    network = bnfit.Network(
        [(at, "y") for at in causes], causes | {"y": bnfit.NoisyOr(["no", "yes"])}
    )
    tables = dict.fromkeys(causes, (0.5, 0.5)) | {"y": {"leak": 0.1, "strengths": [0.25] * 40}}
    model = bnfit.Model.from_tables(network, tables)
    assert through(tmp_path, model, "xdsl")["y"].strengths.tolist() == [0.25] * 40
    with pytest.raises(BnfitError, match="'y'.*too large"):
        bnfit.save(model, tmp_path / "m.net")


def test_dynamic_models(tmp_path):
    model = load_text(tmp_path, "x.xdsl", files.DYNAMIC_XDSL)
    static = load_changed(
        tmp_path, "xdsl", 'season" dynamic="plate"', 'season"', files.DYNAMIC_XDSL
    )
    for each in model, static:
        assert_same_tables(through(tmp_path, each, "xdsl"), each)
    assert '<cpt id="season">' in (tmp_path / "out.xdsl").read_text()
    records = model.sample(20, length=5)
    options = {"sequence": "sequence", "time": "time"}
    lag_first = bnfit.fit(bnfit.DynamicNetwork("rain[t-1] -> rain <- season"), records, **options)
    answer = through(tmp_path, lag_first, "xdsl").query("rain[2]", {"season[1]": "wet"})
    assert answer == pytest.approx(lag_first.query("rain[2]", {"season[1]": "wet"}))
    with pytest.raises(BnfitError, match="NET cannot hold a dynamic"):
        bnfit.save(model, tmp_path / "m.net")
    second = bnfit.fit(bnfit.DynamicNetwork("rain[t-2] -> rain"), records, **options)
    with pytest.raises(BnfitError, match="lag is 1"):
        bnfit.save(second, tmp_path / "m.xdsl")


def assert_same_lines(first, second, nodes):
    for node in nodes:
        assert first[node].parents == second[node].parents
        for part in "intercept", "coefficients", "variance":
            np.testing.assert_allclose(
                getattr(first[node], part), getattr(second[node], part), 1e-15
            )


def test_continuous_models(tmp_path):
    records = load_text(tmp_path, "x.net", files.GAUSSIAN_NET).sample(200).rename({"x": "x (cm)"})
    mixed, plain = bnfit.fit("x (cm) -> z <- a", records), bnfit.fit("x (cm) -> z", records)
    for model, ending in (mixed, "net"), (plain, "net"), (plain, "xdsl"):
        assert_same_lines(through(tmp_path, model, ending), model, ["x (cm)", "z"])
    density = bnfit.fit(bnfit.Network(nodes={"z": bnfit.Kde()}), records)
    for model, ending, message in [
        (mixed, "xdsl", "'z', a Gaussian node with discrete parents"),
        (plain, "dne", "DNE cannot hold the Gaussian node 'x"),
        (density, "net", "kernel density 'z'"),
    ]:
        with pytest.raises(BnfitError, match=message):
            bnfit.save(model, tmp_path / f"refused.{ending}")
        assert not (tmp_path / f"refused.{ending}").exists()
    binned = bnfit.fit(bnfit.Network("a -> z", {"z": bnfit.Binned(3)}), records)
    for ending in WRITTEN:
        loaded = through(tmp_path, binned, ending)
        assert (loaded.log_likelihood(records) == binned.log_likelihood(records)).all()


@pytest.fixture(scope="module")
def peers():
    with warnings.catch_warnings(action="ignore"):
        import pyagrum
        from pgmpy import inference, readwrite
    return pyagrum, readwrite, inference.VariableElimination


def assert_same_answers(peers, model, in_agrum, in_pgmpy, names):
    """Of the first node, given the last state of the last. States go by position."""
    target, shown = model.network.nodes[0], model.network.nodes[-1]
    expected = list(model.query(target, {shown: model[shown].states[-1]}).values())
    evidence = {names[-1]: len(model[shown].states) - 1}
    found = peers[0].getPosterior(in_agrum, evs=evidence, target=names[0]).tolist()
    assert found == pytest.approx(expected, abs=1e-6)  # it reads single precision
    evidence = {names[-1]: in_pgmpy.get_cpds(names[-1]).state_names[names[-1]][-1]}
    found = peers[2](in_pgmpy).query([names[0]], evidence, show_progress=False).values
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ending", "reader"), [("bif", "BIFReader"), ("bifxml", "XMLBIFReader"), ("net", "NETReader")]
)
def test_pyagrum_and_pgmpy_read_our_files(tmp_path, peers, commute, ending, reader):
    fitted = bnfit.fit(commute, commute.sample(300), latent="jam", start=commute)
    for model, plain in (fitted, False), (awkward_model(), True):
        bnfit.save(model, path := tmp_path / f"m.{ending}", plain=plain)
        theirs = getattr(peers[1], reader)(str(path)).get_model()
        assert_same_answers(peers, model, peers[0].loadBN(str(path)), theirs, list(theirs))


@pytest.mark.filterwarnings("ignore")
def test_objects_of_pyagrum_and_pgmpy(tmp_path, peers):
    model = awkward_model()
    in_agrum, in_pgmpy = bnfit.to_pyagrum(model), bnfit.to_pgmpy(model)
    assert_same_answers(peers, model, in_agrum, in_pgmpy, model.network.nodes)
    assert_same_tables(bnfit.from_pyagrum(in_agrum), model)
    assert_same_tables(bnfit.from_pgmpy(in_pgmpy), model)
    cut = bnfit.from_pyagrum(peers[0].fastBN("x[1.5,2,3.5]"))
    assert cut.network.declaration("x").edges == (1.5, 2, 3.5)
    lines = load_text(tmp_path, "x.xdsl", files.GAUSSIAN_XDSL)
    assert bnfit.to_pgmpy(lines).to_joint_gaussian()[1].tolist() == [[4, -12], [-12, 45]]
    assert_same_lines(bnfit.from_pgmpy(bnfit.to_pgmpy(lines)), lines, "xz")
    for misuse, message in [
        (lambda: bnfit.to_pyagrum(lines), "Gaussian node 'x'"),
        (lambda: bnfit.from_pgmpy(in_agrum), "not a BayesNet"),
        (lambda: bnfit.from_pyagrum(in_pgmpy), "not a DiscreteBayesianNetwork"),
        (lambda: bnfit.Network(in_pgmpy), "from_pgmpy"),
    ]:
        with pytest.raises(BnfitError, match=message):
            misuse()


@pytest.mark.filterwarnings("ignore")
def test_a_pgmpy_table_may_order_its_parents_states_its_own_way(peers):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork([("a", "b")], latents={"a"})
    names = {"a": ["y", "n"], "b": ["n", "y"]}
    network.add_cpds(
        TabularCPD("a", 2, [[0.3], [0.7]], state_names={"a": ["n", "y"]}),
        TabularCPD("b", 2, [[0.1, 0.8], [0.9, 0.2]], ["a"], [2], names),
    )
    model = bnfit.from_pgmpy(network)
    assert (model["b"].probs.tolist(), model.latent) == ([[0.8, 0.2], [0.1, 0.9]], ("a",))


@pytest.mark.filterwarnings("ignore")
def test_pyagrum_nodes_that_compute_their_entries(peers):
    agrum = peers[0]
    network = agrum.fastBN("a; b")
    network.addNoisyOR(agrum.LabelizedVariable("noisy", "", 2), 0.0)
    network.addLogit(agrum.LabelizedVariable("logit", "", 2), -1.0)
    network.addOR(agrum.LabelizedVariable("either", "", 2))
    network.addSUM(agrum.RangeVariable("total", "", 0, 2))
    for parent, weight in ("a", 0.8), ("b", 0.3):
        network.addWeightedArc(parent, "noisy", weight)
        network.addWeightedArc(parent, "logit", weight)
        network.addArcs([(parent, "either"), (parent, "total")])
    model, sums = bnfit.from_pyagrum(network), np.array([[0, 0.3], [0.8, 1.1]])
    np.testing.assert_allclose(model["noisy"].probs[..., 1], [[0, 0.3], [0.8, 0.86]])
    np.testing.assert_allclose(model["logit"].probs[..., 1], 1 / (1 + np.exp(1 - sums)))
    assert model["either"].probs[..., 1].tolist() == [[0, 1], [1, 1]]
    assert (model["total"].probs @ [0, 1, 2]).tolist() == [[0, 1], [1, 2]]


@pytest.mark.filterwarnings("ignore")
def test_an_older_pgmpy_is_refused(tmp_path, peers, monkeypatch):
    lines = load_text(tmp_path, "x.xdsl", files.GAUSSIAN_XDSL)
    theirs = bnfit.to_pgmpy(lines)
    monkeypatch.setattr("pgmpy.__version__", "1.0.0")
    for convert, network in (bnfit.from_pgmpy, theirs), (bnfit.to_pgmpy, lines):
        with pytest.raises(BnfitError, match="pgmpy 1.1.2 or later, and 1.0.0"):
            convert(network)


def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["bnfit", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    load_changed(tmp_path, "dne")
    load_text(tmp_path, "x.dot", "digraph { a -> b }")
    (tmp_path / "r.csv").write_text("a,b,c\ny,hi,y\n")
    assert run("convert x.dne x.xdsl.gz") == run("convert x.xdsl.gz -o x.net --plain") == (0, "")
    assert bnfit.load("x.net")["c"].probs.tolist() == C_TABLE
    assert run("fit x.net r.csv --expert x.net -o m.json") == (0, "")
    assert bnfit.load("m.json")["a"].probs == pytest.approx([3 / 11, 8 / 11])
    for line, message in [
        ("convert x.dot x.bif", "without parameters"),
        ("convert x.dne x.uai", "must end in"),
        ("convert x.dne", "Name one file"),
    ]:
        code, error = run(line)
        assert (code, message in error) == (2, True)
