"""Calls five routines of CLBlast's shared library on seeded matrices."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np

SIDE = 512
ROW_MAJOR = 101
PLAIN = 111
TRANSPOSED = 112
ALL_DEVICES = 0xFFFFFFFF
FROM_THE_HOST = 1 << 5

opencl = ctypes.CDLL("libOpenCL.so.1")
clblast = ctypes.CDLL("libclblast.so.1")
for made in (opencl.clCreateContext, opencl.clCreateCommandQueue, opencl.clCreateBuffer):
    made.restype = c_void_p
platform = c_void_p()
device = c_void_p()
opencl.clGetPlatformIDs(1, byref(platform), None)
opencl.clGetDeviceIDs(platform, c_size_t(ALL_DEVICES), 1, byref(device), None)
context = c_void_p(opencl.clCreateContext(None, 1, byref(device), None, None, None))
queue = c_void_p(opencl.clCreateCommandQueue(context, device, c_size_t(0), None))
random = np.random.default_rng(3)


def buffer(count: int) -> tuple[c_void_p, c_size_t]:
    """Returns a buffer of random floats, and the offset that CLBlast wants after it."""
    data = random.uniform(-1, 1, count).astype(np.float32)
    terms = c_size_t(FROM_THE_HOST), c_size_t(data.nbytes), c_void_p(data.ctypes.data), None
    return c_void_p(opencl.clCreateBuffer(context, *terms)), c_size_t(0)


def call(routine: str, *terms: object) -> None:
    status = getattr(clblast, f"CLBlast{routine}")(*terms, byref(queue), None)
    assert not (status or opencl.clFinish(queue)), (routine, status)


n = c_size_t(SIDE)
count = c_size_t(SIDE * SIDE)
one = c_size_t(1)
half = c_float(0.5)
a, b, c = (buffer(SIDE * SIDE) for _ in range(3))
x, y = (buffer(SIDE) for _ in range(2))
call("Saxpy", count, half, *a, one, *b, one)
call("Sdot", count, *x, *a, one, *b, one)
call("Sgemv", ROW_MAJOR, PLAIN, n, n, half, *a, n, *x, one, half, *y, one)
call("Sgemm", ROW_MAJOR, PLAIN, TRANSPOSED, n, n, n, half, *a, n, *b, n, half, *c, n)
call("Somatcopy", ROW_MAJOR, TRANSPOSED, n, n, half, *c, n, *a, n)
