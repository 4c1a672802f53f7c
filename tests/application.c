/* A model-written application for the capture tests. Its argument says what it does. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { COUNT = 8, BYTES = COUNT * sizeof(int) };
static cl_context context;
static cl_device_id device;
static cl_command_queue queue;
static const size_t count = COUNT;
static int ramp[1024];
static sem_t has_launched;

static const char ADD[] = "kernel void add(global int *sum, global const int *part, int bias)\n"
                          "{ int i = get_global_id(0); sum[i] += part[i] + bias; }\n";

#define OK(call) ((call) ? printf("%s failed\n", #call), exit(3) : (void)0)

static cl_program from(const char *text)
{
    return clCreateProgramWithSource(context, 1, &text, NULL, NULL);
}

static cl_kernel built(const char *text, const char *options)
{
    cl_program program = from(text);
    cl_kernel kernel;
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    OK(clCreateKernelsInProgram(program, 1, &kernel, NULL));
    clReleaseProgram(program);
    return kernel;
}

static cl_mem buffer(cl_mem_flags flags, size_t size)
{
    return clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, size, ramp, NULL);
}

static void add(cl_command_queue on, cl_kernel kernel, cl_mem sum, cl_mem part, int bias,
                cl_event after)
{
    clSetKernelArg(kernel, 0, sizeof sum, &sum);
    clSetKernelArg(kernel, 1, sizeof part, &part);
    clSetKernelArg(kernel, 2, sizeof bias, &bias);
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &count, NULL, !!after, after ? &after : NULL,
                              NULL));
}

static void show(cl_mem memory)
{
    int values[COUNT];
    OK(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, BYTES, values, 0, NULL, NULL));
    for (int i = 0; i < COUNT; i++)
        printf("%d%c", values[i], i + 1 < COUNT ? ' ' : '\n');
    fflush(stdout);
}

static void *in_a_thread(void *sum)
{
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    cl_kernel kernel = built(ADD, "");
    for (int i = 0; i < 25; i++)
        add(own, kernel, sum, sum, 0, NULL);
    clFinish(own);
    return NULL;
}

static void threads(void)
{
    pthread_t all[4];
    cl_mem sums[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, in_a_thread, sums[i] = buffer(0, BYTES));
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
    add(queue, built(ADD, ""), sums[0], sums[3], 1, NULL);
    show(sums[0]);
}

/* A sub-buffer that is filled through a map of its parent, and a buffer barred to the host. */
static void parts(void)
{
    cl_mem whole = buffer(CL_MEM_ALLOC_HOST_PTR, sizeof ramp);
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                    &(cl_buffer_region){1024, BYTES}, NULL);
    cl_mem hidden = buffer(CL_MEM_HOST_NO_ACCESS, BYTES);
    cl_kernel kernel = built(ADD, "");
    add(queue, kernel, part, hidden, 1, NULL);
    int *mapped =
        clEnqueueMapBuffer(queue, whole, CL_TRUE, CL_MAP_WRITE, 0, 2048, 0, NULL, NULL, NULL);
    mapped[257] = -1000;
    clEnqueueUnmapMemObject(queue, whole, mapped, 0, NULL, NULL);
    add(queue, built("kernel void add(global int *a, global int *b, int c) "
                     "{ b[get_global_id(0)] *= FACTOR; }", "-D FACTOR=3"), part, hidden, 0, NULL);
    add(queue, clCloneKernel(kernel, NULL), part, hidden, 2, NULL);
    show(part);
}

/* The launch waits for an event that the same thread sets later, once the input is there. */
static void gated(void)
{
    cl_event gate = clCreateUserEvent(context, NULL);
    cl_mem sum = buffer(0, BYTES), part = buffer(0, BYTES);
    add(queue, built(ADD, ""), sum, part, 0, gate);
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    OK(clEnqueueWriteBuffer(other, part, CL_TRUE, 0, BYTES, ramp + 100, 0, NULL, NULL));
    clSetUserEventStatus(gate, CL_COMPLETE);
    show(sum);
}

static cl_kernel later;

static void CL_CALLBACK launch_now(cl_event event, cl_int status, void *sum)
{
    add(queue, later, sum, sum, 1, NULL);
    sem_post(&has_launched);
}

/* While a user event is open: a refused launch, host memory that is freed as soon as its launch
 * has ended, and then a launch from a callback. */
static void awkward(void)
{
    cl_event gate = clCreateUserEvent(context, NULL), event;
    cl_kernel kernel = built(ADD, "-D \"UNUSED=5\"");
    cl_mem sum = buffer(0, BYTES);
    add(queue, kernel, sum, sum, 0, NULL);
    OK(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &(size_t){3}, 0, NULL, NULL));
    for (int i = 0; i < 4; i++) {
        void *host = mmap(NULL, 1 << 24, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        cl_mem own = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 1 << 24, host, NULL);
        clSetKernelArg(kernel, 0, sizeof own, &own);
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, &event));
        clWaitForEvents(1, &event);
        clReleaseMemObject(own);
        munmap(host, 1 << 24);
    }
    sem_init(&has_launched, 0, 0);
    later = kernel;
    clEnqueueMarkerWithWaitList(queue, 1, &gate, &event);
    clSetEventCallback(event, CL_COMPLETE, launch_now, sum);
    clSetUserEventStatus(gate, CL_COMPLETE);
    sem_wait(&has_launched);
    show(sum);
}

