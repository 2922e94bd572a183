import gzip
import sys
from pathlib import Path

import polars as pl
import pytest

import bnfit


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refuse(run):
    def refuse(line):
        before = contents()
        error = run(line, 2)
        assert contents() == before
        assert "Name another file to write" in error
        return error

    return refuse


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("predict model.json mornings.csv storm -o {}", "mornings.csv"),
        ("score model.json mornings.csv -o {}", "mornings.csv"),
        ("impute model.json mornings.csv --draws 2 -o {}", "mornings.csv"),
        ("impute model.json mornings.csv --unknown missing -o {}", "mornings.csv"),
        ("fit commute.toml lines.json --format jsonl -o {}", "lines.json"),
        ("update model.json lines.json --format jsonl -o {}", "lines.json"),
        ("fit model.json mornings.csv -o {}", "model.json"),
        ("fit commute.toml mornings.csv --expert model.json --strength 5 -o {}", "model.json"),
        ("fit commute.toml mornings.csv --start model.json -o {}", "model.json"),
        ("fit advised.toml mornings.csv -o {}", "model.json"),
        ("merge model.json -o {}", "model.json"),
        ("convert model.json {}", "model.json"),
    ],
)
def test_no_command_writes_over_its_input(refuse, line, name, link):
    pl.read_csv("mornings.csv").write_ndjson("lines.json")
    expert = '\n[prior]\nlate = { expert = "model.json", strength = 7 }'
    Path("advised.toml").write_text(Path("commute.toml").read_text() + expert)
    if link:
        link(Path(f"link-{name}"), name)
    refuse(line.format(f"link-{name}" if link else f"./{name}"))


@pytest.mark.parametrize("line", ["sample model.json 3 -o link.csv", "report model.json"])
def test_nor_through_a_link_with_another_ending(refuse, line):
    for name in "link.csv", "model.html":
        Path(name).symlink_to("model.json")
    refuse(line)


def test_nor_over_standard_input(refuse, monkeypatch):
    with Path("mornings.csv").open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        refuse("predict model.json - storm -o mornings.csv")


@pytest.mark.parametrize("data", ["days", "'days/*/*.csv'", "'days/**'", "'**/june/*.csv'"])
def test_nor_among_the_records_of_a_folder_or_a_glob(run, refuse, data):
    Path("days/june").mkdir(parents=True)
    Path("days/june/1.csv").symlink_to("../../mornings.csv")
    Path("door").symlink_to("days/june")
    for output in "days/june/1.csv", "mornings.csv", "days/june/new.csv", "door/new.csv":
        refuse(f"score model.json {data} -o {output}")
    run(f"score model.json {data} -o beside.csv")
    run("score model.json 'days/june/*.csv' -o days/june/other.parquet")


def test_nor_does_a_report(run):
    Path("page.html").symlink_to("mornings.csv")
    before = contents()
    with pytest.raises(bnfit.BnfitError, match="read as input"):
        bnfit.report(bnfit.load("model.json"), "page.html", ["mornings.csv"])
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.csv", b'\xef\xbb\xbf"","jam","why"\r\n007,NA,"a, b"\r\n\r\n008,yes,NA\r\n'),
        ("d.tsv", b"id\tjam\twhy\n007\t\ta, b\n  \n008\tyes\t\n"),
        ("d.csv.gz", gzip.compress(b"id,jam,why\n007,,a\n008,yes,b\n", mtime=0)),
        ("d.jsonl", b'{"id": "007", "why": 1.5}\n{"id": "008", "jam": "yes", "why": 2}\n'),
    ],
)
def test_gaps_are_filled_in_place(run, name, content):
    run("fit jam mornings.csv -o m.json")
    Path(name).write_bytes(content)
    expected = run(f"impute m.json {name}")
    assert "007" in expected
    run(f"impute m.json {name} -o {name}")
    assert run(f"impute m.json {name}") == expected
    assert bnfit.fit("jam", name)["jam"].counts.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("d.csv", b"Traffic in June\n\nid,jam\n1,\n2,yes\n", ""),
        ("d.csv", b"id,jam\n1,\n2,yes\n\nSource: the police\n", ""),
        ("d.csv", b"id;jam\n1,5;\n2;yes\n", ""),
        ("d.csv", "id,jam\ncafé,\n2,yes\n".encode("cp1252"), ""),
        ("d.csv", b"1,\n2,yes\n", "--names id,jam"),
        ("d.txt", b"// ~->[CASE-1]->~\nIDnum jam\n1 * // unsure\n2 yes\n", ""),
        ("d.txt", b'{"id": 1}\n{"id": 2, "jam": "yes"}\n', "--format jsonl"),
        ("d.jsonl", b'{"id": [1, 2]}\n{"id": 2, "jam": "yes"}\n', ""),
    ],
)
def test_but_not_where_more_than_the_gaps_would_change(run, refuse, name, content, options):
    run("fit jam mornings.csv -o m.json")
    Path(name).write_bytes(content)
    assert "would lose" in refuse(f"impute m.json {name} {options} -o {name}")
    run(f"impute m.json {name} {options} -o new.csv")
    assert bnfit.fit("jam", "new.csv")["jam"].counts.tolist() == [1, 1]
