// A model-written pipeline that bins samples and turns the counts into tail probabilities.
#define BINS 8

__kernel void clear(__global int *counts)
{
    counts[get_global_id(0)] = 0;
}

__kernel void smooth(__global float *to, __global const float *from, int count)
{
    int i = get_global_id(0);
    to[i] = (from[max(i - 1, 0)] + 2.f * from[i] + from[min(i + 1, count - 1)]) / 4.f;
}

__kernel void stretch(__global float *samples, float gain, float bias)
{
    int i = get_global_id(0);
    samples[i] = clamp(samples[i] * gain + bias, 0.f, 0.99f);
}

__kernel void tally(__global int *counts, __global const float *samples)
{
    atomic_inc(&counts[(int)(samples[get_global_id(0)] * BINS)]);
}

__kernel void deviate(__global float *scores, __global const int *counts, float mean)
{
    int bin = get_global_id(0);
    scores[bin] = (counts[bin] - mean) / sqrt(mean);
}

__kernel void tails(__global float *chances, __global const float *scores,
                    __global const int *counts)
{
    int bin = get_global_id(0);
    chances[bin] = counts[bin] ? erfc(fabs(scores[bin]) * M_SQRT1_2_F) : 1.f;
}
