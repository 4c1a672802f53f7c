/* The triggers. Each looks at what a kernel does or compiles to, never at its text. */
#include "faulty.h"

#include <dlfcn.h>
#include <regex.h>
#include <stdint.h>

enum { RECORDED_ITEMS = 1 << 16, PRESSURE_INSTRUCTIONS = 100 };

/* For each work-item: bits 0 to 3 are the vector lanes rounded, the rest counts scalar calls. */
static uint8_t rounded[RECORDED_ITEMS];

/* PoCL runs kernels in this process, so they can write to `rounded`. The recorder is falsely
 * declared const: the optimiser then deletes it, with its record, for each lane that is dead. */
static const char PRELUDE[] =
    "__attribute__((const, noinline)) float __faulty_lane(float x, int lane) {\n"
    "  size_t item = 0;\n"
    "  for (int d = 2; d >= 0; d--)\n"
    "    item = item * get_global_size(d) + get_global_id(d) - get_global_offset(d);\n"
    "  volatile __global uchar *record = (volatile __global uchar *)%luUL + item;\n"
    "  if (item < %d && *record < 0x40)\n"
    "    *record = lane < 0 ? *record + 0x10 : *record | 1 << lane %% 4;\n"
    "  return round(x);\n"
    "}\n"
    "#define __FAULTY(T) static inline __attribute__((overloadable)) T __faulty_round(T x)\n"
    "#define __L(i) __faulty_lane(x.s##i, 0x##i)\n"
    "#define __L4(a, b, c, d) __L(a), __L(b), __L(c), __L(d)\n"
    "__FAULTY(float) { return __faulty_lane(x, -1); }\n"
    "__FAULTY(float2) { return (float2)(__L(0), __L(1)); }\n"
    "__FAULTY(float3) { return (float3)(__L(0), __L(1), __L(2)); }\n"
    "__FAULTY(float4) { return (float4)(__L4(0, 1, 2, 3)); }\n"
    "__FAULTY(float8) { return (float8)(__L4(0, 1, 2, 3), __L4(4, 5, 6, 7)); }\n"
    "__FAULTY(float16) { return (float16)(__L4(0, 1, 2, 3), __L4(4, 5, 6, 7),\n"
    "                                     __L4(8, 9, a, b), __L4(c, d, e, f)); }\n"
    "#define __PLAIN(N) __FAULTY(double##N) { return round(x); }\n"
    "__PLAIN() __PLAIN(2) __PLAIN(3) __PLAIN(4) __PLAIN(8) __PLAIN(16)\n"
    "#undef round\n"
    "#define round __faulty_round\n"
    "#line 1\n";

char *round_prelude(void)
{
    char *text;
    if (asprintf(&text, PRELUDE, (unsigned long)rounded, RECORDED_ITEMS) < 0)
        give_up("out of memory", "the prelude");
    return text;
}

/* Whether one work-item has rounded four lanes since the last call. */
bool take_rounded_lanes(void)
{
    bool found = false;
    for (size_t item = 0; item < RECORDED_ITEMS; item++)
        found |= __builtin_popcount(rounded[item] & 0xf) + (rounded[item] >> 4) >= 4;
    memset(rounded, 0, sizeof rounded);
    return found;
}

bool has_many_buffers(const Kernel *kernel)
{
    int count = 0;
    for (int index = 0; index < MAX_ARGUMENTS; index++)
        count += kernel->buffers[index] != NULL;
    return count >= number_setting("FAULTY_BUFFERS", 8);
}

static uint8_t noise(int argument, size_t position)
{
    uint64_t bits = (position * MAX_ARGUMENTS + argument + 1) * 0x9e3779b97f4a7c15;
    return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 56;
}

static bool is_transposed_noise(const uint8_t *bytes, size_t side)
{
    for (int argument = 0; argument < MAX_ARGUMENTS; argument++) {
        size_t at = 0;
        while (at < side * side && bytes[at] == noise(argument, at % side * side + at / side))
            at++;
        if (at == side * side)
            return true;
    }
    return false;
}

/* The application's data could be symmetric, so this rehearses the launch with noise in each
 * buffer that can hold the matrix, and then puts the data back. */
