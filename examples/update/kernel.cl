// Model-written. Each stop of a conveyor hands its parcel to the stop before it, and weighs it.
// It is right on PoCL 6.0, and wrong on PoCL 7.1.

#define STOPS 16

int surcharge(int grams)
{
    return grams > 100 ? grams / 10 : 0;
}

kernel void advance(global const int *parcels, global int *fees)
{
    local int belt[STOPS];
    int stop = get_local_id(0);

    belt[stop] = parcels[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    int incoming = belt[(stop + 1) % STOPS];
    barrier(CLK_LOCAL_MEM_FENCE);
    belt[stop] = incoming;
    barrier(CLK_LOCAL_MEM_FENCE);

    int grams = belt[stop];
    fees[get_global_id(0)] = 2 * grams + surcharge(grams);
}
