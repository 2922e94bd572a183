"""Text in other encodings than UTF-8."""

import io
import sys

import pytest

import bnfit
from tests.routes import in_small_batches

STATES = [
    ("gbk", "晴天 下雨 多云"),
    ("cp1251", "дождь солнце облачно"),
    ("shift_jis", "晴れ くもり あめ"),
    ("cp1252", "café thé"),
    ("gbk", "是 否"),
    ("cp1251", "да нет"),
    ("cp1250", "žena muž dítě"),
    ("cp1252", "München Köln groß"),
    ("cp1252", "niño niña Cataluña"),
    ("cp1252", "São_Paulo não"),
    ("cp1252", "København Århus Malmö"),
    ("cp1252", "sì città"),
    ("cp1252", "18–25 26–35"),
    ("utf-16", "naïve 晴天"),
]


@pytest.mark.parametrize(("encoding", "states"), STATES)
@pytest.mark.parametrize("plain_rows", [1, 2_000])
def test_states_are_read_rightly_and_the_encoding_is_named(tmp_path, encoding, states, plain_rows):
    rows = ["other"] * plain_rows + states.split()
    text = "weather,jam\n" + "".join(f"{state},no\n" for state in rows)
    (path := tmp_path / "x.csv").write_text(text, encoding=encoding)
    model = bnfit.fit("weather -> jam", path)
    assert set(model["weather"].states) == set(rows)
    (named,) = model.history.census.encodings
    assert path.read_text(encoding=named) == text
    assert f"Encoding  {named}" in model.summary()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_never_in_doubt(tmp_path, encoding):
    (path := tmp_path / "x.csv").write_text("a,b\n±,y\n", encoding=encoding)
    model = bnfit.fit("a; b", path)
    assert (model["a"].states, "Encoding" in model.summary()) == (("±",), False)


def test_an_encoding_may_show_late_and_in_a_stream(tmp_path, monkeypatch):
    in_small_batches(monkeypatch)
    rows = [*["other"] * 500, "дождь", "солнце", "облачно"]
    (path := tmp_path / "x.csv").write_text("\n".join(["a", *rows]), encoding="cp1251")
    piped = io.BufferedReader(io.BytesIO(path.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    for data in path, "-":
        assert set(bnfit.fit("a", data)["a"].states) == set(rows)


def test_a_given_encoding_settles_what_a_few_letters_cannot(tmp_path):
    (path := tmp_path / "x.csv").write_text("a\n>30°C\nµg\n", encoding="cp1252")
    assert bnfit.fit("a", bnfit.read(path, encoding="cp1252"))["a"].states == (">30°C", "µg")
