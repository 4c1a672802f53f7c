kernel void median(global float *out, local float4 *window)
{
    window[0] = 1;
    float8 both = (float8)(window[0], window[1]);
    *out = fmax(both.s0, both.s5);
}
