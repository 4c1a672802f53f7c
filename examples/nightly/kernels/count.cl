// Model-written. PoCL refuses to build it, since its headers leak a macro of this name.
typedef uint INTTYPE;

kernel void count(global INTTYPE *bits)
{
    INTTYPE word = bits[get_global_id(0)];
    bits[get_global_id(0)] = popcount(word);
}
