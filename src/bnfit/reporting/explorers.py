"""The two charts with sliders. They compute in Vega itself, so that they need no Python running."""

import math
from typing import Any

import numpy as np

from bnfit.display.histograms import Histogram
from bnfit.reporting.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Spec,
    calculated,
    chart,
    layer,
    number,
    readout,
)

_BETA_STEP, _BETA_REACH = 0.025, 12.5
_PLACES = 200
_DASHED: Spec = {"color": GREY, "strokeDash": [5, 4], "aria": False}


def slider(name: str, text: str, value: float, low: float, high: float, step: Any) -> Spec:
    bind = {"input": "range", "name": text, "min": low, "max": high, "step": step}
    return {"name": name, "value": value, "bind": bind}


def prior_and_posterior(counts: Any = (0, 0), pseudo_counts: Any = (1, 1)) -> Spec:
    """Each pair is for one state, and for the rest of its row. It brings its own data."""
    most, most_prior = (max(20, math.ceil(2 * sum(each))) for each in (counts, pseudo_counts))
    params = [
        slider("prior_for", "Pseudo-counts, this state", pseudo_counts[0], 0, most_prior, 0.1),
        slider("prior_against", "Pseudo-counts, others", pseudo_counts[1], 0, most_prior, 0.1),
        slider("seen_for", "Observations, this state", counts[0], 0, most, 1),
        slider("seen_against", "Observations, others", counts[1], 0, most, 1),
        {"name": "seen", "expr": "seen_for + seen_against"},
        {"name": "total", "expr": "seen + prior_for + prior_against"},
    ]
    x = number("p", "probability of this state", scale={"domain": [0, 1]}, axis={"tickCount": 5})
    curve = {"x": x, "y": number("height", "density", axis=None, stack=None)}
    after = {"filter": "datum.is_posterior && total > 0"}
    within = {"filter": "inrange(datum.below, [0.025, 0.975])"}
    before = {"filter": "!datum.is_posterior"}
    if_proper = {"expr": "prior_for * prior_against > 0 ? 1 : 0"}
    mean = {"filter": "datum.is_posterior && datum.at == 0"}
    likeliest = [mean, {"filter": "seen > 0"}, *calculated(p="seen_for / seen")]
    ends = [{"op": "max", "field": end, "as": end} for end in ("low", "high")]
    return chart(
        layer("area", curve, after, within, color=BLUE, opacity=0.18, aria=False),
        layer("line", curve, before, opacity=if_proper, **_DASHED),
        layer("line", curve, after, color=BLUE, aria=False),
        layer("rule", {"x": x}, after, mean, color=BLUE),
        layer("rule", {"x": x}, *likeliest, color=ORANGE, strokeWidth=2),
        readout(
            3,
            BLUE,
            "total > 0 ? 'Posterior mean ' + format((prior_for + seen_for) / total, '.4f') "
            ": 'No prior and no observations'",
            mean,
        ),
        readout(
            2,
            BLUE,
            "'95% interval ' + format(datum.low, '.3f') + ' to ' + format(datum.high, '.3f')",
            after,
            *calculated(low=_quantile(0.025), high=_quantile(0.975)),
            {"aggregate": ends, "groupby": ["is_posterior"]},
        ),
        readout(
            1,
            ORANGE,
            "'Maximum likelihood ' + (seen > 0 ? format(seen_for / seen, '.4f') : 'undefined')",
            mean,
        ),
        data={"values": [{"is_posterior": False}, {"is_posterior": True}]},
        transform=_betas(),
        params=params,
        height=150,
    )


