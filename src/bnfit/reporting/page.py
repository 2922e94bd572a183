"""`report`: a model as one HTML file that needs nothing else."""

import warnings
from collections import Counter
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from bnfit.analysis.checks.checking import check
from bnfit.analysis.checks.findings import Findings
from bnfit.analysis.own_records import own_records
from bnfit.display.diagram import diagram
from bnfit.display.histograms import FEWEST
from bnfit.display.markup import html
from bnfit.errors import BnfitError, ConvergenceWarning, counted, require_whole
from bnfit.families.protocol.findings import Finding
from bnfit.families.registry import latent
from bnfit.model.model import Model
from bnfit.model.summary import summary_of
from bnfit.records.overwriting import require_apart
from bnfit.reporting import charts, explorers
from bnfit.reporting.intervals import Intervals
from bnfit.reporting.series import gap_patterns, gap_shares, inert_json, objectives
from bnfit.reporting.sheets import GIVEN, GRADES, sheet
from bnfit.utils.extras import needing
from bnfit.utils.files import AnyPath, require_writable, write_bytes

_ASSETS = files("bnfit.reporting") / "assets"
_THIN = 20  # records in a row, under which a probability may be off by 0.2 or more
_MOST_BARS = 20


def report(
    model: Model,
    path: AnyPath,
    data: Any = None,
    *,
    title: str | None = None,
    draws: int = 1_000,
    seed: int = 0,
) -> Path:
    """Write one HTML file that shows a model and how far to trust it, and works offline.

    This needs the `plot` extra.

    Args:
        model: The model to show.
        path: Ends in .html or .htm. Add .gz for gzip.
        data: The records that the model was fitted to. They give intervals where there were missing
            values, the patterns of missingness, and the checks that refit. The file holds only
            totals and histograms of them.
        title: The page's heading. By default it is the file's name.
        draws: Posterior draws for the intervals that need sampling, at least 32.
        seed: For those draws and for the checks.

    Returns:
        The path of the file.

    Examples:
        >>> import bnfit
        >>> model = bnfit.fit("jam -> late", "examples/mornings.csv")
        >>> path = bnfit.report(model, "commute.html", title="Mornings")
        >>> "<h1>Mornings</h1>" in path.read_text(encoding="utf-8")
        True
    """
    if not isinstance(model, Model):
        raise BnfitError(f"A report takes a Model, not a {type(model).__name__}. Fit one first.")
    path = Path(path)
    if not path.name.lower().removesuffix(".gz").endswith((".html", ".htm")):
        raise BnfitError(f"A report is a web page, so its name must end in .html, unlike {path}.")
    require_apart(path, data)
    require_writable(path)
    draws, seed = require_whole("draws", draws, 32), require_whole("seed", seed, 0)
    with needing("plot"):
        import jinja2

        vega = _vega()
    content = _content(model, data, draws, seed)
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    text = pages.from_string(_asset("report.html")).render(
        content,
        title=title or path.name.partition(".")[0],
        style=_asset("report.css"),
        scripts=[vega, *map(_asset, ("elements.js", "sheets.js", "graph.js", "report.js"))],
        version=version("bnfit"),
        counted=counted,
    )
    write_bytes(path, text.encode(errors="xmlcharrefreplace"))
    return path


def _content(model: Model, data: Any, draws: int, seed: int) -> dict[str, Any]:
    records = None if data is None else own_records(model, data)
    intervals, findings = _assessed(model, records, draws, seed)
    owner, network, trace = model.state.layout.owner, model.network, model.trace
    supports = {name: findings.nodes.get(owner[name]) for name in model}
    sheets = [sheet(model, name, support, intervals) for name, support in supports.items()]
    number = {name: at for at, name in enumerate(model)}
    ranked = sorted(sheets, key=lambda each: -(each["error"] or 0))
    grades = {each.name: each for each in (*GRADES, GIVEN)}
    hidden = {node: latent(network.states(node) or 1) for node in model.latent}
    fills = {each["name"]: grades[each["grade"]].fill for each in sheets}
    thin = {name: each.rows_under_20 / each.rows for name, each in supports.items() if each}
    for finding in findings:
        if finding.severity != "low" and finding.node in number:
            sheets[number[finding.node]]["findings"].append((finding.severity, finding.message))
    gaps = gap_shares(records) if records else []
    has_iterated = trace is not None and (len(trace.objective) > 1 or trace.restarts)
    series = {
        "convergence": objectives(trace) if trace and has_iterated else [],
        "gaps": gaps[:_MOST_BARS],
    }
    specs = {
        "config": charts.CONFIG,
        "table": charts.table(),
        "density": charts.density(),
        "convergence": charts.convergence(series["convergence"]),
        "gaps": charts.gaps(),
        "posterior": explorers.prior_and_posterior(),
        "bandwidth": explorers.bandwidth([]),
    }
    return {
        "model": model,
        "topics": summary_of(model.state),
        "findings": findings,
        "number": number,
        "sheets": sheets,
        "ranked": [(each, supports[each["name"]]) for each in ranked],
        "grades": grades.values(),
        "graded": Counter(each["grade"] for each in sheets),
        "diagram": html(diagram(network.redeclared(hidden), fills, thin)),
        "has_learned_prior": any(at.prior and at.prior.learned for at in model.state.blocks()),
        "has_kde": any(not model[node].is_parametric for node in network.continuous),
        "has_records": records is not None,
        "series": series,
        "gaps": gaps,
        "patterns": gap_patterns(records) if records else [],
        "thin": _THIN,
        "fewest": FEWEST,
        "json": inert_json({"sheets": sheets, "specs": specs, "series": series, "thin": _THIN}),
    }


def _assessed(model: Model, data: Any, draws: int, seed: int) -> tuple[Intervals, Findings]:
    """What would be a warning or a refusal here is a finding, for the report's readers to see."""
    troubles = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            intervals = Intervals(model, data, 0.95, draws, seed)
        except BnfitError as error:
            intervals = Intervals(model, None, 0.95, draws, seed)
            troubles.append(("Tables with gaps have no intervals.", str(error)))
    troubles += [("Some intervals are rough.", str(each.message)) for each in caught]
    found = check(model, data, seed=seed) if model.history else Findings([], {})
    more = (Finding("medium", "intervals", None, *each) for each in troubles)
    return intervals, Findings([*found, *more], found.nodes, found.measures)


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


@cache
def _vega() -> str:
    import vl_convert

    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
