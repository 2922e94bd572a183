import networkx as nx
import pytest

import bnfit
from bnfit import BnfitError, Network
from tests.files import load_text

COLLIDER = Network("b -> c; a -> c -> d; lone")


@pytest.mark.parametrize(
    "text",
    [
        "[a][b][lone] [d|c]\n[c|b:a]\n",
        '"[a][b][lone][c|b:a][d|c]"',
        'dag { bb="0,0,1,1" lone; d <- c <- b "a" -> c [pos="1,2"] }',
        "b -> c # first\ra -> c -> d\r\nlone\r",
        "dag{{b a}->c->d lone}",
        '// made by hand\nstrict digraph "x y" { node [shape=box]; b -> c:n; a -> c -> d; lone }',
        "digraph { subgraph cluster_0 { edge [dir=back]; c -> {b, a} } c -> d /* -> a */ lone }",
        "digraph { edge [dir=none]; lone [label=<<b>x</b>>]; {b a} -> c -> d [dir=forward] }",
        "digraph { 1 [label=b] 2 [label=a] 3 [label=c] 4 [label=d] 5 [label=lone] {1 2}->3->4 }",
    ],
)
def test_as_an_argument_and_in_a_file(tmp_path, text):
    assert Network(text) == load_text(tmp_path, "x.txt", text) == COLLIDER


def test_arrow_text_is_still_arrow_text():
    assert Network("graph -> {dag, b}").edges == (("graph", "dag"), ("graph", "b"))


def test_marks_positions_and_titles_are_kept():
    network = Network('dag { u [latent,pos="1,2"] x [exposure] u -> x -> y  y <-> x }')
    assert network.latent == ("u", "hidden_x_y")
    assert network.parents("y") == ("x", "hidden_x_y")
    assert (network.notes["u"].position, network.notes["x"].marks) == ((1, 2), ("exposure",))
    note = Network('digraph { a [label="Age", pos="1,2!"] }').notes["a"]
    assert (note.title, note.position) == ("Age", (1, -2))


def test_lone_nodes_and_quoted_names():
    assert Network("a; b") == Network("{a, b}") == Network([], ["a", "b"])
    assert Network('dag { "X-1" -> "dose:age" }').edges == (("X-1", "dose:age"),)


@pytest.mark.parametrize("marks", ["l e o a s", "u source target a s"])
def test_dagittys_other_spellings_of_its_marks(marks):
    text = "dag {{ U [{}] X [{}] Y [{}] Z [{}] S [{}] U -> X }}"
    short = Network(text.format(*marks.split()))
    full = Network(text.format("latent", "exposure", "outcome", "adjusted", "selected"))
    assert (short.latent, short.notes) == (("U",), full.notes)
    assert not Network('digraph { a [target="_top"] }').notes


def test_marks_are_kept_in_a_toml_file(tmp_path):
    text = 'edges = "dag { u [latent] x [exposure] u -> x }"\nnodes.u = ["lo", "hi"]'
    network = load_text(tmp_path, "x.toml", text)
    assert (network.latent, network.states("u")) == (("u",), ("lo", "hi"))
    assert network.notes["x"].marks == ("exposure",)


def test_a_latent_mark_needs_its_number_of_classes():
    text, records = "dag { u [latent] u -> x }", {"x": ["n", "y"], "u": ["ignored", "too"]}
    with pytest.raises(BnfitError, match=r"'u' needs states.*Latent\(k\)"):
        bnfit.fit(text, records)
    model = bnfit.fit(Network(text, {"u": ["lo", "hi"]}), records, restarts=1)
    assert (model.latent, model["u"].states) == (("u",), ("lo", "hi"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pdag { a -- b }", "between 'a' and 'b' has no single direction"),
        ("digraph { a -> b [dir=both] }", "dir=both"),
        ("digraph { edge [dir=none]; a -> b }", "dir=none"),
        ("digraph { a -> b [style=invis] }", "invisible"),
        ("pag { a @-> b }", "stands for many networks"),
        ("dag { a -> b -> a }", "cycle"),
        ("dag { a ->\n-> b }", "Line 2"),
        ("dag { a -> b", "ends early"),
        ("[a][b|a:c]", "'c', a parent of 'b'"),
        ("[a][a]", "no other bracket"),
        ("dag { X-1 -> Y }", "Line 1 is not DAGitty or DOT, at '-1 -> Y"),
        ("digraph { age-group -> Y }", "at '-group"),
        ("dag { dose:age -> Y }", "'dose:age' as a name"),
        ("dag { a <= b -> c }", "as a name"),
        ("rain,wet\n", "'rain,wet' has no arrow"),
        ("from,to\nrain,wet\nwet,slip\n", "'from,to' has no arrow"),
        ('"rain","wet"\r\n', "has no arrow"),
        ("rain -> wet\nwet,slip", "'wet,slip' has no arrow"),
        ("rain\twet\n", "has no arrow"),
        ("rain;wet\nwet;slip\n", "names 'wet' twice"),
    ],
)
def test_what_is_no_directed_acyclic_graph(text, message):
    with pytest.raises(BnfitError, match=message):
        Network(text)


def test_public_graphs(data):
    """Each of these files has one edge a line."""
    paths = list((data / "formats/dag").iterdir())
    assert len(paths) == 7
    for path in paths:
        text = path.read_text()
        assert len(bnfit.load(path).edges) == text.count("->") + text.count("<->")
    assert bnfit.load(data / "formats/dag/bnt_labels.dot").parents("U(S1)") == ("U(V1)", "U(V2)")
    assert bnfit.load(data / "formats/dag/dagitty_Thoemmes_2013.txt").latent == (
        "e0",
        "e1",
        "e3",
        "e4",
    )


def test_networkx_graphs():
    graph = nx.DiGraph([("c", "d"), ("b", "c"), ("a", "c")])
    graph.add_node("lone")
    assert bnfit.from_networkx(graph) == Network(graph) == COLLIDER
    for bad, message in (nx.Graph(graph), "no direction"), (nx.DiGraph([(1, "1")]), "same name"):
        with pytest.raises(BnfitError, match=message):
            bnfit.from_networkx(bad)
