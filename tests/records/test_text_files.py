"""CSV as people save it."""

import gzip

import pytest

import bnfit

CLEAN = "a,b,w\n±,x,1\nnaïve,,2.5\n±,y,4\n"


@pytest.fixture
def fit(tmp_path):
    def run(content, name="records.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bnfit.fit("a -> b", bnfit.read(path, **options), weights="w")

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("a,b,w", "A, B ,W"),
        CLEAN.replace(",x,", ', "x",'),
        CLEAN.strip(),
        CLEAN + "\n\n",
        CLEAN + ",,\n,,\n",
        'Survey of "a, b\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        'a,b,w,note\n±,x,1,"two\nlines, one cell"\nnaïve,,2.5,5" nail\n±,y,4,\n',
    ],
)
def test_ways_of_saving(fit, content):
    model = fit(content)
    assert model["a"].states == ("naïve", "±")
    assert model["a"].counts.tolist() == [2.5, 5]
    assert model["b"].counts.tolist() == [[0, 0], [1, 4]]
    assert model.trace.records == 7.5


def test_options_and_gzip(fit):
    assert fit(gzip.compress(CLEAN.encode()), "x.csv.gz").trace.records == 7.5
    model = fit("a:b:w\nда:x:1\n".encode("cp1251"), encoding="cp1251", separator=":")
    assert model["a"].states == ("да",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,w\nx,y,1\n\nx,1\n", "Line 4 .* has 2 cells, but the header has 3"),
        ("a,b,w\nx,y,1\nx,y,z,1\n", "Line 3 .* has 4 cells"),
        ('a,b,w\n"x,1",y,1\nx,1\n', "Line 3 .* has 2 cells"),
        ('a,b,w\nx,y,1\n"x,y,1\nx,y,1\n', "Line 3 .* quote"),
        ("a,b,w\nx,y,1\n\nx,y,-1\n", "line 4"),
        ("a,b,a,w\nx,y,z,1\n", "both named 'a'"),
        ("a;b;w\nx;y;1,250\n", "'1,250'.*ambiguous"),
        ("a;b;w\nx;y;1.250\n", "'1.250'.*ambiguous"),
        ("x,y,1\nx,y,1\n", "no column for the node 'a'"),
        ("one,two,n\na,a,1\na,b,w\nb,b,1\n", "no column for the node 'a'"),
        ("a,b,w\ncafé,y,1\n".encode() + b"th\xe9,y,1\n", "mixes UTF-8"),
        ("a,b,w\nx,y,1\nz,y,2\nTotal,,3\n", "'Total', in line 4.*sums"),
        ("", "is empty"),
        (b"\x00\x01\x02", "not plain text"),
    ],
)
def test_bad_files_name_the_cause(fit, content, message):
    with pytest.raises(bnfit.BnfitError, match=message):
        fit(content)


@pytest.mark.parametrize(
    "cells",
    [
        "1500.5|2000|-0.5",
        " 1500.5 |2e3|−0.5",
        "1500,5|2000|-0,5",
        "1,500.5|2,000|-0.5",
        "1.500,5|2.000|-0,5",
        "1\xa0500,5|2 000|-0,5",
    ],
)
def test_spellings_of_measurements(tmp_path, cells):
    rows = "".join(f"a\t{cell}\n" for cell in [*cells.split("|"), "NA"])
    (tmp_path / "x.tsv").write_text("g\tx\n" + rows, encoding="utf-8")
    assert bnfit.fit("x", tmp_path / "x.tsv", prior=None)["x"].intercept == pytest.approx(3500 / 3)


def test_a_zero_may_have_a_sign_but_no_second_spelling(tmp_path):
    (path := tmp_path / "x.csv").write_text("x\n0.0\n-0.0\n1.5\n")
    assert bnfit.fit("x", path, prior=None)["x"].intercept == 0.5
    path.write_text("x\n0.0\n1.50\n1.5\n")
    with pytest.raises(bnfit.BnfitError, match="both '1.5', '1.50'"):
        bnfit.fit("x", path)


def test_a_repeated_header_is_no_record(tmp_path):
    (tmp_path / "x.csv").write_text("rain,jam\nrain,jam\nrain,clear\ndry,clear\n")
    assert bnfit.fit("rain -> jam", tmp_path / "x.csv").trace.records == 3
    (tmp_path / "x.csv").write_text("rain,jam\nyes,no\nrain,jam\nno,no\n")
    with pytest.raises(bnfit.BnfitError, match="header is repeated in line 3"):
        bnfit.fit("rain -> jam", tmp_path / "x.csv")


def test_codes_keep_their_spelling(tmp_path):
    path = tmp_path / "codes.csv"
    path.write_text("a,b,id\n007,1.0,01\n120,,02\n999,2.0,03\n007,1.0,04\n")
    model = bnfit.fit("a; b", path)
    assert (model["a"].states, model["b"].states) == (("007", "120", "999"), ("1", "2"))
    assert model.impute(path).write_csv() == path.read_text().replace(",,", ",1.0,")


def test_a_blank_line_of_a_single_column_is_a_gap(tmp_path):
    (tmp_path / "x.csv").write_text("x\na\n\nb\n")
    assert bnfit.fit("x", tmp_path / "x.csv").history.census.gaps == {"empty": 1}


def test_files_that_cannot_be_read(tmp_path):
    for name in "mornings.csv.gz", "mornings.parquet", "mornings.xlsx":
        (tmp_path / name).write_text("x\na\n")
        with pytest.raises(bnfit.BnfitError, match=name):
            bnfit.fit("x", tmp_path / name)
    with pytest.raises(bnfit.BnfitError, match=r"no file.*mean 'mornings\.parquet'"):
        bnfit.fit("x", tmp_path / "morning.parquet")
