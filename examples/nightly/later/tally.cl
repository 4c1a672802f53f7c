// Model-written. On PoCL, the work-items share the struct that each should have a copy of.
typedef struct { int bin[4]; } Tally;

kernel void tally(global const int *picks, global int *totals, Tally start)
{
    size_t i = get_global_id(0);
    start.bin[picks[i] % 4] += 1;
    totals[i] = start.bin[0] + start.bin[1];
}
