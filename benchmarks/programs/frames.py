"""A model-written program of 240 launches: four kernels on each of 60 frames.

    python frames.py [--spoil FRAME] [--side N]

With --spoil, one pixel of that frame is bright enough to meet a real bug of PoCL's sin().
"""

import argparse

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void expose(global const ushort *raw, global const float *gain, global float *light)
{
    size_t i = get_global_id(0);
    light[i] = raw[i] * gain[i] / 65535;
}

kernel void smooth(global const float *light, global float *soft, int side)
{
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dx = -1; dx <= 1; dx++)
        sum += light[y * side + clamp(x + dx, 0, side - 1)];
    soft[y * side + x] = sum / 3;
}

kernel void shimmer(global const float *light, global const float *soft, global float4 *color,
                    int side, float time)
{
    int i = get_group_id(1) * get_local_size(1) * side + get_local_id(1) * side + get_global_id(0);
    float peak = light[i];
    float4 waves = sin((float4)(time, peak, 0.5f * time, 1e-4f * (i % 7)));
    color[i] = (float4)(waves.x, peak < 100 ? waves.y : 0, fmin(soft[i], 1.0f), 30 * waves.w);
}

kernel void pack(global const float4 *color, global uchar4 *pixels)
{
    size_t i = get_global_id(0);
    pixels[i] = convert_uchar4_sat(color[i] * 127.3f + 128);
}
"""

parser = argparse.ArgumentParser()
parser.add_argument("--spoil", type=int)
parser.add_argument("--side", type=int, default=256)
arguments = parser.parse_args()
side = arguments.side
count = side * side
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
expose, smooth, shimmer, pack = (
    cl.Kernel(program, name)
    for program in [cl.Program(context, SOURCE).build()]
    for name in ("expose", "smooth", "shimmer", "pack")
)
raw, gain, light, soft, color, pixels = (
    cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(count * size))
    for size in (2, 4, 4, 4, 16, 4)
)
random = np.random.default_rng(4)
for frame in range(60):
    gains = np.ones(count, np.float32)
    if frame == arguments.spoil:
        gains[count * 5 // 8 + 37] = 9e7
    cl.enqueue_copy(queue, raw, random.integers(30_000, 65_536, count, np.uint16))
    cl.enqueue_copy(queue, gain, gains)
    expose(queue, (count,), (64,), raw, gain, light)
    smooth(queue, (side, side), None, light, soft, np.int32(side))
    shimmer(queue, (side, side), (8, 8), light, soft, color, np.int32(side), np.float32(frame / 9))
    pack(queue, (count,), None, color, pixels)
queue.finish()
print("60 frames")
