// Model-written. It passes.
kernel void scale(global float *samples, float gain)
{
    samples[get_global_id(0)] *= gain;
}
