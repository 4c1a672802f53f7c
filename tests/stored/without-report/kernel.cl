typedef int INTTYPE;

kernel void twice(global INTTYPE *out)
{
    size_t i = get_global_id(0);
    out[i];
}
