"""Compress a many-band picture to a chosen PSNR, and restore it."""

from pathlib import Path

import numpy as np

import fewdims

# A scene of 120 × 160 pixels in 100 bands: four materials mixed in smooth patches, with sensor noise.
rng = np.random.default_rng(0)
y, x, material = np.ogrid[:120, :160, :4]
abundance = np.exp(2 * np.sin(x / (11 + 5 * material) + material) * np.cos(y / (23 - 4 * material)))
abundance /= abundance.sum(axis=2, keepdims=True)
spectra = 3000 + rng.normal(0, 80, (4, 100)).cumsum(axis=1)
cube = np.rint(abundance @ spectra + rng.normal(0, 5, (120, 160, 100))).astype(np.uint16)

archive = Path("cube.fewz")
archive.write_bytes(fewdims.compress(cube, psnr=48))
restored = fewdims.restore(archive)

error = np.sqrt(np.mean((restored.astype(float) - cube) ** 2))
print(f"{cube.nbytes:,} bytes became {archive.stat().st_size:,}")
print(f"{restored.dtype} {restored.shape} at {20 * np.log10(np.ptp(cube) / error):.1f} dB")