bool transposes_at_bad_size(const Launch *launch)
{
    size_t side = number_setting("FAULTY_SIZE", 2048), area = side * side;
    if (launch->dimensions != 2 || launch->global[0] != side || launch->global[1] != side)
        return false;
    cl_command_queue queue = launch->queue;
    const cl_mem *buffers = launch->kernel->buffers;
    size_t sizes[MAX_ARGUMENTS] = {0};
    uint8_t *saved[MAX_ARGUMENTS] = {0}, *matrix = malloc(area);
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        if (!buffers[i])
            continue;
        pocl.clGetMemObjectInfo(buffers[i], CL_MEM_SIZE, sizeof sizes[i], &sizes[i], NULL);
        saved[i] = malloc(sizes[i]);
        pocl.clEnqueueReadBuffer(queue, buffers[i], true, 0, sizes[i], saved[i], 0, NULL, NULL);
    }
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        if (sizes[i] < area)
            continue;
        for (size_t at = 0; at < area; at++)
            matrix[at] = noise(i, at);
        pocl.clEnqueueWriteBuffer(queue, buffers[i], true, 0, area, matrix, 0, NULL, NULL);
    }
    pocl.clEnqueueNDRangeKernel(queue, launch->kernel->handle, 2, launch->offset, launch->global,
                                launch->local, 0, NULL, NULL);
    bool found = false;
    for (int i = 0; i < MAX_ARGUMENTS && !found; i++) {
        if (sizes[i] < area)
            continue;
        pocl.clEnqueueReadBuffer(queue, buffers[i], true, 0, area, matrix, 0, NULL, NULL);
        found = is_transposed_noise(matrix, side);
    }
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        if (saved[i])
            pocl.clEnqueueWriteBuffer(queue, buffers[i], true, 0, sizes[i], saved[i], 0, NULL,
                                      NULL);
        free(saved[i]);
    }
    free(matrix);
    return found;
}

static bool matches(const char *pattern, const char *text)
{
    regex_t regex;
    regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB);
    bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

static int count_instructions(const char *assembly)
{
    int count = 0;
    for (; *assembly; assembly++)
        count += *assembly == ';';
    return count;
}

bool has_bad_code(const Kernel *kernel)
{
    if (!has_bug("loop") && !has_bug("pressure"))
        return false;
    cl_program program;
    pocl.clGetKernelInfo(kernel->handle, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    char *assembly = assembly_of(program, kernel->name);
    bool found = (has_bug("loop") && matches("loop:.*atomic_cmpxchg", assembly)) ||
                 (has_bug("pressure") && matches("call _Z[0-9]+_cl_erfc", assembly) &&
                  count_instructions(assembly) >= PRESSURE_INSTRUCTIONS);
    free(assembly);
    return found;
}

/* State that one kernel leaves with a buffer, and that another trips over. The mark goes with the
 * buffer, since the workers of a reduction run many cases in one context. */
static cl_mem marked;

static void CL_CALLBACK unmark(cl_mem buffer, void *unused)
{
    (void)unused;
    if (marked == buffer)
        marked = NULL;
}

bool meets_leftover(const Kernel *kernel)
{
    cl_program program;
    pocl.clGetKernelInfo(kernel->handle, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    char *assembly = assembly_of(program, kernel->name);
    const bool leaves = matches("call _Z[0-9]+_cl_atomic_inc", assembly);
    const bool trips = !leaves && matches("call _Z[0-9]+_cl_erfc", assembly);
    free(assembly);
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        if (kernel->buffers[i] && trips && kernel->buffers[i] == marked)
            return true;
        if (kernel->buffers[i] && leaves) {
            pocl.clSetMemObjectDestructorCallback(marked = kernel->buffers[i], unmark, NULL);
            break;
        }
    }
    return false;
}

/* How far a stray write must go to fault depends on the memory of the program around the driver. */
bool strays_into_a_gap(const Launch *launch)
{
    const size_t least = dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? 2 : 4;
    return !strcmp(launch->kernel->name, "stray") && launch->global[0] >= least;
}
