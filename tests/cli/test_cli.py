import io
import json
import shlex
import subprocess
import sys

import polars as pl
import pytest

import bnfit
from bnfit.cli import main
from tests.helpers import assert_same_tables


def test_fit_and_show(run):
    expected = bnfit.fit(bnfit.load("commute.toml"), "mornings.csv")
    assert_same_tables(bnfit.load("model.json"), expected)
    shown = run("show model.json")
    assert expected.summary() in shown
    assert f"{expected['jam'].probs[1, 0, 1]:.4f}" in shown
    assert run("show model.json late").startswith("P(late | jam)")


def test_measurements(run, tmp_path):
    rows = (f"{'ab'[at % 2]},{at * 7 % 31},{at % 13 + 0.5},{at % 3}" for at in range(90))
    (tmp_path / "m.csv").write_text("\n".join(["g,n,x,d", *rows, "a,,,1"]))
    assert "--family n=gaussian" in run("fit 'g -> n' m.csv", 2)
    assert "--family x=binned:4" in run("fit 'x -> d' m.csv", 2)
    assert "5 to 9" in run("fit 'x -> d' m.csv --family x=binned:0,5,9,20")
    assert "bandwidth" in run("fit 'g -> n, x' m.csv --family n,x=kde:0.5 -o k.json")
    assert bnfit.load("k.json")["x"].bandwidth.tolist() == [0.5, 0.5]
    assert "Kde (x | g)" in run("show k.json x")
    run("fit 'g, n -> x' m.csv --family n=gaussian -o m.json")
    model = bnfit.load("m.json")
    low, high = bnfit.posterior(model).interval("x")
    assert f"[{low[0, 1]:.5g}, {high[0, 1]:.5g}]" in run("show m.json x")
    answer = json.loads(run("query m.json x --given n=3 --json"))
    assert {each["statistic"]: each["value"] for each in answer} == model.query("x", {"n": 3})
    assert "97.5%" in run("query m.json x --given n=3")
    assert run("predict m.json m.csv x").startswith("mean,std")
    assert pl.read_csv(io.StringIO(run("impute m.json m.csv")), infer_schema=False)["x"][-1]
    assert "x " in run("check m.json m.csv")


def test_declarations_as_options(run):
    run("fit 'h -> late, alert, jam' mornings.csv --latent h=2 --states late=yes,no -o h.bif")
    model = bnfit.load("h.bif")
    assert (model.latent, model["late"].states) == (("h",), ("yes", "no"))


def test_a_family_option_keeps_the_states(run, tmp_path):
    (tmp_path / "a;b.toml").write_text('edges = "storm -> jam"\nnodes.jam = ["yes", "no"]')
    run("fit 'a;b.toml' mornings.csv --family jam=noisy-or -o or.json")
    run("fit 'storm -> jam' mornings.csv --family jam=noisy-max --states jam=yes,no -o max.json")
    for name, family in ("or", bnfit.NoisyOr), ("max", bnfit.NoisyMax):
        assert bnfit.load(f"{name}.json").network.declaration("jam") == family(["yes", "no"])


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
@pytest.mark.parametrize("cell", [b"a", [b"a"], {"key": b"a"}])
def test_binary_cells_are_not_written_as_text(run, tmp_path, ending, cell):
    pl.read_csv("mornings.csv").head(1).with_columns(pl.Series("raw", [cell])).write_parquet("r.pq")
    assert "'raw' holds binary data" in run(f"impute model.json r.pq -o out.{ending}", 2)
    assert not (tmp_path / f"out.{ending}").exists()
    run("impute model.json r.pq -o out.parquet")
    assert pl.read_parquet("out.parquet")["raw"].to_list() == [cell]


def test_an_impossible_records_score_is_not_written_as_a_gap(run, tmp_path):
    (tmp_path / "no.csv").write_text("jam\nno\n")
    run("fit jam no.csv --states jam=no,yes --prior none -o m.json")
    assert "infinite number" in run("score m.json mornings.csv -o scores.jsonl", 2)
    run("score m.json mornings.csv -o scores.csv")
    assert pl.read_csv("scores.csv")["log_likelihood"].min() == -float("inf")


