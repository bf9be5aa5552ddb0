#!/usr/bin/env python3
"""Fits the polynomials of codegen/prelude/isa/vector.h and prints their coefficients, highest power first."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

Array = NDArray[np.float64]

LN2 = math.log(2)


def grid(low: float, high: float) -> Array:
    """Returns points that crowd towards both ends, where a fit's error swings fastest, and miss the ends and zero."""
    count = 2000
    angles = np.pi * (np.arange(count, dtype=np.float64) + 0.5) / count
    return np.asarray(low + (high - low) * (1 - np.cos(angles)) / 2, dtype=np.float64)


def erfc(x: Array) -> Array:
    return np.array([math.erfc(value) for value in x])


def minimax(x: Array, y: Array, weight: Array, degree: int) -> Array:
    """Minimises max |weight * (p(x) - y)| by Lawson's reweighted least squares. The lowest power comes first."""
    emphasis = np.ones_like(x)
    for _ in range(300):
        series = Chebyshev.fit(x, y, degree, w=weight * np.sqrt(emphasis))
        emphasis *= np.abs(weight * (series(x) - y))
        emphasis = emphasis / emphasis.max() + 1e-12
    return np.asarray(series.convert(kind=Polynomial).coef, dtype=np.float64)


def fit(name: str, x: Array, y: Array, weight: Array, degree: int, constant: float | None = None) -> Array:
    """Rounds one coefficient at a time to float32, so that the higher ones make up for it. `constant` fixes p(0)."""
    rounded: list[float] = [] if constant is None else [constant]
    residual = y - sum(rounded)
    for power in range(len(rounded), degree + 1):
        monomial = x**power
        rounded.append(float(np.float32(minimax(x, residual / monomial, weight * monomial, degree - power)[0])))
        residual = residual - rounded[-1] * monomial
    print(f"{name}: weighted error {np.abs(weight * residual).max():.2g}")
    print("  " + ", ".join(f"{np.float32(value)!s}f" for value in reversed(rounded)))
    return np.array(rounded)


def fit_exp() -> None:
    r = grid(-LN2 / 2, LN2 / 2)
    fit("exp: 2 e^r", r, 2 * np.exp(r), np.exp(-r) / 2, 5, constant=2)
    f = grid(-0.5, 0.5)
    fit("exp2: 2^f", f, np.exp2(f), np.exp2(-f), 5, constant=1)


def fit_erf() -> None:
    a = grid(0, 1)
    ratio = (1 - erfc(a)) / a
    fit("erf below 1: erf(a) / a - 1 in a^2", a * a, ratio - 1, 1 / ratio, 6)
    a = grid(1, 4)
    fit("erf from 1: log2 erfc(a) in a - 1", a - 1, np.log2(erfc(a)), LN2 * erfc(a) + 1e-5, 6)


def fit_tanh() -> None:
    a = grid(0, 0.625)
    ratio = np.tanh(a) / a
    fit("tanh below 0.625: tanh(a) / a - 1 in a^2", a * a, ratio - 1, 1 / ratio, 5, constant=0)


def fit_gelu() -> None:
    a = grid(0, 5)
    tail = erfc(a / math.sqrt(2)) / 2
    # The stricter of an absolute and a relative error budget, so a weighted error below 1 meets both.
    weight = LN2 * np.maximum(np.minimum(a + 0.1, 1) * tail / 4e-8, 1 / 7e-5)
    # Degree 7 would meet them up to 4, but it turns upwards before the result has underflowed.
    coefficients = fit("gelu: log2 P(X > a)", a, np.log2(tail), weight, 8, constant=-1)
    a = np.linspace(0, 20, 20001)
    exponent = Polynomial(coefficients)(a)
    end = int(np.argmax(exponent < -127))
    if end == 0 or np.any(np.diff(exponent[: end + 1]) >= 0):
        raise SystemExit("error: the gelu polynomial does not fall steadily to -127")
    print(f"  reaches -127 at {a[end]:.3f}")


if __name__ == "__main__":
    fit_exp()
    fit_erf()
    fit_tanh()
    fit_gelu()
