"""Every chart, as a Vega-Lite specification without its data. The report and `plot` both use them.

Names and states reach a chart only as values in its data: never as fields, titles or expressions.
"""

from typing import Any, TypeAlias

Spec: TypeAlias = dict[str, Any]

BLUE, ORANGE, GREY, INK = "#1f66b0", "#c2570c", "#7b8591", "#1c2530"
_PALETTE = [BLUE, ORANGE, "#2a8a62", "#8e4fb0", "#b8930a", "#c23b6b", "#2b9bb3", GREY]
_LINE_HEIGHT = 18

# The report's theme. In a notebook the user's own applies.
CONFIG = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "range": {"category": _PALETTE},
    "title": {"anchor": "start", "fontSize": 14, "fontWeight": 600},
    "text": {"fontSize": 13},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": "#4d5866",
        "labelColor": "#4d5866",
        "gridColor": "#e9ecf0",
        "domainColor": "#b9c0c9",
        "tickColor": "#b9c0c9",
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 11, "symbolOpacity": 1},
}


def chart(*layers: Spec, height: Any = 220, **more: Any) -> Spec:
    return {"width": 480, "height": height, "layer": list(layers), **more}


def layer(mark: str, encoding: Spec, *transform: Spec, **style: Any) -> Spec:
    return {"mark": {"type": mark, **style}, "encoding": encoding, "transform": list(transform)}


def number(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **({"title": title} if title else {}), **more}


def label(field: str, **more: Any) -> Spec:
    """In the order of the data."""
    return {"field": field, "type": "nominal", "sort": None, "title": None, **more}


def calculated(**expressions: str) -> list[Spec]:
    return [{"calculate": each, "as": name} for name, each in expressions.items()]


def readout(line: int, colour: str, expression: str, *transform: Spec) -> Spec:
    """A line of figures above the chart, in the colour of what it describes."""
    place = {"x": 0, "y": -_LINE_HEIGHT * line, "align": "left", "color": colour}
    return layer(
        "text", {"text": {"field": "text"}}, *transform, *calculated(text=expression), **place
    )


def _coloured(field: str, colours: dict[str, str]) -> Spec:
    return label(field, scale={"domain": [*colours], "range": [*colours.values()]})


def table() -> Spec:
    """Data: for each parent `row`, the lists `state`, `value`, `low` and `high`."""
    place = {
        "y": label(
            "row",
            axis={"labelLimit": 190, "grid": True, "tickBand": "extent"},
            scale={"padding": 0},
        ),
        "yOffset": label("state", scale={"padding": 0.5}),
        "color": label("state", legend={"columns": 4, "labelLimit": 90}),
    }
    x = number("value", "probability", scale={"domain": [0, 1]}, axis={"tickCount": 5})
    numbers = [number(field, format=".4f") for field in ("value", "low", "high")]
    tooltip = [{"field": "row"}, {"field": "state"}, *numbers]
    return chart(
        layer("rule", place | {"x": x | {"field": "low"}, "x2": {"field": "high"}}, strokeWidth=2),
        layer("circle", place | {"x": x, "tooltip": tooltip}, size=60, opacity=1),
        transform=[{"flatten": ["state", "value", "low", "high"]}],
        height={"step": 13, "for": "offset"},
    )


def convergence(rows: list[Spec]) -> Spec:
    """Data: for each `start`, its `fate`, and the lists `step` and `below` the best objective.

    The `rows` only choose the scales.
    """
    fates = {"reached the best": BLUE, "other optimum": ORANGE, "stopped early": "#aab2bc"}
    fates = {
        fate: colour for fate, colour in fates.items() if any(at["fate"] == fate for at in rows)
    }
    y = number("below", "objective minus the best", axis={"tickCount": 5, "format": ".4~g"})
    if any(below < -10 for row in rows for below in row["below"]):
        powers = [0, *(-(10**power) for power in range(13))]
        y |= {"scale": {"type": "symlog"}, "axis": {"values": powers, "format": ",d"}}
    encoding = {
        "x": number("step", "step", axis={"format": "d", "tickMinStep": 1, "tickCount": 6}),
        "y": y,
        "color": _coloured("fate", fates),
        "detail": {"field": "start"},
    }
    ends = {"filter": "datum.step == datum.last"}
    return chart(
        layer("line", encoding, strokeWidth=1.5),
        layer("circle", encoding, ends, size=40, opacity=1, tooltip=True),
        transform=[
            *calculated(last="peek(datum.step)"),
            {"flatten": ["step", "below"]},
        ],
    )


def density() -> Spec:
    """Data: for each parent `row`, the list `density` at even places from `low` to `high`."""
    places = "sequence(length(datum.density))"
    x = "lerp([datum.low, datum.high], datum.at / (length(datum.density) - 1))"
    legend = {"direction": "vertical", "labelLimit": 280, "orient": "bottom"}
    encoding = {
        "x": number("x", "value", scale={"zero": False, "nice": False}, axis={"tickCount": 6}),
        "y": number("y", "density", axis={"tickCount": 4, "format": ".4~g"}),
        "color": label("row", legend=legend),
    }
    flat = {"flatten": ["at", "density"], "as": ["at", "y"]}
    transform = [*calculated(at=places), flat, *calculated(x=x)]
    return chart(layer("line", encoding), transform=transform, height=170)


def gaps() -> Spec:
    """Data: each `node`, and the `share` of its cells that are missing."""
    axis = {"format": "~%", "tickCount": 5}
    encoding = {"x": number("share", "cells missing", axis=axis), "y": label("node")}
    tooltip = [{"field": "node"}, number("share", format=".1%")]
    return chart(layer("bar", encoding | {"tooltip": tooltip}, color=BLUE), height={"step": 19})


def learning_curve() -> Spec:
    """Data: the frame of `bnfit.learning_curve`."""
    x = {"x": number("records", "records", scale={"type": "log", "nice": False})}
    lines = {"with the prior": BLUE, "maximum likelihood": ORANGE}
    named = calculated(line="datum.key == 'estimate' ? '{}' : '{}'".format(*lines))
    y = number("value", "probability", scale={"domain": [0, 1]})
    band = x | {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    encoding = x | {
        "y": y,
        "color": _coloured("line", lines),
    }
    return chart(
        layer("area", band, color=BLUE, opacity=0.15),
        layer("line", encoding, {"fold": ["estimate", "frequency"]}, *named, point=True),
    )


def comparison() -> Spec:
    """Data: each `choice`, and its `difference` and `standard_error` from `bnfit.compare`."""
    y = {"y": label("choice", axis={"labelLimit": 300})}
    x = number("difference", "held-out log-likelihood per record, minus the best (± 2 SE)")
    x["axis"] = {"tickCount": 6}
    ends = calculated(
        low="datum.difference - 2 * datum.standard_error",
        high="datum.difference + 2 * datum.standard_error",
    )
    known, unknown = ({"filter": f"{sign}isValid(datum.difference)"} for sign in ("", "!"))
    bar = y | {"x": x | {"field": "low"}, "x2": {"field": "high"}}
    return chart(
        layer("rule", bar, known, *ends, color=BLUE, strokeWidth=2),
        layer("circle", y | {"x": x}, known, color=BLUE, size=70, opacity=1, tooltip=True),
        layer("text", y, unknown, text="some records impossible", x=4, align="left", color=GREY),
        height={"step": 26},
    )