@pytest.mark.parametrize(("text", "prior"), [("none", None), ("2", 2), ("bdeu:5", bnfit.BDeu(5))])
def test_priors_as_text(run, text, prior):
    run(f"fit commute.toml mornings.csv --prior {text} -o m.json")
    expected = bnfit.fit(bnfit.load("commute.toml"), "mornings.csv", prior=prior)
    assert_same_tables(bnfit.load("m.json"), expected)


def test_priors_by_node_and_experts(run, tmp_path):
    line = "--prior jeffreys --prior storm=yes:1,no:9 --prior alert=none --expert model.json"
    line += " --strength late=7 --strength jam=[[1,2],[3,4]]"
    run(f"fit commute.toml mornings.csv {line} -o a.json")
    (tmp_path / "with.toml").write_text(
        (tmp_path / "commute.toml").read_text()
        + """
        [prior]
        "*" = "jeffreys"
        storm = { yes = 1, no = 9 }
        alert = "none"
        late = { expert = "model.json", strength = 7 }
        jam = { expert = "model.json", strength.jam = ROWS }
        """.replace("ROWS", '{ "no,no" = 1, "no,yes" = 2, "yes,no" = 3, "*" = 4 }')
    )
    run("fit with.toml mornings.csv -o b.json")
    first, second = bnfit.load("a.json"), bnfit.load("b.json")
    assert_same_tables(first, second)
    assert first["jam"].pseudo_counts.sum(-1).round(9).tolist() == [[1, 2], [3, 4]]
    assert first["storm"].pseudo_counts.tolist() == [9, 1]
    assert (first["alert"].prior, first["roadwork"].prior.kind) == (None, "jeffreys")


def test_intervals_or_how_to_get_them(run):
    low, high = bnfit.posterior(bnfit.load("model.json"), "mornings.csv").interval("jam")
    assert f"[{low.flat[0]:.3f}, {high.flat[0]:.3f}]" in run("show model.json --data mornings.csv")
    for line in "show model.json jam", "query model.json storm":
        assert "add --data" in run(line)
    run("fit 'alert -> late' mornings.csv -o whole.json")
    (row, _) = json.loads(run("query whole.json alert late=yes --json"))
    assert row["low"] < row["probability"] < row["high"]
    run("fit 'alert -> late' mornings.csv --prior none -o plain.json")
    assert "Clopper-Pearson" in run("show plain.json")


def test_compact_families_from_a_toml_file(run, tmp_path):
    (tmp_path / "compact.toml").write_text("""
        edges = "storm, roadwork -> jam -> late; storm -> alert"
        tie = [["late", "alert"]]
        [nodes]
        jam = "noisy-or"
        late = { tie_rows = "channel" }
        alert = { tie_rows = "channel" }
    """)
    printed = run("fit compact.toml mornings.csv -o c.json")
    assert "6 free parameters" in printed
    assert "roadwork=yes" in run("show c.json jam --data mornings.csv")
    assert "[" in run("query c.json storm late=yes --data mornings.csv")
    assert "jam" in run("check c.json mornings.csv")


def test_sequences(run):
    pl.read_csv("mornings.csv").with_row_index("day").write_csv("days.csv")
    run("fit 'storm[t-1] -> storm -> alert' days.csv --time day -o d.json")
    model = bnfit.load("d.json")
    assert "P(storm[0])" in run("show d.json")
    assert f"{model.trace.log_likelihood:.6f}" in run("score d.json days.csv")
    assert f"{model.query('storm[4]', {'alert[3]': 'yes'})['yes']:.4f}" in run(
        "query d.json storm[4] alert[3]=yes"
    )
    assert (
        run("predict d.json days.csv storm --ahead 2")
        == model.forecast("days.csv", "storm", 2).write_csv()
    )
    assert (
        run("predict d.json days.csv storm --smooth")
        == model.smooth("days.csv", "storm").with_row_index("day").write_csv()
    )
    assert "--smooth" in run("predict d.json days.csv storm --ahead 2 --smooth", 2)
    assert run("sample d.json 2 --length 3").count("\n") == 7


def test_check(run):
    assert "Remedy" in run("check model.json")
    found = json.loads(run("check model.json mornings.csv --json"))
    assert found["nodes"]["jam"]["rows"] == 4
    assert "held-out" in [finding["kind"] for finding in found["findings"]]


