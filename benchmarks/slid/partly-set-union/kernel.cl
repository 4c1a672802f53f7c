kernel void wave(global float8 *out)
{
    union { float8 all; float lane; } a = {.lane = {0}};
    *out = a.all;
}
