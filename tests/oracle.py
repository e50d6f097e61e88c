"""Test matrices with a planted spectrum, and the accuracy contract checked against a plain SVD."""

import numpy as np
from scipy import sparse

TOLERANCES = {  # singular value (relative, floor), residual, orthonormality
    True: (1e-5, 1e-6, 1e-3, 1e-5),
    False: (1e-9, 1e-13, 1e-6, 1e-10),
}


def planted(n, d, sigma, seed=0, offset=0.0):
    """Centred rows with exactly these singular values, plus an offset."""
    rng = np.random.default_rng(seed)
    rank = len(sigma)
    left = rng.standard_normal((n, rank))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.standard_normal((d, rank)))[0]
    return (left * sigma) @ right.T + offset


def realistic(n, d, seed=0, dtype=np.float64):
    """Eigenvalues that fall as 1/i onto a noise floor, with non-zero means."""
    rng = np.random.default_rng(seed)
    rank = min(n, d, 100)
    axes = np.linalg.qr(rng.standard_normal((d, rank)))[0].T
    signal = rng.standard_normal((n, rank)) / np.sqrt(np.arange(1, rank + 1)) @ axes
    return (10 * signal + 0.3 * rng.standard_normal((n, d)) + rng.uniform(-2, 2, d)).astype(dtype)


def with_gaps(data, share, seed=0):
    gappy = np.array(data, dtype=data.dtype if data.dtype.kind == "f" else float)
    gappy[np.random.default_rng(seed).random(data.shape) < share] = np.nan
    return gappy


def standardized(data, center=True, scale=False, ddof=1, weights=None):
    """The exactly centred and scaled rows over a common unit, and that unit."""
    data = data.toarray() if sparse.issparse(data) else np.asarray(data)
    rows = data.astype(np.longdouble)
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    if center:
        rows = rows - rows[weights.argmax()]
        for _ in range(2):
            rows -= (rows * weights[:, None]).sum(axis=0) / weights.sum()
    rows *= np.sqrt(weights)[:, None]
    if scale:
        rows /= np.where(rows.any(axis=0), np.abs(rows).max(axis=0), 1)
        step = 1 if (weights % 1 == 0).all() else (weights @ weights) / weights.sum()
        spread = np.sqrt(np.square(rows).sum(axis=0) / (weights.sum() - ddof * step))
        rows /= np.where(spread > 0, spread, 1)
    unit = 2.0 ** int(np.log2(np.abs(rows).max()))
    return (rows / unit).astype(np.float64), unit


def contract_excess(model, data, **options):
    """Each error over what the contract allows: 1 or less passes."""
    model = model.on_host()
    rows, unit = standardized(data, **options)
    relative, floor, residual, orthonormal = TOLERANCES[data.dtype == np.float32]
    sigma = np.linalg.svd(rows if len(rows) > rows.shape[1] else rows.T, compute_uv=False)
    top, sigma = sigma[0], sigma[: model.n_components]
    axes, found = model.components.astype(np.float64), model.singular_values.astype(np.float64) / unit
    misfit = np.linalg.norm((axes @ rows.T) @ rows - np.square(sigma)[:, None] * axes, axis=1)
    return {
        "singular value": (np.abs(found - sigma) / (relative * sigma + floor * top)).max(),
        "residual": (misfit / (residual * sigma**2 + floor * top**2)).max(),
        "orthonormality": np.abs(axes @ axes.T - np.eye(len(axes))).max() / orthonormal,
    }


def assert_contract(model, data, **options):
    excess = contract_excess(model, data, **options)
    assert all(value <= 1 for value in excess.values()), (excess, model.diagnostics)
    assert model.diagnostics.meets_contract
    assert model.on_host().components.dtype == (np.float32 if data.dtype == np.float32 else np.float64)


def assert_same_model(found, expected, tolerance=1e-8):
    found, expected = found.on_host(), expected.on_host()
    assert found.n_components == expected.n_components
    largest = expected.explained_variance[0]
    np.testing.assert_allclose(
        found.explained_variance, expected.explained_variance, rtol=tolerance, atol=1e-13 * largest
    )
    np.testing.assert_allclose(found.mean, expected.mean, rtol=tolerance, atol=tolerance)
    real = expected.explained_variance > 1e-10 * largest
    np.testing.assert_allclose(found.components[real], expected.components[real], atol=1000 * tolerance)
