// Model-written. NVIDIA's compiler refuses the array that is reached through a private pointer.
typedef struct {
    int count;
    float taps[4];
} Filter;

float total(float taps[4]) { return taps[0] + taps[1] + taps[2] + taps[3]; }

float gain(Filter *filter) { return filter->count * total(filter->taps); }