def test_query(run):
    expected = bnfit.load("model.json").query("storm", {"late": "yes", "alert": "no"})["yes"]
    for evidence in "-g late=yes -g alert=no", "--given late=yes,alert=no", "late=yes alert=no":
        assert f"{expected:.4f}" in run(f"query model.json storm {evidence}")
    rows = json.loads(run("query model.json storm late=yes alert=no --json"))
    assert rows[1] == {"states": {"storm": "yes"}, "probability": expected}
    assert run("query model.json storm late=yes alert=NA") == run("query model.json storm late=yes")


def test_score_predict_impute_and_sample(run):
    model = bnfit.load("model.json")
    assert f"{model.trace.log_likelihood:.6f}" in run("score model.json mornings.csv")
    run("predict model.json mornings.csv storm -o p.parquet")
    assert pl.read_parquet("p.parquet").equals(model.predict("mornings.csv", "storm"))
    assert run("impute model.json mornings.csv") == model.impute("mornings.csv").write_csv()
    drawn = pl.read_csv(io.StringIO(run("impute model.json mornings.csv --draws 3")))
    assert (drawn.height, drawn["draw"].max(), drawn["storm"].null_count()) == (3_000, 3, 0)
    assert (
        run("sample model.json 9 --gaps 0.5 --seed 4") == model.sample(9, 4, gaps=0.5).write_csv()
    )


def test_predictions_carry_a_first_column_of_ids(run, tmp_path):
    (tmp_path / "ids.csv").write_text("who,jam\n007,no\n\n=b,yes\n")
    (tmp_path / "teams.csv").write_text("team,jam\na,no\na,yes\n")
    run("fit 'jam -> late' mornings.csv -o m.json")
    run("predict m.json ids.csv late -o p.parquet")
    assert pl.read_parquet("p.parquet")["who"].to_list() == ["007", "=b"]
    (tmp_path / "counts.cas").write_text("NumCases jam\n3 no\n4 yes\n")
    pl.DataFrame({"raw": [b"a", b"b"], "jam": ["no", "yes"]}).write_parquet("raw.parquet")
    for name in "teams.csv", "counts.cas", "raw.parquet":
        assert run(f"predict m.json {name} late").startswith("no,yes")


def test_drawn_copies_say_when_the_numbers_are_taken_as_certain(run, capsys, monkeypatch):
    pl.read_csv("mornings.csv").head(50).write_csv("other.csv")
    monkeypatch.setattr(sys, "argv", shlex.split("bnfit impute model.json other.csv --draws 2"))
    with pytest.raises(SystemExit):
        main()
    printed = capsys.readouterr()
    assert printed.out.count("\n") == 101
    assert "take the fitted parameters as certain" in printed.err


def test_compare(run):
    edges = "kind -> storm, alert, jam"
    rows = json.loads(run(f"compare '{edges}' mornings.csv --latent kind=1-2 --folds 2 --json"))
    networks = {f"kind={k}": bnfit.Network(edges, {"kind": bnfit.Latent(k)}) for k in (1, 2)}
    assert rows == bnfit.compare(networks, "mornings.csv", folds=2).to_dicts()
    line = "compare 'jam -> late' 'jam; late' mornings.csv --prior laplace --prior bdeu:5"
    lines = run(f"{line} --missing em --missing drop").splitlines()
    assert ["jam -> late" in each for each in lines if "jam" in each] == [True] * 4 + [False] * 4


def test_an_experts_numbers_are_not_dropped_unnoticed(run):
    run("convert model.json expert.bif")
    assert "add --expert expert.bif --strength N" in run("fit expert.bif mornings.csv")
    assert "not used" not in run("fit expert.bif mornings.csv --expert expert.bif --strength 5")
    run("convert model.json expert.net")
    assert "add --expert expert.net." in run("fit expert.net mornings.csv")
    assert "not used" not in run("fit expert.net mornings.csv --expert expert.net")


