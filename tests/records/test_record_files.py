"""The example records saved in every ordinary way, and records written back."""

import datetime
import gzip
import io
import json
import random
import sys
import zipfile

import polars as pl
import pytest
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

import bnfit
from bnfit.records.sources import files
from bnfit.records.sources.csv import chunks, reader
from bnfit.records.writing import write_records
from tests.conftest import ROOT
from tests.helpers import assert_same_tables

NETWORK = bnfit.load(ROOT / "examples" / "commute.toml")
MORNINGS = pl.read_csv(ROOT / "examples" / "mornings.csv")


def workbook(sheets, top=0, left=0):
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime.datetime(2020, 1, 1)})
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(top + number, left, row)
    return content.getvalue()


def written(frame, method, **options):
    getattr(frame, method)(content := io.BytesIO(), **options)
    return content.getvalue()


def ways_of_saving(frame):
    """By file name: the content, and the options that it needs."""
    text, names = frame.write_csv(), frame.columns
    table = [names, *frame.rows()]
    counted = frame.group_by(names, maintain_order=True).len("NumCases").select("NumCases", *names)
    cases = counted.with_row_index("IDnum").write_csv(separator="\t", null_value="*")
    counts = counted.write_csv(null_value="N/A")
    sparse = ({key: cell for key, cell in row.items() if cell} for row in frame.to_dicts())
    plain = {
        "semicolons.csv": text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        "unicode.txt": text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "titled.csv": f"Café commutes,,,,\n\n{text}\n\n".encode("cp1252"),
        "loud.csv": text.upper().replace(",", " , "),
        "r.csv": frame.with_row_index("").write_csv(quote_style="non_numeric", null_value="NA"),
        "blanks.txt": frame.write_csv(null_value="NA").replace(",", "   "),
        "doubled.csv": text.replace("\n", "\r\r\n"),
        "zipped.tsv.gz": gzip.compress(text.replace(",", "\t").encode(), mtime=0),
        "x.parquet": written(frame, "write_parquet"),
        "x.feather": written(frame, "write_ipc", compression="lz4"),
        "x.arrow": written(frame.cast(pl.Enum(["no", "yes"])), "write_ipc"),
        "x.arrows": written(frame, "write_ipc_stream"),
        "x.jsonl": frame.write_ndjson(),
        "sparse.ndjson": "\r\n".join(map(json.dumps, sparse)).encode("utf-8-sig"),
        "x.xlsx": workbook({"data": table}),
        "titled.xlsx": workbook({"notes": [["storm"]], "data": [["Mornings"], [], *table]}, 2, 1),
        "netica.cas": f"// By hand, mostly\n\n{cases}// the end\n",
        "netica.txt": "// ~->[CASE-1]->~\n" + cases.replace("\t", " \t").replace("yes", "#1"),
        "commas.cas": counts.replace("N/A", " "),
        "hugin.dat": counts.replace("NumCases,", "# "),
        "spaces.dat": counts.replace("NumCases", "#").replace(",", " ").replace("no", "#0"),
    }
    optioned = {
        "bare.data": (frame.write_csv(include_header=False, separator=";"), {"names": names}),
        "named twice.csv": (text, {"names": names}),
        "bare.xlsx": (workbook({"data": table[1:]}, 1, 1), {"names": names}),
        "two.xlsx": (workbook({"old": table[:9], "New": table}), {"sheet": "new"}),
        "lines.json": (frame.write_ndjson(), {"format": "jsonl"}),
    }
    return {
        name: (content.encode() if isinstance(content, str) else content, options)
        for name, (content, options) in ({at: (plain[at], {}) for at in plain} | optioned).items()
    }


WAYS, SHORT = ways_of_saving(MORNINGS), ways_of_saving(MORNINGS.head(12))


@pytest.fixture
def saved(tmp_path):
    def save(name, content, options=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bnfit.read(tmp_path / name, **options or {})

    return save


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))


