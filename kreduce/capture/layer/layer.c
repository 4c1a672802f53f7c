/* What the loader calls. */
#include "layer.h"

#include <pthread.h>

#define EXPORT __attribute__((visibility("default")))

Calls next, hooks;
static void *table[SLOTS]; /* the loader fills the slots that stay empty */

static void start(Count slots, void *const *target)
{
#define X(slot, result, name, parameters)                                                          \
    if (slot < slots)                                                                              \
        memcpy(&next.name, &target[slot], sizeof next.name);
    FUNCTIONS(X)
#undef X
    watch_objects();
    watch_programs();
    watch_events();
    watch_launches();
#define X(slot, result, name, parameters)                                                          \
    if (next.name)                                                                                 \
        memcpy(&table[slot], &hooks.name, sizeof hooks.name);
    FUNCTIONS(X)
#undef X
    state->loads++;
}

EXPORT Status clGetLayerInfo(Count what, size_t room, void *value, size_t *size)
{
    const Count version = CL_LAYER_API_VERSION_100;
    if (what != CL_LAYER_API_VERSION || (value && room < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (size)
        *size = sizeof version;
    return 0;
}

/* A process may hold two loaders, as when a Python package brings its own. */
EXPORT Status clInitLayer(Count slots, void *const *target, Count *own_slots, void *const **own)
{
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&starting);
    if (!state && open_store())
        start(slots, target);
    pthread_mutex_unlock(&starting);
    *own_slots = slots < SLOTS ? slots : SLOTS;
    *own = table;
    return 0;
}

/* Some loaders pass over a layer that lacks these two. */
EXPORT Status clInitLayerWithProperties(Count slots, void *const *target, Count *own_slots,
                                        void *const **own, const void *properties)
{
    (void)properties;
    return clInitLayer(slots, target, own_slots, own);
}

EXPORT Status clDeinitLayer(void)
{
    return 0;
}