def _betas() -> list[Spec]:
    """Vega has no Beta distribution, so this integrates one over the log-odds `t`.

    There its density has no poles. Places crowd round the mean and thin out as sinh does.
    """
    steps = round(_BETA_REACH / _BETA_STEP)
    curve = {"groupby": ["is_posterior"]}
    log_p, log_q = (f"(min({t}, 0) - log(1 + exp(-abs(datum.t))))" for t in ("datum.t", "-datum.t"))
    return [
        *calculated(
            a="max(prior_for + datum.is_posterior * seen_for, 1e-4)",
            b="max(prior_against + datum.is_posterior * seen_against, 1e-4)",
            spread="min(1, sqrt(1 / datum.a + 1 / datum.b))",
            mean="datum.a / (datum.a + datum.b)",
            at=f"sequence({-steps}, {steps + 1})",
        ),
        {"flatten": ["at"]},
        *calculated(
            u=f"datum.at * {_BETA_STEP}",
            t="log(datum.a / datum.b) + datum.spread * (exp(datum.u) - exp(-datum.u)) / 2",
            p="1 / (1 + exp(-datum.t))",
            width=f"datum.spread * (exp(datum.u) + exp(-datum.u)) / 2 * {_BETA_STEP}",
            log=f"datum.a * ({log_p} - log(datum.mean)) + "
            f"datum.b * ({log_q} - log(1 - datum.mean))",
            mass="exp(datum.log) * datum.width",
        ),
        {"joinaggregate": [{"op": "sum", "field": "mass", "as": "whole"}], **curve},
        {"window": [{"op": "sum", "field": "mass", "as": "so_far"}], **curve},
        *calculated(
            below="(datum.so_far - datum.mass / 2) / datum.whole",
            density=f"exp(datum.log - {log_p} - {log_q}) / datum.whole",
            # A pole at 0 or 1 would flatten all else, and is cut off.
            cap="datum.is_posterior * "
            "min(1.25 * datum.density, 4 / datum.whole / datum.mean / (1 - datum.mean))",
        ),
        {"joinaggregate": [{"op": "max", "field": "cap", "as": "top"}]},
        *calculated(height="min(datum.density, datum.top)"),
    ]


def _quantile(share: float) -> str:
    """Its value at the one place whose mass spans this share, and 0 at the others."""
    part = f"(({share} - datum.below) * datum.whole / datum.mass)"
    return f"abs({part}) <= 0.5 ? 1 / (1 + exp(-datum.t - {part} * datum.width)) : 0"


def bandwidth(params: list[Spec]) -> Spec:
    """Data: each bin's `centre` and `share`. `params` are from `bandwidth_inputs`."""
    # Moving values to the centres of their bins has already spread them a little.
    kernel = "sqrt(bandwidth * bandwidth - bin * bin / 12)"
    scale = {"zero": False, "nice": False}
    curve = {
        "x": number("x", "value", scale=scale, axis={"tickCount": 6}),
        "y": number("y", "density", axis=None, stack=None),
    }
    normal = calculated(y="densityNormal(datum.x, mean, deviation)")
    peak = {"aggregate": [{"op": "argmax", "field": "y", "as": "peak"}]}
    return chart(
        layer("area", curve, color=BLUE, opacity=0.12, aria=False),
        layer("line", curve, *normal, **_DASHED),
        layer("line", curve, color=BLUE, aria=False),
        readout(3, INK, "'Bandwidth ' + format(bandwidth, '.3~r')", peak),
        readout(
            2,
            BLUE,
            "'Peak density ' + format(datum.peak.y, '.3r') + ' at ' + format(datum.peak.x, '.4~r')",
            peak,
        ),
        readout(
            1,
            GREY,
            "'Gaussian: mean ' + format(mean, '.5~r') + ', std ' + format(deviation, '.4~r')",
            peak,
        ),
        transform=[
            *calculated(at=f"sequence({_PLACES + 1})"),
            {"flatten": ["at"]},
            *calculated(
                x=f"lerp([low, high], datum.at / {_PLACES})",
                y=f"datum.share * densityNormal(datum.x, datum.centre, {kernel})",
            ),
            {"aggregate": [{"op": "sum", "field": "y", "as": "y"}], "groupby": ["x"]},
        ],
        params=params,
        height=170,
    )


def bandwidth_inputs(bins: Histogram) -> dict[str, list[Spec]]:
    """Its `params`, which are a slider and constants, and its `bins`, mirrored in each bound."""
    low, high = np.clip(
        bins.centres[[0, -1]] + [-4 * bins.kernel, 4 * bins.kernel], *bins.bounds
    ).tolist()
    # Wider kernels than this would need more than one image in each bound.
    most = min(max(5 * bins.bandwidth, bins.deviation), np.ptp(bins.bounds) / 3)
    ends = bins.width, float(max(most, bins.bandwidth))
    step = 10.0 ** math.floor(math.log10(bins.width) - 1)
    fixed = {"bin": bins.width, "low": low, "high": high, "mean": bins.mean}
    fixed["deviation"] = bins.deviation or bins.width
    constants = ({"name": name, "value": value} for name, value in fixed.items())
    params = [slider("bandwidth", "Bandwidth", bins.bandwidth, *ends, step), *constants]
    images = (2 * wall - bins.centres for wall in bins.bounds if math.isfinite(wall))
    data = [
        {"centre": float(f"{centre:.14g}"), "share": float(f"{share:.5g}")}
        for centres in (bins.centres, *images)
        for centre, share in zip(centres, bins.shares, strict=True)
    ]
    return {"params": params, "bins": data}
