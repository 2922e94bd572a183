"""Each line of a file is a record, or is skipped and counted, or is refused by its number."""

import polars as pl
import pytest

import bnfit
from bnfit import BnfitError, Gaussian, Network
from tests.routes import in_small_batches, workbook


@pytest.fixture(params=["csv", "batches", "xlsx"])
def saved(request, tmp_path, monkeypatch):
    """It takes text with commas, and numbers a workbook's rows as the text's lines."""

    def save(text):
        if request.param != "xlsx":
            (path := tmp_path / "x.csv").write_text(text)
            return path
        rows = [line.split(",") for line in text.splitlines()]
        cells = [[int(cell) if cell.isdigit() else cell for cell in row] for row in rows]
        (path := tmp_path / "x.xlsx").write_bytes(workbook(cells))
        return path

    if request.param == "batches":
        in_small_batches(monkeypatch)
    return save


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize("label", ["All", "Summe", "TOTAL (n=3)", ""])
def test_a_row_of_sums_is_refused_whatever_its_label(saved, label, copies):
    path = saved("a,n\n" + "x,3\ny,4\nz,5\n" * copies + f"{label},{12 * copies}\n")
    for online in False, True:
        with pytest.raises(BnfitError, match=rf"(line|row) {3 * copies + 2} of .*sums of those"):
            bnfit.fit("a", path, weights="n", online=online)


def test_sums_of_measurements_are_refused_in_a_long_file(saved):
    path = saved("a,x\n" + "u,1.5\nv,2.5\n" * 200 + ",800\n")
    with pytest.raises(BnfitError, match="(line|row) 402 of .*sums of those"):
        bnfit.fit("a -> x", path)


def test_a_last_record_may_equal_the_sum_if_its_state_is_known(saved):
    path = saved("a,n\nx,1\ny,2\nz,3\n")
    with pytest.raises(BnfitError, match=r"declare the states with nodes=\{'a'"):
        bnfit.fit("a", path, weights="n")
    declared = Network("a", {"a": [*"xyz"]})
    assert bnfit.fit(declared, path, weights="n")["a"].counts.tolist() == [1, 2, 3]
    path = saved("a,n\nz,1\n" + "y,1\n" * 400 + "z,401\n")
    assert bnfit.fit("a", path, weights="n")["a"].counts.tolist() == [400, 402]


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize(("network", "header", "rest"), [("a; b", "a,b", ",u"), ("a", "a", "")])
def test_a_closing_sentence_is_no_state(saved, network, header, rest, copies):
    body = "".join(f"{state}{rest}\n" for state in "xyz") * copies
    path = saved(f"{header}\n{body}Exported 2024-01-02{rest[:1]}\n")
    with pytest.raises(BnfitError, match=rf"(line|row) {3 * copies + 2} of .*a note"):
        bnfit.fit(network, path)


def test_a_note_under_one_column_is_skipped(saved):
    model = bnfit.fit("a", saved("a\nx\ny\nx\n\nSource: the clinic\n"))
    assert (model["a"].states, model.trace.records) == (("x", "y"), 3)


def test_a_declared_state_is_never_a_note(saved):
    network = Network("a -> b", {"a": ["phone", "Source: web"]})
    model = bnfit.fit(network, saved("a,b\nphone,u\nphone,v\nSource: web,\n"))
    assert model["a"].counts.tolist() == [2, 1]
    assert "Skipped" not in model.summary()


def test_a_note_that_far_records_show_as_a_state_is_refused(saved):
    path = saved("a,b\nSource: web,u\n" + "phone,v\n" * 300 + "Source: web,\n")
    with pytest.raises(BnfitError, match="(line|row) 303 of .*other records hold it"):
        bnfit.fit("a -> b", path)


def test_the_summary_counts_skipped_lines(saved, tmp_path):
    path = saved("Survey,\n\na,b\n" + "x,u\ny,v\n" * 100 + "\nSource: web,\nNote: none,\n")
    bnfit.save(bnfit.fit("a -> b", path), tmp_path / "m.json")
    model = bnfit.load(tmp_path / "m.json")
    assert model.trace.records == 200
    assert "Skipped   5 lines (above the header: 2, blank: 1, notes: 2)" in model.summary()


@pytest.mark.parametrize(
    ("name", "text", "skipped"),
    [
        ("x.csv", "a,b\nx,u\n\ny,v\n\n", {"blank": 2}),
        ("x.cas", "a b\nx u\n// later\n\ny v\n", {"blank": 1, "comments": 1}),
        ("x.jsonl", '{"a": 1, "b": 1}\n\n{"a": 2, "b": 1}\n', {"blank": 1}),
    ],
)
def test_blank_lines_and_comments_are_counted(tmp_path, name, text, skipped):
    (tmp_path / name).write_text(text)
    assert bnfit.fit("a -> b", tmp_path / name).history.census.skipped_lines == skipped


def test_a_row_of_empty_cells_is_a_record_unless_it_needs_a_time(saved):
    model = bnfit.fit("a -> b", path := saved("a,b\nx,u\n,\ny,v\n"))
    assert (model.trace.records, len(model.impute(path))) == (3, 3)
    path = saved("sequence,time,a\np,0,x\np,1,y\n,,\nq,0,y\nq,1,y\n")
    model = bnfit.fit("a[t-1] -> a", path, time="time")
    assert model["a"].counts.tolist() == [[0, 1], [0, 1]]
    assert model.history.census.skipped_lines == {"blank": 1}


@pytest.mark.parametrize(
    ("nodes", "unknown"),
    [({}, "error"), ({"a": ["x", "y"]}, "missing"), ({"b": Gaussian()}, "error")],
)
def test_names_are_refused_for_a_file_with_a_header(saved, nodes, unknown):
    network, body = Network("a -> b", nodes), "x,1\ny,2\nx,2\n" * 100
    with pytest.raises(BnfitError, match="(Line|Row) 1 of .*a header.*rename"):
        bnfit.fit(network, bnfit.read(saved("one,two\n" + body), names=[*"ab"]), unknown=unknown)
    assert bnfit.fit(network, bnfit.read(saved(body), names=[*"ab"])).trace.records == 300


def test_a_first_record_may_show_its_states_again_much_later(saved):
    file = bnfit.read(saved("rare,odd\n" + "x,u\n" * 300 + "rare,u\nx,u\n"), names=[*"ab"])
    assert bnfit.fit("a -> b", file)["a"].counts.tolist() == [2, 301]


def test_only_a_file_is_advised_to_be_given_names():
    with pytest.raises(BnfitError, match=r"rename them\.$"):
        bnfit.fit("a -> b -> c", pl.DataFrame({"x": [1]}))


def test_netica_counts_are_weights_in_any_format(saved, tmp_path):
    text = "IDnum,NumCases,A\n1,90,no\n2,10,yes\n"
    (other := tmp_path / "cases.txt").write_text(text)
    for data in saved(text), other, pl.read_csv(other):
        assert bnfit.fit("A", data)["A"].counts.tolist() == [90, 10]
    assert bnfit.fit("A", other, weights="IDnum")["A"].counts.tolist() == [1, 2]
    assert bnfit.fit("A; NumCases", other)["A"].counts.tolist() == [1, 1]


def test_gaps_are_not_filled_in_place_over_a_note(run, tmp_path):
    text = "id,jam\n1,\n2,yes\nSource: the police,\n"
    (path := tmp_path / "d.csv").write_text(text)
    run("fit jam mornings.csv -o m.json")
    assert "would lose the notes" in run("impute m.json d.csv -o d.csv", 2)
    assert path.read_text() == text
