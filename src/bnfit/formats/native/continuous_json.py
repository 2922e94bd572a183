"""The continuous nodes of a model file."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from bnfit.engine.continuous.moments import Parts, root_of, scatter_of
from bnfit.errors import require_choice
from bnfit.families.gaussian.cpd import GaussianNode, NormalInverseGamma, checked_lines
from bnfit.families.kde.cpd import KdeNode, RowDensities
from bnfit.families.kde.density import kde
from bnfit.families.tables.binned import Kde
from bnfit.parameters.continuous_layout import Lines
from bnfit.utils.arrays import Floats


def node_to_data(node: GaussianNode | KdeNode) -> dict[str, Any]:
    data: dict[str, Any] = {"name": node.name}
    if isinstance(node, KdeNode):
        first: dict[int, int] = {}  # unseen rows share the pooled density, which is written once
        data["densities"] = [
            {
                "bandwidth": each.bandwidth,
                "points": _flat(each.points),
                "weights": _flat(each.weights),
            }
            if first.setdefault(id(each), row) == row
            else {"same_as": first[id(each)]}
            for row, each in enumerate(node.densities)
        ]
        return data | ({} if node.counts is None else {"counts": _flat(node.counts)})
    line = Parts.of(node.lines)
    data |= {
        "through": _flat(line.centre),
        "coefficients": _flat(line.slopes),
        "variance": _flat(line.first),
    }
    if node.moments is not None:
        data |= _moments_to_data(node.moments)
    if (prior := node.prior) is not None:
        data["prior"] = {"kind": prior.kind, "freedom": _flat(prior.freedom)} | _moments_to_data(
            prior.moments
        )
    return data


def read_continuous(
    lines: Lines, nodes: Mapping[str, Any], is_fitted: bool
) -> tuple[Floats, RowDensities, Floats, dict[str, NormalInverseGamma]]:
    """The lines, the densities, the moments and the priors."""
    flat, moments = np.zeros((2, lines.size))
    densities, priors = RowDensities(), {}
    for name, form in lines.blocks.items():
        data, line, seen = nodes[name], Parts.of(lines.part(flat, name)), lines.part(moments, name)
        if form.is_density:
            addresses, bounds = lines.addresses(name), cast(Kde, form.declaration).bounds
            for address, each in zip(addresses, data["densities"], strict=True):
                densities[address] = (
                    densities[addresses[each["same_as"]]]
                    if "same_as" in each
                    else kde(
                        each["points"], each["bandwidth"], weights=each["weights"], bounds=bounds
                    )
                )
            _put({"counts": seen[..., 0]} if is_fitted else {}, data)
            continue
        _put({"through": line.centre, "coefficients": line.slopes, "variance": line.first}, data)
        checked_lines(form, lines.part(flat, name))
        if is_fitted:
            _read_moments(seen, data)
        if "prior" in data:
            imagined, freedom = np.zeros_like(seen), np.zeros(seen.shape[:-1])
            _read_moments(imagined, data["prior"])
            _put({"freedom": freedom}, data["prior"])
            require_choice("kind", kind := data["prior"]["kind"], ("auto", "weak", "expert"))
            priors[name] = NormalInverseGamma(kind, imagined, freedom)
    lines.put_densities(densities, flat)
    return flat, densities, moments, priors


def _moments_to_data(moments: Floats) -> dict[str, list[float]]:
    counts, means, root = Parts.of(moments)
    parts = {"counts": counts, "means": means, "scatter": scatter_of(moments), "root": root}
    return {key: _flat(part) for key, part in parts.items()}


def _read_moments(moments: Floats, data: Mapping[str, Any]) -> None:
    counts, means, root = Parts.of(moments)
    _put({"counts": counts, "means": means, "scatter": root}, data)
    if "root" in data:
        _put({"root": root}, data)
    else:
        root[...], _ = root_of(root, np.diagonal(root, 0, -1, -2))


def _flat(array: Floats) -> list[float]:
    return np.ravel(array).tolist()


def _put(parts: Mapping[str, Floats], data: Mapping[str, Any]) -> None:
    for key, part in parts.items():
        part[...] = np.array(data[key], np.float64).reshape(part.shape)
        if key == "scatter":  # rounding may leave a square just below 0
            is_negative = (np.diagonal(part, 0, -1, -2) < -1e-6 * np.abs(part).max()).any()
        else:
            is_negative = key in ("counts", "freedom") and (part < 0).any()
        if is_negative or not np.isfinite(part).all():
            raise ValueError(f"the {key} of a continuous node are out of range")
