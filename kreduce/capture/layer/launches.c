/* A launch: its inputs are read and saved, then it runs and is waited for, so that one with no
 * end on record is the one at fault.
 *
 * Where the application's thread must not wait, a helper thread does, and a user event of the
 * layer's own holds the launch back until its inputs are saved. */
#include "layer.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* The arguments of clEnqueueNDRangeKernel. */
typedef struct {
    Handle queue, kernel;
    Count dimensions;
    const size_t *offset, *global, *local;
    Count waits;
    const Handle *wait_list;
} Request;

typedef struct {
    uint64_t number;
    char entry[NAME_SIZE];
    char *description; /* the start of its record */
    Program program;
    Count count;
    Transfer *inputs, *outputs; /* for each argument; without memory where there is none to read */
    Handle queue, gate, event;
    Status refusal; /* of the call that enqueues it */
    uint64_t began, ended; /* in microseconds */
} Launch;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000) + time.tv_nsec / 1000;
}

static void put_sizes(FILE *json, const char *key, Count dimensions, const size_t *sizes)
{
    fprintf(json, ", \"%s\": [", key);
    for (Count i = 0; sizes && i < dimensions && i < 3; i++)
        fprintf(json, "%s%zu", i ? ", " : "", sizes[i]);
    fputc(']', json);
}

static void put_argument(FILE *json, const Setting *setting, Transfer *input)
{
    static const char *const kinds[] = {"unset", "bytes", "none", "svm"};
    Handle handle = NULL;
    fprintf(json, "{\"kind\": \"%s\", \"size\": %zu, \"raw\": \"", kinds[setting->kind],
            setting->size);
    for (size_t i = 0; setting->bytes && i < setting->size; i++)
        fprintf(json, "%02x", ((const unsigned char *)setting->bytes)[i]);
    fputc('"', json);
    if (setting->kind == UNSET)
        stop_waiting(); /* an extension may have given it memory that the host shares */
    if (setting->bytes && setting->size == sizeof handle)
        memcpy(&handle, setting->bytes, sizeof handle);
    put_sampler(json, handle);
    if (is_memory(handle))
        describe_memory(json, input, handle);
    fputc('}', json);
}

static void describe(Launch *launch, FILE *json, Handle kernel)
{
    Handle program = NULL, device = NULL;
    next.GetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    next.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof launch->count, &launch->count, NULL);
    next.GetCommandQueueInfo(launch->queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    put_device(json, device);
    launch->program = program_of(program);
    launch->inputs = allocated(launch->count * sizeof(Transfer));
    Setting *settings = settings_of(kernel, launch->count);
    uint64_t bytes = 0;
    fputs(", \"arguments\": [", json);
    for (Count i = 0; i < launch->count; i++) {
        fputs(i ? ", " : "", json);
        put_argument(json, &settings[i], &launch->inputs[i]);
        bytes += launch->inputs[i].blob.size;
        free(settings[i].bytes);
    }
    fputc(']', json);
    free(settings);
    for (Count i = 0; bytes > state->most_launch_bytes && i < launch->count; i++)
        launch->inputs[i].memory = NULL;
    launch->outputs = copied(launch->inputs, launch->count * sizeof(Transfer));
    for (Count i = 0; i < launch->count; i++)
        if (launch->outputs[i].flags & CL_MEM_READ_ONLY)
            launch->outputs[i].memory = NULL;
}

static void start_all(const Launch *launch, Transfer *transfers, Count waits,
                      const Handle *wait_list)
{
    for (Count i = 0; i < launch->count; i++)
        if (transfers[i].memory)
            start_transfer(&transfers[i], launch->queue, waits, wait_list);
    next.Flush(launch->queue);
}

static void finish_all(const Launch *launch, Transfer *transfers, FILE *json, bool saves)
{
    fputs(", \"data\": [", json);
    for (Count i = 0; i < launch->count; i++) {
        const bool has_come = finish_transfer(&transfers[i]);
        fprintf(json, "%s\"%s\"", i ? ", " : "", has_come ? transfers[i].blob.digest : "");
        if (has_come && saves)
            save_blob(launch->entry, &transfers[i].blob);
        free(transfers[i].blob.bytes);
    }
    fputs("]}\n", json);
    fclose(json);
}

static void save_start(Launch *launch)
{
    char *text;
    size_t size;
    FILE *json = open_memstream(&text, &size);
    fputs(launch->description, json);
    begin_entry(launch->entry);
    note_preparing(launch->entry);
    save_program(json, launch->entry, &launch->program);
    finish_all(launch, launch->inputs, json, true);
    save_record(launch->entry, "start.json", text, true);
    free(text);
    forget_old_launches(launch->number);
}

static void keep(uint64_t number)
{
    uint64_t none = 0;
    atomic_compare_exchange_strong(&state->kept, &none, number);
}

static void save_end(Launch *launch, const char *call, Status status)
{
    char *text;
    size_t size;
    note_start(launch->number); /* the driver's own word may still be on its way */
    FILE *json = open_memstream(&text, &size);
    fprintf(json, "{\"call\": \"%s\", \"status\": %d", call, status);
    if (launch->ended)
        fprintf(json, ", \"microseconds\": %" PRIu64, launch->ended - launch->began);
    finish_all(launch, launch->outputs, json, state->checker || state->kept == launch->number);
    save_record(launch->entry, "end.json", text, false);
    if (launch->number < state->oldest && launch->number != state->kept && !state->checker)
        remove_entry(launch->entry);
    if (launch->event)
        next.ReleaseEvent(launch->event);
    free(text);
    free_program(&launch->program);
    free(launch->description);
    free(launch->inputs);
    free(launch->outputs);
    free(launch);
}