def test_weighted_scores(run):
    pl.read_csv("mornings.csv").with_columns(n=2).write_csv("twice.csv")
    total = 2 * bnfit.load("model.json").trace.log_likelihood
    assert f"{total:.4f}"[:-1] in run("score model.json twice.csv --weights n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit 'a -> b -> a' mornings.csv -o out.json", "cycle"),
        ("fit 'strom -> jam' mornings.csv -o out.json", "'storm'"),
        ("fit comute.toml mornings.csv -o out.json", "'commute.toml'"),
        ("fit commute.toml mornings.csv -o nowhere/out.json", "no folder"),
        ("fit commute.toml mornings.csv -o out.txt", ".json"),
        ("fit 'h -> jam' mornings.csv --latent h", "--latent NODE=K"),
        ("fit jam mornings.csv --states jam=no", "--unknown missing"),
        ("fit jam mornings.csv --strength 5", "--expert"),
        ("fit storm.pdf mornings.csv", "format of storm.pdf"),
        ("query commute.toml storm", "without parameters"),
        ("query model.json storm -g late", "needs a value"),
        ("query model.json storm late=yes late=no", "both"),
        ("sample model.json 5 -o out.json", ".csv"),
        ("sample model.json 5 -o -", "name of a file"),
        ("show model.json --sheet june", "--sheet says how to read records"),
        ("predict model.json mornings.csv storm --ahead 2", "--ahead is for a dynamic network"),
        ("fit 'h -> jam' mornings.csv --latent h=2-4", "'bnfit compare' takes a range"),
        ("fit 'h -> jam' mornings.csv --latent h=2.5", "number of classes"),
    ],
)
def test_errors_are_one_line_and_leave_no_file(run, tmp_path, line, message):
    before = set(tmp_path.iterdir())
    error = run(line, status=2)
    assert message in error
    assert error.count("\n") == 1
    assert set(tmp_path.iterdir()) == before


def test_states_cannot_steer_the_terminal(run, tmp_path):
    (tmp_path / "odd.csv").write_text("x\n\x1b[2J[bold]\n")
    printed = run("fit x odd.csv")
    assert "\x1b" not in printed
    assert "[bold]" in printed


def test_published_optimum(run, data):
    items = "PURPOSE, ACCURACY, UNDERSTA, COOPERAT"
    line = f"fit 'c -> {items}' {data}/tables/gss82.csv --latent c=3 --prior none"
    assert "log-likelihood -2,754.545" in run(line)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bnfit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "impute" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "numba", "polars"))


def test_update_and_merge(run):
    records = bnfit.load("model.json").trace.records
    run("update model.json mornings.csv -o twice.json")
    run("merge model.json twice.json -o thrice.json")
    run("update model.json mornings.csv --fading 0.5")
    totals = [bnfit.load(f"{name}.json").trace.records for name in ("twice", "thrice", "model")]
    assert totals == [2 * records, 3 * records, 1.5 * records]
    pl.read_csv("mornings.csv").with_columns(storm=pl.lit("hail")).write_csv("new.csv")
    assert "--unknown add" in run("update model.json new.csv", 2)
    run("update model.json new.csv --unknown add")
    assert "hail" in bnfit.load("model.json")["storm"].states


def test_an_interrupted_fit_is_saved_beside_its_output(run, monkeypatch):
    model = bnfit.load("model.json")

    def interrupted(*_, **__):
        raise bnfit.Interrupted(model)

    monkeypatch.setattr(bnfit, "fit", interrupted)
    assert "--start new.partial.json" in run("fit commute.toml mornings.csv -o new.json", 130)
    assert_same_tables(bnfit.load("new.partial.json"), model)
    line = "fit commute.toml mornings.csv -o new.json --start new.partial.json"
    assert "--start new.partial-2.json" in run(line, 130)


def test_numbers_reach_a_workbook_as_numbers_and_weights_are_remembered(run, tmp_path):
    from python_calamine import CalamineWorkbook

    (tmp_path / "m.csv").write_text("id,x,price,n\n007,1.5,3,5\n8,NA,NA,1\n9,2.5,4,5\n10,2,4,2\n")
    run("fit x m.csv --weights n -o m.json")
    assert "Records         13" in run("score m.json m.csv")
    run("impute m.json m.csv -o m.xlsx")
    rows = (
        CalamineWorkbook.from_path("m.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert rows[1:3] == [["007", 1.5, 3, "5"], ["8", pytest.approx(2), "NA", "1"]]
    assert "other sheets" in run("impute m.json m.xlsx -o m.xlsx", 2)
