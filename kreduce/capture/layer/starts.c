/* When a launch starts to run. A driver may compile its kernel first, which can take minutes, so
 * kreduce counts a launch's time only from its start. */
#include "layer.h"

#include <inttypes.h>

static const char PREPARING[] = "preparing";

void name_launch(char *entry, uint64_t number)
{
    snprintf(entry, NAME_SIZE, "launch-%" PRIu64, number);
}

/* For a launch that has an entry. One without has `state->unrecorded_preparing`. */
void note_preparing(const char *entry)
{
    save_mark(entry, PREPARING);
}

/* It only takes marks away, so it may come late, twice, or after the entry is gone. */
void note_start(uint64_t number)
{
    char entry[NAME_SIZE];
    name_launch(entry, number);
    if (!atomic_compare_exchange_strong(&state->unrecorded_preparing, &number, 0))
        remove_mark(entry, PREPARING);
}

static void on_start(Handle event, Status status, void *number)
{
    (void)event;
    (void)status;
    note_start((uintptr_t)number);
}

/* A CPU's driver does. A GPU's may say nothing until the launch has ended. */
static bool reports_starts(Handle queue)
{
    Handle device = NULL;
    Flags type = 0;
    if (next.GetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL) == 0)
        next.GetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    return (type & ~(Flags)CL_DEVICE_TYPE_DEFAULT) == CL_DEVICE_TYPE_CPU;
}

/* Where the driver will not report the start, the launch counts as running from now on. */
void await_start(uint64_t number, Handle queue, Handle event)
{
    if (!event || !reports_starts(queue) ||
        next.SetEventCallback(event, CL_RUNNING, on_start, (void *)(uintptr_t)number))
        note_start(number);
}