@pytest.mark.parametrize("name", WAYS)
def test_every_way_of_saving_gives_the_clean_model(saved, monkeypatch, name):
    clean = bnfit.fit(NETWORK, MORNINGS, prior="laplace")
    file = saved(name, *WAYS[name])
    pipe(monkeypatch, WAYS[name][0])
    ending = name.removesuffix(".gz").rpartition(".")[2].replace("data", "csv")
    for data in file, bnfit.read("-", **{"format": ending} | WAYS[name][1]):
        model = bnfit.fit(NETWORK, data, prior="laplace")
        assert model.trace.records == 1_000
        assert_same_tables(model, clean)
    filled = clean.impute(file)
    assert clean.log_likelihood(file).shape == (filled.height,)
    (jam,) = (each for each in filled if each.name.strip().lower() == "jam")
    assert set(jam.cast(pl.String).str.strip_chars().str.to_lowercase()) <= {
        "no",
        "yes",
        "#0",
        "#1",
    }


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        first = rng.randrange(len(content) + 1)
        other = rng.randrange(len(content) + 1)
        stray = rng.choice([rng.randbytes(1), *(bytes([byte]) for byte in b'",;\n\r\0 #[9')])
        new = rng.choice([b"", stray, stray, stray, content[other : other + 20]])
        content[first : first + rng.choice([0, len(new), len(new), 10, 10**6])] = new
    return bytes(content)