static void linked(void)
{
    const char *name = "pair.h";
    cl_program header = from("typedef struct { int a, b; } Pair;\nint mixed(Pair p);\n");
    cl_program units[] = {
        from("#include \"pair.h\"\nstatic int own(int x) { return x * N; }\n"
             "int mixed(Pair p) { return own(p.a) + p.b; }\n"),
        from("#include \"pair.h\"\nstatic int own(int x) { return x + N; }\n"
             "kernel void add(global int *sum, global int *part, int bias) {\n"
             "int i = get_global_id(0); sum[i] = mixed((Pair){own(part[i]), bias}); }\n")};
    OK(clCompileProgram(units[0], 0, NULL, "-DN=10", 1, &header, &name, NULL, NULL));
    OK(clCompileProgram(units[1], 0, NULL, "-DN=7", 1, &header, &name, NULL, NULL));
    cl_program program = clLinkProgram(context, 0, NULL, "", 2, units, NULL, NULL, NULL);
    cl_mem sum = buffer(0, BYTES);
    add(queue, clCreateKernel(program, "add", NULL), sum, buffer(0, BYTES), 5, NULL);
    show(sum);
}

static void images(void)
{
    cl_kernel kernel = built(
        "kernel void look(global int *sum, read_only image2d_array_t layers, sampler_t how,\n"
        "                 local int *tile, global int *none, long address) {\n"
        "int i = get_global_id(0); tile[i] = read_imagei(layers, how, (int4)(i, 1, 2, 0)).y;\n"
        "sum[i] = tile[i] + !none; }\n", "");
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D_ARRAY, 4, 2, .image_array_size = 3};
    cl_mem sum = buffer(0, BYTES);
    cl_mem image = clCreateImage(context, CL_MEM_COPY_HOST_PTR | CL_MEM_READ_ONLY,
                                 &(cl_image_format){CL_RGBA, CL_SIGNED_INT32}, &shape, ramp, NULL);
    cl_sampler how =
        clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, NULL);
    clSetKernelArg(kernel, 0, sizeof sum, &sum);
    clSetKernelArg(kernel, 1, sizeof image, &image);
    clSetKernelArg(kernel, 2, sizeof how, &how);
    clSetKernelArg(kernel, 3, BYTES, NULL);
    clSetKernelArg(kernel, 4, sizeof sum, NULL);
    clSetKernelArg(kernel, 5, sizeof sum, &sum); /* a number that looks like a buffer */
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &count, 0, NULL, NULL));
    show(sum);
}

static void shared_memory(void)
{
    cl_kernel kernel = built("kernel void zero(global int *all) { *all = 0; }", "");
    OK(clSetKernelArgSVMPointer(kernel, 0, clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0)));
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    clFinish(queue);
}

static void binary(void)
{
    cl_program program = from(ADD);
    size_t size;
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    const unsigned char *bytes = malloc(size);
    clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL);
    program = clCreateProgramWithBinary(context, 1, &device, &size, &bytes, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_mem sum = buffer(0, BYTES);
    add(queue, clCreateKernel(program, "add", NULL), sum, sum, 0, NULL);
    show(sum);
}

/* Launches `times` times with new data each time. The last may do something else. */
static void many(int times, size_t size, const char *last)
{
    cl_kernel kernel = built(ADD, "");
    cl_mem sum = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, calloc(size, 1), NULL);
    cl_mem part = buffer(CL_MEM_READ_ONLY, BYTES);
    for (int i = 1; i <= times; i++)
        add(queue, kernel, sum, part, i, NULL);
    show(sum);
    if (last) {
        add(queue, built(last, ""), sum, part, 0, NULL);
        show(sum);
    }
}

/* Builds a source, may ask for its binary, and launches its kernel `k` on 64 numbers. */
static void given(const char *text, const char *options, size_t global, size_t local, int queries)
{
    cl_program program = from(text);
    size_t size;
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    if (queries)
        OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    cl_mem out = buffer(0, 64 * sizeof(int));
    clSetKernelArg(kernel, 0, sizeof out, &out);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    show(out);
}

/* Two programs, for the fault-injecting driver's `leftover`. */
static void two_programs(void)
{
    cl_mem sum = buffer(0, BYTES), part = buffer(0, BYTES);
    add(queue, built("kernel void k(global int *n, global int *m, int c) { atomic_inc(n); }", ""),
        sum, part, 0, NULL);
    add(queue, built(ADD, ""), part, sum, 3, NULL);
    add(queue, built("kernel void k(global int *n, global int *m, int c) "
                     "{ n[get_global_id(0)] = erfc((float)m[c]); }", ""), sum, part, 0, NULL);
    show(sum);
}

int main(int argc, char **argv)
{
    cl_platform_id platform;
    OK(argc < 2 || clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    for (int i = 0; i < 1024; i++)
        ramp[i] = i;
#define MODE(name)                                                                                 \
    if (!strcmp(argv[1], #name))                                                                   \
    name()
    MODE(threads);
    MODE(parts);
    MODE(gated);
    MODE(awkward);
    MODE(linked);
    MODE(images);
    MODE(shared_memory);
    MODE(binary);
    MODE(two_programs);
    if (!strcmp(argv[1], "many"))
        many(atoi(argv[2]), atoi(argv[3]), argv[4]);
    if (!strcmp(argv[1], "given"))
        given(argv[2], argv[3], atoi(argv[4]), atoi(argv[5]), argc > 6);
    return 0;
}
