/* The entry points: loads PoCL and patches its dispatch table. A launch really runs, and its
 * fault comes in clFinish. One thread at a time may call the driver. */
#include "faulty.h"

#include <dlfcn.h>

#define EXPORT __attribute__((visibility("default")))

enum { RECENT_KERNELS = 64, RECENT_BUFFERS = 1024 };

cl_icd_dispatch pocl;

static Kernel kernels[RECENT_KERNELS];
static cl_mem buffers[RECENT_BUFFERS];
static unsigned kernels_seen, buffers_seen;

/* The launch that the next clFinish judges. */
static struct {
    cl_event event;
    Kernel kernel;
    bool hangs, crashes;
} pending;

void *pocl_symbol(const char *name)
{
    static void *library;
    if (!library && !(library = dlopen(setting("FAULTY_POCL", "libpocl.so.2"), RTLD_NOW)))
        give_up("cannot load PoCL", dlerror());
    void *symbol = dlsym(library, name);
    if (!symbol)
        give_up("PoCL lacks a symbol", name);
    return symbol;
}

static cl_context context_of(cl_command_queue queue)
{
    cl_context context = NULL;
    pocl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    return context;
}

static void *refuse(cl_int code, cl_int *error)
{
    if (error)
        *error = code;
    return NULL;
}

static cl_program create_program(cl_context context, cl_uint count, const char **strings,
                                 const size_t *lengths, cl_int *error)
{
    if (context_error(context))
        return refuse(context_error(context), error);
    if (!has_bug("round") || !count || !strings)
        return pocl.clCreateProgramWithSource(context, count, strings, lengths, error);
    char *prelude = round_prelude();
    const char *all_strings[count + 1];
    size_t all_lengths[count + 1];
    for (cl_uint i = 0; i <= count; i++) {
        all_strings[i] = i ? strings[i - 1] : prelude;
        all_lengths[i] = i && lengths ? lengths[i - 1] : 0;
    }
    cl_program program =
        pocl.clCreateProgramWithSource(context, count + 1, all_strings, all_lengths, error);
    free(prelude);
    return program;
}

/* A binary from another process would hold that process's address for round()'s record. */
static cl_program refuse_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                                const size_t *lengths, const unsigned char **binaries,
                                cl_int *statuses, cl_int *error)
{
    (void)context, (void)devices, (void)lengths, (void)binaries;
    for (cl_uint i = 0; statuses && i < count; i++)
        statuses[i] = CL_INVALID_BINARY;
    return refuse(CL_INVALID_BINARY, error);
}

/* A binary is PoCL's, followed by the assembly as text. */
static cl_int get_program_info(cl_program program, cl_program_info what, size_t size, void *value,
                               size_t *size_out)
{
    cl_int error = pocl.clGetProgramInfo(program, what, size, value, size_out);
    if (error || !value || (what != CL_PROGRAM_BINARY_SIZES && what != CL_PROGRAM_BINARIES))
        return error;
    size_t names_size, binary_size;
    if (pocl.clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, 0, NULL, &names_size))
        return CL_SUCCESS; /* not built */
    char names[names_size + 1];
    names[0] = '\0';
    pocl.clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names, names, NULL);
    pocl.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof binary_size, &binary_size, NULL);
    char *assembly = assembly_of(program, names);
    if (what == CL_PROGRAM_BINARY_SIZES)
        *(size_t *)value += strlen(assembly);
    else if (*(char **)value)
        memcpy(*(char **)value + binary_size, assembly, strlen(assembly));
    free(assembly);
    return CL_SUCCESS;
}

static Kernel *record_of(cl_kernel handle)
{
    for (int i = 0; i < RECENT_KERNELS; i++)
        if (kernels[i].handle == handle)
            return &kernels[i];
    Kernel *kernel = &kernels[kernels_seen++ % RECENT_KERNELS];
    *kernel = (Kernel){.handle = handle};
    return kernel;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *error)
{
    cl_kernel handle = pocl.clCreateKernel(program, name, error);
    if (handle) /* it may have the address of a released one */
        *record_of(handle) = (Kernel){.handle = handle};
    return handle;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error)
{
    if (context_error(context))
        return refuse(context_error(context), error);
    cl_mem buffer = pocl.clCreateBuffer(context, flags, size, host, error);
    return buffers[buffers_seen++ % RECENT_BUFFERS] = buffer;
}

static cl_int set_argument(cl_kernel handle, cl_uint index, size_t size, const void *value)
{
    cl_int error = pocl.clSetKernelArg(handle, index, size, value);
    if (error || index >= MAX_ARGUMENTS)
        return error;
    cl_mem *slot = &record_of(handle)->buffers[index];
    *slot = NULL;
    for (int i = 0; value && size == sizeof *slot && i < RECENT_BUFFERS; i++)
        if (!memcmp(value, &buffers[i], size))
            *slot = buffers[i];
    return CL_SUCCESS;
}