def mutated_inside(content, rng):
    """A damaged archive fails its checksum before the parser sees any of it."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(new := io.BytesIO(), "w") as to,
    ):
        chosen = rng.choice([name for name in old.namelist() if "sheet" in name or "Str" in name])
        for name in old.namelist():
            to.writestr(name, mutated(old.read(name), rng) if name == chosen else old.read(name))
    return new.getvalue()


@pytest.mark.parametrize("name", SHORT)
def test_damaged_files_give_records_or_an_error(saved, commute, monkeypatch, name):
    (content, options), rng, refused = SHORT[name], random.Random(name), 0
    for trial in range(30):
        monkeypatch.setattr(reader, "_SMALL_BYTES", trial % 2 * 10**6)
        mutate = mutated_inside if name.endswith(".xlsx") and trial % 2 else mutated
        file = saved(name, mutate(content, rng), options)
        try:
            commute.impute(file) if trial % 3 else bnfit.fit(NETWORK, file, prior="laplace")
        except bnfit.BnfitError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("x.csv", "Title\na,b,A ,a\nx,y,z,w\n", {}, "1 and 4 are both named 'a' in line 2"),
        ("x.csv", "x,y,z\n", {"names": ["a", "b"]}, "has 3 cells, but 2 names"),
        ("x.csv", "x,y\n\nx\n", {"names": ["a", "b"]}, "Line 3 .* has 1 cell"),
        ("x.csv", "a,b\n", {"sheet": "one"}, "takes no sheet option"),
        ("x.csv", "a,b\n", {"encoding": "zip"}, "Cannot read .* as zip"),
        ("x.cas", "a b\n#0 y\n", {}, "'#0', which names a state by its position"),
        ("x.cas", "NumCases a b\n// note\n-1 x y\n", {}, "'NumCases', line 3"),
        ("x.jsonl", '{"a": 1, "b": 1}\n\n{"a": 1,\n', {}, "Line 3 .* not a JSON record"),
        ("x.jsonl", '{"a": 1, "b": 1, "a": 2}\n', {}, "Line 1 .* 'a' is repeated"),
        ("x.jsonl", '[{"a": 1, "b": 1}]\n', {}, "Line 1 .* not one record"),
        ("x.xlsx", workbook({"1": ["ab"], "2": ["ab"]}), {}, "'1', '2' .* sheet='1'"),
        ("x.xlsx", workbook({"data": ["ab"]}), {"sheet": "date"}, "Did you mean 'data'"),
        ("x.xlsx", workbook({"s": ["aba"]}, 2), {}, "both named 'a' in row 3 of sheet 's'"),
        ("x.xlsx", workbook({"s": []}), {}, "is empty"),
    ],
    ids=lambda each: "" if isinstance(each, bytes) else None,
)
def test_faults_are_named(saved, name, content, options, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit("a -> b", saved(name, content, options))


def far_corner():
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", "b")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("x.csv", lambda: "a,b" + ",c" * 100_000, "over 100,000 columns"),
        ("x.csv", lambda: "a,b\nx," + "y" * 200_000, "131,072 characters"),
        ("x.csv", lambda: "a" * 2**26, "Line 1 .* over 33,554,432 bytes"),
        ("x.csv", lambda: "a,b\n" + "x,y\n" * 99 + '"' + "x,y\n" * 2**24, "Line 101 .* limit"),
        ("x.jsonl", lambda: '{"a": ' + "[" * 10**5, "Line 1 .* not a JSON record"),
        ("x.jsonl", lambda: "".join(f'{{"{at}": 1}}\n' for at in range(50_000)), "too few keys"),
        ("x.xlsx", far_corner, "XFD1048576, over the limit"),
    ],
)
def test_limits(saved, name, make, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit("a -> b", saved(name, make()))


def test_only_whole_reads_have_a_limit_on_size(saved, commute, monkeypatch):
    monkeypatch.setattr(files, "MOST_WHOLE_BYTES", 5_000)
    file = saved("zipped.tsv.gz", *WAYS["zipped.tsv.gz"])
    assert bnfit.fit(NETWORK, file).trace.records == 1_000
    pipe(monkeypatch, WAYS["zipped.tsv.gz"][0])
    for data in file, "-":
        with pytest.raises(bnfit.BnfitError, match="more than 5,000 bytes"):
            commute.impute(data)


def test_public_case_files(data):
    cases = data / "formats" / "cases"
    netica = bnfit.fit("A; B; C", cases / "netica_abc.cas")
    assert (netica["A"].counts.tolist(), netica["C"].counts.tolist()) == ([1, 2, 1], [1, 2])
    assert bnfit.fit("A", cases / "netica_abc.cas", weights="IDnum").trace.records == 3_006
    assert bnfit.fit("Weather -> MTI", cases / "netica_vehicles.cas").trace.records == 100
    hugin = cases / "hugin_synthetic.dat"
    assert bnfit.fit("Class -> F1", hugin)["Class"].counts[1] == hugin.read_text().count("Yes")
    names = ["party", *(f"vote {number}" for number in range(16))]
    votes = bnfit.read(data / "tables" / "house-votes-84.data", names=names)
    assert bnfit.fit("party", votes)["party"].counts.tolist() == [267, 168]


@pytest.mark.parametrize("name", ["x.xlsx", "x.jsonl"])
def test_cells_of_mixed_types(saved, name):
    rows = [
        [1, 0.5, True, "007"],
        ["2", "NA", False, "010"],
        [1.0, 2, None, "007"],
        [2, 3.5, True, None],
    ]
    lines = "\n".join(json.dumps(dict(zip("nxfc", row, strict=True))) for row in rows)
    file = saved(name, workbook({"s": ["nxfc", *rows]}) if name == "x.xlsx" else lines)
    model = bnfit.fit("n; x; f; c", file, prior=None)
    assert [model[at].states for at in "nfc"] == [("1", "2"), ("False", "True"), ("007", "010")]
    assert model["x"].intercept == pytest.approx(2)
    with pytest.raises(bnfit.BnfitError, match=r"'010' in (row 3 of sheet 's'|line 2) of"):
        bnfit.fit(bnfit.Network("c", nodes={"c": ["007", "8"]}), file)


def test_merged_cells_and_errors_are_no_gaps(saved):
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["a", "b"])
        sheet.merge_range("A2:A4", "x", None)
        for row, value in enumerate(["#N/A", "#DIV/0!", 1], start=1):
            sheet.write_formula(row, 1, "=C1", None, value)
    model = bnfit.fit("a; b", saved("x.xlsx", content.getvalue()))
    assert (model["a"].counts.tolist(), model["b"].states) == ([3], ("1", "#DIV/0!"))
    assert model.history.census.gaps == {"#N/A": 1}


def test_text_written_to_a_spreadsheet_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "@SUM(A1)", "007", "1e3", "http://a.example", "<r>x</r>", "_x0041_"]
    numbers, day = [0.1 + 0.2, *range(len(texts) - 1)], datetime.date(2020, 2, 29)
    frame = pl.DataFrame({"=name": texts, "n": numbers, "id": 2**60 + 1, "day": day})
    write_records(frame, tmp_path / "x.xlsx")
    rows = (
        CalamineWorkbook.from_path(tmp_path / "x.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert rows == [frame.columns, *map(list, frame.cast({"id": pl.String}).rows())]
    with pytest.warns(bnfit.ConversionWarning, match="'=1.1' for a formula.*xlsx"):
        write_records(pl.DataFrame({"a": texts}), tmp_path / "x.csv")
    assert (tmp_path / "x.csv").read_text().splitlines() == ["a", *texts]
    for too_large in {"a": ["x" * 2**15]}, {"a": range(2**20)}:
        with pytest.raises(bnfit.BnfitError, match="Use .csv"):
            write_records(pl.DataFrame(too_large), tmp_path / "x.xlsx")


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "xlsx", "parquet", "arrow", "jsonl"])
def test_impute_changes_no_observed_cell(run, saved, ending):
    given = MORNINGS.head(50).with_columns(
        pl.col("jam").str.to_uppercase() + " ", id=pl.lit(" 01.0")
    )
    saved("given.csv", given.write_csv())
    run(f"impute model.json given.csv -o filled.{ending}")
    filled = bnfit.read(f"filled.{ending}").open(given.columns).replaced({})
    assert sum(filled.null_count().row(0)) == 0
    for name in given.columns:
        assert (filled[name] == given[name]).all()


@pytest.mark.parametrize(
    "line",
    [
        "fit commute.toml {}",
        "update model.json {} -o more.json",
        "show model.json jam --draws 50 --data {}",
        "query model.json jam --draws 50 --data {}",
        "check model.json {}",
        "compare commute.toml {} --folds 2",
        "impute model.json {} --draws 2",
        "score model.json {}",
        "predict model.json {} jam",
        "impute model.json {}",
    ],
)
def test_every_command_takes_the_reading_options(run, monkeypatch, line):
    pipe(monkeypatch, MORNINGS.write_csv(include_header=False, separator=":").encode("utf-16-le"))
    options = f"- --separator : --encoding utf-16-le --names '{', '.join(MORNINGS.columns)}'"
    printed = run(line.format(options)).replace("Encoding  utf-16-le\n", "")
    assert printed == run(line.format("mornings.csv"))


def test_scores_of_case_files_and_sequences(run, saved):
    saved("x.cas", *WAYS["netica.cas"])
    assert run("score model.json x.cas") == run("score model.json mornings.csv")
    days = MORNINGS.with_columns(who=pl.format("p{}", pl.row_index() // 250), day=pl.row_index())
    days.write_csv("days.csv")
    run("fit 'storm[t-1] -> storm -> alert' days.csv --sequence who --time day -o d.json")
    model = bnfit.load("d.json")
    printed = dict(at.rsplit(None, 1) for at in run("score d.json days.csv -o s.csv").splitlines())
    assert (printed["Sequences"], printed["Records"]) == ("4", "1,000")
    assert printed["Per record"] == f"{model.trace.log_likelihood / model.trace.records:.6f}"
    assert pl.read_csv("s.csv").to_dict(as_series=False) == {
        "who": ["p0", "p1", "p2", "p3"],
        "log_likelihood": model.log_likelihood(days).tolist(),
    }


def test_json_answers_say_how_to_get_intervals(run, capsys):
    from bnfit.cli.commands import app

    for more, has_intervals in ([], False), (["--data", "mornings.csv", "--draws", "50"], True):
        app(["query", "model.json", "jam", "--json", *more], standalone_mode=False)
        printed = capsys.readouterr()
        assert ("low" in json.loads(printed.out)[0]) == has_intervals
        assert ("add --data FILE" in printed.err) != has_intervals


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\n1,x,1.5\n2,x,2.5\n3,y,2\nTotal,,6\n", "line 5 .* sums of those above"),
        ("a,b\n0,x\n1,x\n.,y\n", "'.' among numbers"),
        ("a,b\n" + "".join(f"{at}.5%,x\n" for at in range(30)), "is text, yet holds numbers"),
        ("a,b\n1,100\n50,200\n99,300\n", "'a' holds 3 whole.*same goes for 'b'"),
    ],
)
def test_what_is_no_record_or_no_category_is_named(text, message, tmp_path):
    (path := tmp_path / "records.csv").write_text(text)
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit("a -> b", path)


def test_records_that_spell_a_key_in_two_ways_are_refused(tmp_path):
    (path := tmp_path / "records.jsonl").write_text('{"a": "x"}\n{"A": "y"}\n')
    for data in path, [{"a": "x"}, {"A": "y"}]:
        with pytest.raises(bnfit.BnfitError, match="key 'a', and others 'A'"):
            bnfit.fit("a", data)


@pytest.mark.parametrize(
    ("odd", "cells"),
    [
        ("1.5", [1.0, 1.5]),
        ("true", ["1", "True"]),
        ('"2"', ["1", "2"]),
        ("[1]", ["1", "[1]"]),
        (str(2**53 + 1), [1, 2**53 + 1]),
        (str(2**70), ["1", str(2**70)]),
        ("null", [1, None]),
    ],
)
def test_a_late_json_value_of_another_type_is_kept(saved, odd, cells):
    source = saved("x.jsonl", '{"x": 1}\n' * 300 + f'{{"x": {odd}}}').open(["x"])
    assert source.read([], [0])[2][0].tail(2).to_list() == cells


def as_sheet(saved, ending, rows):
    rows = [["id", "kind", "size"], *([at, "ab"[at % 2], at + 0.5] for at in range(1, 7)), *rows]
    if ending == "xlsx":
        return saved("x.xlsx", workbook({"s": rows}))
    lines = (",".join(map(str, [*row, "", "", ""][:3])) for row in rows)
    return saved("x.csv", "\n".join(lines) + "\n")


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "foot", [[["Source: the clinic"]], [[], ["Exported by the front desk"], ["* an estimate only"]]]
)
def test_notes_under_the_records_are_skipped(saved, ending, foot):
    model = bnfit.fit("kind -> size", as_sheet(saved, ending, foot))
    assert (model.trace.records, model["kind"].counts.tolist()) == (6, [3, 3])


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "foot", [[[], ["Mary Ann Smith"], ["Bob"]], [["Jo", "a", 1], ["average", "b"]]]
)
def test_records_at_the_foot_stay_records(saved, ending, foot):
    sheet = as_sheet(saved, ending, foot)
    assert bnfit.fit("kind -> size", sheet).impute(sheet)["id"][-1] == foot[-1][0]


def test_what_may_be_a_note_or_a_state_is_never_dropped(saved):
    text = "edu,y\nprimary,a\ncollege,b\n,\n{},\nphd,\n"
    model = bnfit.fit("edu -> y", saved("x.csv", text.format("some high school")))
    assert len(model["edu"].states) == 4
    with pytest.raises(bnfit.BnfitError, match="line 5.*looks like a note"):
        bnfit.fit("edu -> y", saved("x.csv", text.format("prefer not to say")))
    model = bnfit.fit("x", saved("x.csv", "x\nmin\nmax\nmean\nmin\nmax\nmin\n"))
    assert model.trace.records == 6


@pytest.mark.parametrize("rows", range(20, 36))
def test_notes_are_found_wherever_a_block_ends(saved, monkeypatch, rows):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 64)
    text = "a,b\n" + "x,y\n" * (40 + rows) + "\nSource: survey\nSource: survey 2\n"
    assert bnfit.fit("a -> b", saved("x.csv", text)).trace.records == 40 + rows


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "foot",
    [
        [["Total", "", 24], [], ["Source: the clinic"]],
        [["Meanwhile", "a", 4], ["Mean", "", 4]],
        [[], ["Mean", "", 4], ["SD", "", 1.87]],
        [["", "Total", 24], ["", "n", 6]],
        [["", "", 24], []],
    ],
)
def test_sums_under_the_records_are_refused(saved, ending, foot):
    with pytest.raises(bnfit.BnfitError, match="sums"):
        bnfit.fit("kind -> size", as_sheet(saved, ending, foot))
