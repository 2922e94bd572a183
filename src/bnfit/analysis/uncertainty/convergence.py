"""Whether chains have mixed: split R-hat and effective sample size."""

import numpy as np

from bnfit.utils.arrays import Floats

_ENTRIES_AT_ONCE = 1024


def mixing(draws: Floats) -> tuple[Floats, Floats]:
    """R-hat and effective sample size for each entry of (draws, chains, entries)."""
    draws = draws.swapaxes(0, 1)
    entries = range(0, max(draws.shape[-1], 1), _ENTRIES_AT_ONCE)
    parts = [_mixing(draws[..., first : first + _ENTRIES_AT_ONCE]) for first in entries]
    rhat, ess = map(np.concatenate, zip(*parts, strict=True))
    return rhat, ess


def _mixing(draws: Floats) -> tuple[Floats, Floats]:
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]])
    total = len(halves) * length
    means = halves.mean(axis=1)
    spectrum = np.fft.rfft(halves - means[:, None], 2 * length, axis=1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    covariance = np.fft.irfft(power, axis=0)[:length] / length
    within = covariance[0] * length / (length - 1)
    pooled = covariance[0] + means.var(axis=0, ddof=1)
    varies = pooled > 1e-24
    pooled = np.where(varies, pooled, 1.0)
    correlation = 1.0 - (within - covariance) / pooled
    correlation[0] = 1.0
    # Geyer's rule: add pairs of lags for as long as they stay positive and fall.
    pairs = correlation[: length - 1 : 2] + correlation[1::2]
    time = 2.0 * np.minimum.accumulate(pairs, axis=0).clip(min=0.0).sum(axis=0) - 1.0
    rhat = np.sqrt(pooled / np.maximum(within, 1e-300))
    return np.where(varies, rhat, 1.0), np.where(varies, total / np.maximum(time, 1.0), total)
