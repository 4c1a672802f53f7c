/* What the application has made and set. An argument is only bytes, so a buffer is known by its
 * handle. The lock is never held during a call to the driver, which may call back. */
#include "layer.h"

#include <pthread.h>
#include <search.h>

typedef struct {
    Handle handle;
    void *value;
} Pair;

typedef struct {
    Count count;
    Setting *settings;
} Kernel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *memories, *samplers, *kernels;

void lock_tables(void)
{
    pthread_mutex_lock(&lock);
}

void unlock_tables(void)
{
    pthread_mutex_unlock(&lock);
}

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(Handle));
}

void *known(void **table, Handle handle)
{
    Pair **found = tfind(&handle, table, compare);
    return found ? (*found)->value : NULL;
}

/* Returns the old value: a new object may have the address of a released one. */
void *replace_known(void **table, Handle handle, void *value)
{
    Pair **found = tfind(&handle, table, compare), *pair = found ? *found : NULL;
    void *old = pair ? pair->value : NULL;
    tdelete(&handle, table, compare);
    free(pair);
    if (value)
        tsearch(copied(&(Pair){handle, value}, sizeof(Pair)), table, compare);
    return old;
}

static void *exchange(void **table, Handle handle, void *value)
{
    lock_tables();
    void *old = replace_known(table, handle, value);
    unlock_tables();
    return old;
}

static void forget_memory(Handle memory, void *unused)
{
    (void)unused;
    exchange(&memories, memory, NULL);
}

static Handle new_memory(Handle memory)
{
    if (memory && next.SetMemObjectDestructorCallback(memory, forget_memory, NULL) == 0)
        exchange(&memories, memory, memory);
    return memory;
}

bool is_memory(Handle handle)
{
    lock_tables();
    const bool found = known(&memories, handle);
    unlock_tables();
    return found;
}

static Handle create_buffer(Handle context, Flags flags, size_t size, void *host, Status *status)
{
    return new_memory(next.CreateBuffer(context, flags, size, host, status));
}

static Handle create_buffer_with(Handle context, const void *properties, Flags flags, size_t size,
                                 void *host, Status *status)
{
    return new_memory(
        next.CreateBufferWithProperties(context, properties, flags, size, host, status));
}

static Handle create_part(Handle whole, Flags flags, Count type, const void *region, Status *status)
{
    return new_memory(next.CreateSubBuffer(whole, flags, type, region, status));
}

static Handle create_image(Handle context, Flags flags, const void *format, const void *shape,
                           void *host, Status *status)
{
    return new_memory(next.CreateImage(context, flags, format, shape, host, status));
}

static Handle create_image_with(Handle context, const void *properties, Flags flags,
                                const void *format, const void *shape, void *host, Status *status)
{
    return new_memory(
        next.CreateImageWithProperties(context, properties, flags, format, shape, host, status));
}

static Handle create_image_2d(Handle context, Flags flags, const void *format, size_t width,
                              size_t height, size_t pitch, void *host, Status *status)
{
    return new_memory(
        next.CreateImage2D(context, flags, format, width, height, pitch, host, status));
}

static Handle create_image_3d(Handle context, Flags flags, const void *format, size_t width,
                              size_t height, size_t depth, size_t row, size_t slice, void *host,
                              Status *status)
{
    return new_memory(
        next.CreateImage3D(context, flags, format, width, height, depth, row, slice, host, status));
}

static Handle new_sampler(Handle sampler)
{
    Count modes[3] = {0};
    for (Count i = 0; sampler && i < 3; i++)
        next.GetSamplerInfo(sampler, CL_SAMPLER_NORMALIZED_COORDS + i, sizeof *modes, &modes[i],
                            NULL);
    if (sampler)
        free(exchange(&samplers, sampler, copied(modes, sizeof modes)));
    return sampler;
}

static Handle create_sampler(Handle context, Count normalized, Count addressing, Count filter,
                             Status *status)
{
    return new_sampler(next.CreateSampler(context, normalized, addressing, filter, status));
}

static Handle create_sampler_with(Handle context, const void *properties, Status *status)
{
    return new_sampler(next.CreateSamplerWithProperties(context, properties, status));
}

