"""Large files: the kernel against the `csv` module, and batches against the whole."""

import csv
import gzip
import io
import json
import random

import numpy as np
import polars as pl
import pytest

import bnfit
from bnfit.records.sources import parquet
from bnfit.records.sources.csv import chunks, reader
from bnfit.records.sources.csv.tokenizer import code_cells
from bnfit.records.sources.frames import open_batches

PLAIN = ["", "x", " x", "1234567", "12345678", "123456789", "naïve", "a" * 16, "a" * 15 + "b"]
QUOTED = ["5, or more", 'say "no"', '"', "two\nlines", "a;b\r\nc", "\t", "1234567,"]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 256)
    monkeypatch.setattr(reader, "BATCH_CELLS", 200)
    monkeypatch.setattr(reader, "_SMALL_BYTES", 0)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 200)


def cells_of(column):
    return [column.values[code] if code >= 0 else "" for code in column.codes]


def rows_of(sources, width):
    """Each row's cells and place. Read as categories or plain, the cells must be the same."""
    rows, places = [], []
    for source in sources:
        count, coded, plain = source.read(range(width), range(width))
        assert list(map(cells_of, coded)) == [each.fill_null("").to_list() for each in plain]
        rows += map(list, zip(*map(cells_of, coded), strict=True))
        places += map(source.place, range(count))
    return rows, places


def test_long_lines_come_in_larger_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 10_000)
    text = (b"x," * 1_500 + b"\n") * 60
    blocks = (text[at : at + 10_000] for at in range(0, len(text), 10_000))
    found = list(chunks.in_chunks(blocks, "x"))
    assert b"".join(each.text for each in found) == text
    assert all(30_000 - 3_001 < len(each.text) <= 43_001 for each in found[:-1])
    assert [each.first_line for each in found[1:]] == [
        each.first_line + each.lines for each in found[:-1]
    ]


@pytest.mark.parametrize("seed", range(24))
def test_batches_give_every_cell_and_its_line(small_batches, tmp_path, seed):
    rng = random.Random(seed)
    separator, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    values, names = PLAIN + QUOTED * (seed % 2), list("abcd")[: rng.randint(2, 4)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    text.write('A title with one " in it\n')
    writer.writerow(names)
    rows, lines = [], []
    for number in range(300):
        text.write(ending * (rng.random() < 0.02))
        lines.append(text.getvalue().count("\n") + 1)
        if rng.random() < 0.02:
            rows.append(['5" nail'] * len(names))
            text.write(separator.join(rows[-1]) + ending)
        else:  # the encoding shows only late
            rows.append([rng.choice(values if number > 100 else PLAIN[:6]) for _ in names])
            writer.writerow(rows[-1])
    content = text.getvalue().encode(encoding := ["utf-8", "cp1252", "utf-16"][seed % 3])
    path = tmp_path / ("x.csv.gz" if seed % 4 == 0 else "x.csv")
    path.write_bytes(gzip.compress(content) if seed % 4 == 0 else content)
    file = bnfit.read(
        path, encoding=encoding if encoding == "cp1252" else None
    )  # one accent is too few
    wanted = (rows, [f"line {line} of {path}" for line in lines])
    assert len(list(file.batches(names))) > 1
    assert rows_of(file.batches(names), len(names)) == wanted
    assert rows_of([file.open(names)], len(names)) == wanted


def test_the_kernel_agrees_with_the_csv_module_or_declines():
    rng, taken = random.Random(0), 0
    for _ in range(5_000):
        parts = rng.choices(
            ["a", "1234567", ",", '"', "\n", "\r", "\0"], [4, 4, 4, 5, 1, 1, 1], k=6
        )
        text = "".join(parts) + "\n"
        if found := code_cells(text.encode(), text.count("\n"), ",", 2, [0, 1]):
            rows = list(map(list, zip(*map(cells_of, found[1]), strict=True)))
            assert rows == list(csv.reader(io.StringIO(text, newline=""), strict=True))
            taken += 1
    assert taken > 50


def test_more_values_than_the_kernel_holds(tmp_path):
    rows = [[f"id{number}", "xy"[number % 2]] for number in range(40_000)]
    pl.DataFrame(rows, ["a", "b"], orient="row").write_csv(tmp_path / "x.csv")
    _, columns, _ = bnfit.read(tmp_path / "x.csv").open(["a", "b"]).read([1, 0], [])
    assert [[a, b] for b, a in zip(*map(cells_of, columns), strict=True)] == rows


@pytest.mark.parametrize(
    ("name", "write", "place"),
    [
        ("x.parquet", pl.DataFrame.write_parquet, "row 500 of .*x.parquet"),
        ("x.arrow", pl.DataFrame.write_ipc, "row 500 of .*x.arrow"),
        ("x.arrows", pl.DataFrame.write_ipc_stream, "row 500 of .*x.arrows"),
        ("x.jsonl", pl.DataFrame.write_ndjson, "line 500 of .*x.jsonl"),
        ("x.csv", pl.DataFrame.write_csv, "line 501 of .*x.csv"),
        ("lazy", None, "row 500,"),
    ],
)
def test_each_format_in_batches(small_batches, tmp_path, commute, name, write, place):
    def saved(frame):
        if write is None:
            return frame.lazy()
        write(frame, tmp_path / name)
        return tmp_path / name

    frame = commute.sample(500, gaps=0.1).cast(pl.String)
    assert len(list(open_batches(saved(frame), frame.columns))) > 2
    whole, parts = bnfit.fit(commute, frame), bnfit.fit(commute, saved(frame))
    for node in whole:
        np.testing.assert_allclose(parts[node].counts, whole[node].counts)
    frame[499, "jam"] = "perhaps"
    with pytest.raises(bnfit.BnfitError, match=f"'perhaps' in {place}"):
        bnfit.fit(commute, saved(frame))
    assert [at.read([], [])[0] for at in open_batches(saved(frame.clear()), frame.columns)] == [0]


def test_a_key_that_only_late_lines_have(small_batches, tmp_path):
    records = [{"a": "x"}] * 200 + [{"a": "y", "b": "z"}] + [{"a": "x"}] * 200
    (tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, records)))
    model = bnfit.fit("a; b", tmp_path / "x.jsonl")
    assert (model["a"].counts.tolist(), model["b"].counts.tolist()) == ([400, 1], [1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n" + b"x,y\n" * 500 + b"x\n", "Line 502 .* has 1 cell"),
        (b"a,b\n" + b"x,y\n" * 500 + b'"x,y\n' + b"x,y\n" * 500, "Line 502 .* quote"),
        ("a,b\né,y\n".encode() + b"x,y\n" * 500 + b"\xe9,y\n", "goes on in another"),
        (b"a,b\ncaf\xe9,y\n" + b"x,y\n" * 500 + "café,y\n".encode(), "mixes UTF-8"),
    ],
    ids=["ragged", "quote", "utf-8 first", "utf-8 last"],
)
def test_late_faults_are_found(small_batches, tmp_path, content, message):
    (tmp_path / "x.csv").write_bytes(content)
    with pytest.raises(bnfit.BnfitError, match=message):
        bnfit.fit("a -> b", tmp_path / "x.csv")
