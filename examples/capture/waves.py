"""A model-written application around ../ripple/kernel.cl. Its sixth frame hangs on PoCL.

kreduce capture --reduce -- python waves.py
"""

from pathlib import Path

import numpy as np
import pyopencl as cl
from pyopencl import array

STORM_FRAME = 6

# PoCL if it is there, else another CPU driver: a hang could take a GPU's display down.
platforms = sorted(cl.get_platforms(), key=lambda each: "Portable" not in each.name)
device = next(d for each in platforms for d in each.get_devices() if d.type & cl.device_type.CPU)
context = cl.Context([device])  # on some drivers a queue does not keep its context usable
queue = cl.CommandQueue(context)
source = (Path(__file__).parent.parent / "ripple/kernel.cl").read_text()
ripple = cl.Program(context, source).build().ripple

surface, foam, settled = (array.zeros(queue, size, np.float32) for size in (256, 64, 64))
seabed = array.to_device(queue, np.float32(2.5 + np.arange(64) % 7))
table = np.float32([0.12, 0, 0.55, 0.2, 3.5, 22, 41, 1.8, 20, 0, 65, 0, 0, 0, 0, 0])
for frame in range(1, 11):
    table[13] = 0.5 if frame < STORM_FRAME else 2.8e7
    buffers = surface, foam, settled, array.to_device(queue, table), seabed
    values = np.float32([1.5, 2 * frame, 0.125, 0.4])
    ripple(queue, (8, 8), (4, 4), *(each.data for each in buffers), *values)
    print(f"frame {frame}: level {surface.get()[0]:.4f}", flush=True)
