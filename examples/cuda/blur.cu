// A separable blur. clang refuses it, and interesting.sh keeps that one error.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#include <__clang_cuda_builtin_vars.h>

#define RADIUS 3
#define BLOCK 128

namespace filters {

template <typename Pixel> struct Row {
    const Pixel *pixels;
    int width;

    __device__ Pixel at(int x) const { return pixels[x < 0 ? 0 : x >= width ? width - 1 : x]; }
};

__device__ float weight(int distance)
{
    const float taps[RADIUS + 1] = {0.27f, 0.22f, 0.11f, 0.035f};
    return taps[distance < 0 ? -distance : distance];
}

__global__ void blur_rows(float *out, const float *in, int width, int height)
{
    __shared__ float tile[BLOCK + 2 * RADIUS];
    __shared__ int clipped = 0;
    const int x = blockIdx.x * BLOCK + threadIdx.x, y = blockIdx.y;
    if (y >= height)
        return;

    Row<float> row{in + y * width, width};
    for (int i = threadIdx.x; i < BLOCK + 2 * RADIUS; i += BLOCK)
        tile[i] = row.at(blockIdx.x * BLOCK + i - RADIUS);
    __syncthreads();

    float sum = 0.f;
#pragma unroll
    for (int d = -RADIUS; d <= RADIUS; d++)
        sum += weight(d) * tile[threadIdx.x + RADIUS + d];
    if (sum > 1.f)
        clipped = 1;
    if (x < width)
        out[y * width + x] = clipped ? 1.f : sum;
}

}  // namespace filters
