// Model-written. It has no loop, so no candidate can hang a GPU.
typedef struct {
    float4 lift, gain;
    float gamma, saturation, vignette;
} Grade;

float luma(float4 c) { return dot(c.xyz, (float3)(0.2126f, 0.7152f, 0.0722f)); }

float4 to_linear(float4 c)
{
    float4 high = pow((c + 0.055f) / 1.055f, (float4)(2.4f));
    return select(c / 12.92f, high, c > 0.04045f);
}

float4 to_display(float4 c)
{
    float4 high = 1.055f * pow(c, (float4)(1.f / 2.4f)) - 0.055f;
    return select(c * 12.92f, high, c > 0.0031308f);
}

float4 filmic(float4 c)
{
    return c * (2.51f * c + 0.03f) / (c * (2.43f * c + 0.59f) + 0.14f);
}

float grain(float2 at, float seed)
{
    return sin(dot(at, (float2)(129.898f, 782.33f)) * 1000.f + seed);
}

__kernel void grade(__global float4 *out, __global const float4 *in, __global float *brightness,
                    float seed)
{
    const Grade g = {(float4)(0.01f), (float4)(1.1f, 1.f, 0.9f, 1.f), 1.2f, 0.8f, 0.3f};
    const int x = get_global_id(0), y = get_global_id(1), at = y * get_global_size(0) + x;
    const float2 place = (float2)(x, y) / (float2)(get_global_size(0), get_global_size(1));
    float4 colour = to_linear(clamp(in[at], 0.f, 1.f));
    colour = pow(fmax(colour * g.gain + g.lift, 0.f), (float4)(1.f / g.gamma));
    colour = mix((float4)(luma(colour)), colour, g.saturation);
    if (length(place - 0.5f) > 0.25f)
        colour *= 1.f - g.vignette * smoothstep(0.25f, 0.8f, length(place - 0.5f));
    colour = to_display(clamp(filmic(colour), 0.f, 1.f));
    brightness[at] = luma(colour);
    out[at] = colour + 0.5f * grain(place * 100.f, seed);
}