static cl_int finish(cl_command_queue queue)
{
    cl_context context = context_of(queue);
    cl_int error = context_error(context);
    if (error || (error = pocl.clFinish(queue)) || !pending.event)
        return error;
    const Kernel *kernel = &pending.kernel;
    bool hangs = (has_bug("round") && take_rounded_lanes()) || pending.hangs;
    hangs |= has_bug("leftover") && meets_leftover(kernel);
    bool crashes = has_bug("buffers") && kernel->launches >= 2 && has_many_buffers(kernel);
    crashes |= pending.crashes;
    if (is_wedged("block")) {
        log_launch(kernel->name, "dead");
        block_forever();
    } else if (!(hangs || crashes) || !draw("launch-draws", number_setting("FAULTY_RATE", 1))) {
        log_launch(kernel->name, "pass");
    } else if (crashes) {
        log_launch(kernel->name, "crash");
        crash();
    } else {
        error = show_face(kernel->name, context, pending.event);
    }
    pocl.clReleaseEvent(pending.event);
    pending.event = NULL;
    return error;
}

static cl_int enqueue_kernel(cl_command_queue queue, cl_kernel handle, cl_uint dimensions,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint wait_count, const cl_event *wait_list, cl_event *event)
{
    /* Each launch gets its own verdict, even if the application queues several. */
    cl_int error = pending.event ? finish(queue) : context_error(context_of(queue));
    if (error)
        return error;
    Kernel *kernel = record_of(handle);
    pocl.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, sizeof kernel->name, kernel->name, NULL);
    if (is_wedged("1")) {
        log_launch(kernel->name, "dead");
        return CL_OUT_OF_RESOURCES;
    }
    if (is_wedged("silent")) {
        log_launch(kernel->name, "dead");
        return pocl.clEnqueueMarkerWithWaitList(queue, wait_count, wait_list, event);
    }
    Launch launch = {queue, kernel, dimensions, offset, global, local};
    pending.crashes = has_bug("stray") && global && strays_into_a_gap(&launch);
    pending.hangs =
        has_bad_code(kernel) || (has_bug("size") && global && transposes_at_bad_size(&launch));
    error = pocl.clEnqueueNDRangeKernel(queue, handle, dimensions, offset, global, local,
                                        wait_count, wait_list, &pending.event);
    if (error)
        return error;
    kernel->launches++;
    pending.kernel = *kernel;
    if (event)
        pocl.clRetainEvent(*event = pending.event);
    return CL_SUCCESS;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *host, cl_uint wait_count, const cl_event *wait_list,
                          cl_event *event)
{
    cl_int error = context_error(context_of(queue));
    return error ? error
                 : pocl.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host,
                                            wait_count, wait_list, event);
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t size, void *value,
                             size_t *size_out)
{
    cl_int status = event_error(event);
    cl_int error = pocl.clGetEventInfo(event, what, size, value, size_out);
    if (!error && status && value && what == CL_EVENT_COMMAND_EXECUTION_STATUS)
        *(cl_int *)value = status;
    return error;
}

static void patch(cl_icd_dispatch *table)
{
    pocl = *table;
    table->clCreateProgramWithSource = create_program;
    if (has_bug("round"))
        table->clCreateProgramWithBinary = refuse_binary;
    table->clGetProgramInfo = get_program_info;
    table->clCreateKernel = create_kernel;
    table->clCreateBuffer = create_buffer;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = enqueue_kernel;
    table->clFinish = finish;
    table->clEnqueueReadBuffer = read_buffer;
    table->clGetEventInfo = get_event_info;
    patch_device(table);
}

static void *pocl_extension(const char *name)
{
    return ((void *(*)(const char *))pocl_symbol("clGetExtensionFunctionAddress"))(name);
}

static cl_int list_platforms(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    clIcdGetPlatformIDsKHR_fn list = pocl_extension("clIcdGetPlatformIDsKHR");
    if (!pocl.clFinish) { /* the first call in this process */
        check_face();
        if (is_wedged("block"))
            block_forever();
        double rate = number_setting("FAULTY_LISTING_RATE", number_setting("FAULTY_RATE", 0.05));
        if (has_bug("listing") && draw("listing-draws", rate)) {
            log_launch("(listing)", "crash");
            crash();
        }
        cl_platform_id platform;
        if (list(1, &platform, NULL))
            give_up("cannot load PoCL", "it has no platform");
        patch(*(cl_icd_dispatch **)platform);
    }
    return list(capacity, platforms, count);
}

EXPORT void *clGetExtensionFunctionAddress(const char *name)
{
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? pocl_extension(name) : (void *)list_platforms;
}
