"""Integrates a seeded detector frame with three of pyFAI's OpenCL methods."""

import numpy as np
import pyFAI

integrator = pyFAI.load({"detector": "Pilatus300k", "dist": 0.1, "poni1": 0.05, "poni2": 0.04})
frame = np.random.default_rng(2).poisson(100, integrator.detector.shape).astype(np.int32)
for method in (("bbox", "csr"), ("bbox", "lut"), ("no", "histogram")):
    result = integrator.integrate1d(frame, 500, method=(*method, "opencl"), unit="r_mm")
    print(result.method, result.intensity.sum())
