"""A model-written renderer of a small sky. On PoCL, one pixel of its third frame comes out wrong.

kreduce capture --oracle wrong --reduce -- python render.py
"""

import numpy as np
import pyopencl as cl
from pyopencl import array

SIDE = 32
SOURCE = """
kernel void expose(global const float *sky, global float *light, float gain)
{
    size_t i = get_global_id(0);
    light[i] = gain * sky[i];
}

kernel void twinkle(global const float *light, global float4 *color, float time)
{
    size_t i = get_global_id(0);
    float glow = light[i];
    float4 waves = sin((float4)(time, glow, 0.5f * time, 1e-4f * (i % 7)));
    float haze = glow < 100 ? waves.y : 0;
    color[i] = (float4)(0.5f * waves.x, haze, 0.25f * waves.z, 30 * waves.w);
}

kernel void pack(global const float4 *color, global uchar4 *pixels)
{
    size_t i = get_global_id(0);
    pixels[i] = convert_uchar4_sat(color[i] * 127.3f + 128);
}
"""

platform = min(cl.get_platforms(), key=lambda each: "Portable" not in each.name)
context = cl.Context(platform.get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
expose, twinkle, pack = (cl.Kernel(program, name) for name in ("expose", "twinkle", "pack"))

count = SIDE * SIDE
stars = np.linspace(0, 1, count, dtype=np.float32)
light = array.zeros(queue, count, np.float32)
color = array.zeros(queue, 4 * count, np.float32)
pixels = array.zeros(queue, 4 * count, np.uint8)
for frame in range(1, 5):
    stars[600] = 2e7 if frame == 3 else 1  # The sun comes out.
    sky = array.to_device(queue, stars)
    expose(queue, (count,), (64,), sky.data, light.data, np.float32(1.5))
    twinkle(queue, (count,), (64,), light.data, color.data, np.float32(frame / 9))
    pack(queue, (count,), (64,), color.data, pixels.data)
    print(f"frame {frame}: pixel 600 is {pixels.get()[2400:2404]}", flush=True)