void put_sampler(FILE *json, Handle handle)
{
    lock_tables();
    const Count *modes = known(&samplers, handle);
    if (modes)
        fprintf(json, ", \"sampler\": [%u, %u, %u]", modes[0], modes[1], modes[2]);
    unlock_tables();
}

void put_device(FILE *json, Handle device)
{
    char name[1024] = "", platform_name[1024] = "";
    Handle platform = NULL;
    if (device &&
        next.GetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL) == 0) {
        next.GetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
        next.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name - 1, platform_name, NULL);
    }
    fputs(", \"device\": ", json);
    put_text(json, name);
    fputs(", \"platform\": ", json);
    put_text(json, platform_name);
}

/* A copy, which the caller frees. */
Setting *settings_of(Handle handle, Count count)
{
    Setting *settings = allocated(count * sizeof *settings);
    lock_tables();
    const Kernel *kernel = known(&kernels, handle);
    for (Count i = 0; kernel && i < count && i < kernel->count; i++) {
        settings[i] = kernel->settings[i];
        if (settings[i].bytes)
            settings[i].bytes = copied(settings[i].bytes, settings[i].size);
    }
    unlock_tables();
    return settings;
}

static Handle new_kernel(Handle handle, Handle model)
{
    Count count = 0;
    if (!handle || next.GetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL))
        return handle;
    const Kernel kernel = {count, settings_of(model, count)};
    Kernel *old = exchange(&kernels, handle, copied(&kernel, sizeof kernel));
    for (Count i = 0; old && i < old->count; i++)
        free(old->settings[i].bytes);
    free(old ? old->settings : NULL);
    free(old);
    return handle;
}

static Handle create_kernel(Handle program, const char *name, Status *status)
{
    return new_kernel(next.CreateKernel(program, name, status), NULL);
}

static Handle clone_kernel(Handle model, Status *status)
{
    return new_kernel(next.CloneKernel(model, status), model);
}

static Status create_kernels(Handle program, Count room, Handle *handles, Count *count)
{
    Count own_count = 0, *made = count ? count : &own_count;
    const Status status = next.CreateKernelsInProgram(program, room, handles, made);
    for (Count i = 0; status == 0 && handles && i < *made && i < room; i++)
        new_kernel(handles[i], NULL);
    return status;
}

static void note_setting(Handle handle, Count index, Setting setting)
{
    lock_tables();
    const Kernel *kernel = known(&kernels, handle);
    if (kernel && index < kernel->count) {
        free(kernel->settings[index].bytes);
        setting.bytes = setting.bytes ? copied(setting.bytes, setting.size) : NULL;
        kernel->settings[index] = setting;
    }
    unlock_tables();
}

static Status set_argument(Handle kernel, Count index, size_t size, const void *value)
{
    const Status status = next.SetKernelArg(kernel, index, size, value);
    if (status == 0)
        note_setting(kernel, index, (Setting){value ? BYTES : NO_BYTES, size, (void *)value});
    return status;
}

static Status set_shared_pointer(Handle kernel, Count index, const void *pointer)
{
    const Status status = next.SetKernelArgSVMPointer(kernel, index, pointer);
    stop_waiting();
    if (status == 0)
        note_setting(kernel, index, (Setting){pointer ? SHARED_POINTER : NO_BYTES, 0, NULL});
    return status;
}

void watch_objects(void)
{
    hooks.CreateBuffer = create_buffer;
    hooks.CreateBufferWithProperties = create_buffer_with;
    hooks.CreateSubBuffer = create_part;
    hooks.CreateImage = create_image;
    hooks.CreateImageWithProperties = create_image_with;
    hooks.CreateImage2D = create_image_2d;
    hooks.CreateImage3D = create_image_3d;
    hooks.CreateSampler = create_sampler;
    hooks.CreateSamplerWithProperties = create_sampler_with;
    hooks.CreateKernel = create_kernel;
    hooks.CloneKernel = clone_kernel;
    hooks.CreateKernelsInProgram = create_kernels;
    hooks.SetKernelArg = set_argument;
    hooks.SetKernelArgSVMPointer = set_shared_pointer;
}