static void wait_here(Launch *launch)
{
    await_start(launch->number, launch->queue, launch->event);
    const Status finished = next.Finish(launch->queue);
    launch->ended = now();
    const Status status = failure_of(launch->event, finished);
    if (status)
        keep(launch->number);
    else
        start_all(launch, launch->outputs, 0, NULL);
    save_end(launch, finished ? "clFinish" : "the launch's event", status);
}

/* The outputs are not read: once the launch has ended, the application may free their memory. */
static void wait_elsewhere(void *argument)
{
    Launch *launch = argument;
    save_start(launch);
    await_start(launch->number, launch->queue, launch->event);
    launch->began = now();
    next.SetUserEventStatus(launch->gate, CL_COMPLETE);
    next.ReleaseEvent(launch->gate);
    if (launch->refusal) {
        save_end(launch, "clEnqueueNDRangeKernel", launch->refusal);
        return;
    }
    next.WaitForEvents(1, &launch->event);
    launch->ended = now();
    const Status status = failure_of(launch->event, 0);
    if (status)
        keep(launch->number);
    save_end(launch, "the launch's event", status);
}

static bool is_recorded(uint64_t number, const char *kernel)
{
    const char *wanted = getenv("KREDUCE_KERNEL");
    const bool is_over = state->kept;
    const uint64_t nth = state->wanted_number;
    if ((!wanted || !strcmp(wanted, kernel)) && ++state->matches == nth)
        keep(number);
    return !is_over && (wanted || number + state->window > nth);
}

static Handle new_gate(Handle queue)
{
    Handle context = NULL;
    next.GetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    return next.CreateUserEvent(context, NULL);
}

/* The gate may be NULL. */
static Status pass_on(const Request *request, Handle gate, Handle *event)
{
    Count waits = request->waits;
    Handle *wait_list = allocated((waits + 1) * sizeof(Handle));
    for (Count i = 0; i < waits; i++)
        wait_list[i] = request->wait_list[i];
    if (gate)
        wait_list[waits++] = gate;
    const Status status = next.EnqueueNDRangeKernel(
        request->queue, request->kernel, request->dimensions, request->offset, request->global,
        request->local, waits, waits ? wait_list : NULL, event);
    free(wait_list);
    return status;
}

/* It is still waited for, so that a hang is noticed. A failure leaves its number. */
static Status enqueue_unrecorded(const Request *request, uint64_t number, Handle *event)
{
    uint64_t none = 0;
    if (!may_wait() || !atomic_compare_exchange_strong(&state->unrecorded, &none, number))
        return pass_on(request, NULL, event);
    state->unrecorded_preparing = number;
    const Handle queue = request->queue;
    Handle own_event = NULL;
    const Status status = pass_on(request, NULL, &own_event);
    await_start(number, queue, status ? NULL : own_event);
    if (status || !failure_of(NULL, next.Finish(queue)))
        state->unrecorded = 0;
    state->unrecorded_preparing = 0;
    if (!status && event)
        *event = own_event;
    else if (!status)
        next.ReleaseEvent(own_event);
    return status;
}

static Status enqueue_recorded(const Request *request, uint64_t number, const char *name,
                               Handle *event)
{
    const Handle queue = request->queue;
    Launch *launch = copied(&(Launch){.number = number, .queue = queue}, sizeof *launch);
    name_launch(launch->entry, number);
    size_t size;
    FILE *json = open_memstream(&launch->description, &size);
    fprintf(json, "{\"format\": %d, \"process\": %d, \"kernel\": ", FORMAT, (int)getpid());
    put_text(json, name);
    put_sizes(json, "global", request->dimensions, request->global);
    put_sizes(json, "local", request->dimensions, request->local);
    put_sizes(json, "offset", request->dimensions, request->offset);
    describe(launch, json, request->kernel);
    fclose(json);

    start_all(launch, launch->inputs, request->waits, request->wait_list);
    launch->gate = may_wait() ? NULL : new_gate(queue);
    if (!launch->gate)
        save_start(launch);
    launch->began = now();
    const Status status = pass_on(request, launch->gate, &launch->event);
    if ((launch->refusal = status))
        launch->event = NULL;
    else if (event)
        next.RetainEvent(*event = launch->event);
    if (launch->gate)
        in_a_helper(wait_elsewhere, launch);
    else if (status)
        save_end(launch, "clEnqueueNDRangeKernel", status);
    else
        wait_here(launch);
    return status;
}

static Status enqueue(Handle queue, Handle kernel, Count dimensions, const size_t *offset,
                      const size_t *global, const size_t *local, Count waits,
                      const Handle *wait_list, Handle *event)
{
    char name[1024] = "";
    const bool is_sound =
        queue && global && !waits == !wait_list &&
        next.GetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name - 1, name, NULL) == 0;
    if (!is_sound)
        return next.EnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                         wait_list, event);
    const Request request = {queue, kernel, dimensions, offset, global, local, waits, wait_list};
    await_room();
    const uint64_t number = ++state->launches;
    return is_recorded(number, name) ? enqueue_recorded(&request, number, name, event)
                                     : enqueue_unrecorded(&request, number, event);
}

static Status enqueue_task(Handle queue, Handle kernel, Count waits, const Handle *wait_list,
                           Handle *event)
{
    const size_t one = 1;
    return enqueue(queue, kernel, 1, NULL, &one, &one, waits, wait_list, event);
}

void watch_launches(void)
{
    hooks.EnqueueNDRangeKernel = enqueue;
    hooks.EnqueueTask = enqueue_task;
}
