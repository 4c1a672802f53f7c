{% set is_slow = criteria.failure.is_a_slow_compile %}
{% set what = {"hang": "is slow to compile" if is_slow else "hangs",
               "crash": "crashes the driver", "wrong": "gives a wrong result",
               "compile": "does not build", "binary": "compiles to a given pattern"}[kind] %}
/* A test case for an OpenCL driver: the kernel below {{ what }}.
 *
 *     cc repro.c -lOpenCL && ./a.out [DEVICE [SECONDS]]
 *
 * DEVICE is part of a platform's or a device's name. SECONDS is when {{ "a compile counts as slow" if is_slow else "a launch counts as hung" }}.
 * Exit status: 1 it reproduces, 0 it passes, 2 it could not run or failed in another way.
 */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 120
#define CL_SILENCE_DEPRECATION

#include <ctype.h>
{% if is_lenient or printed %}
#include <math.h>
{% endif %}
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#endif

#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

static const char *source =
{% for line in lines %}
    {{ line | c_string }}{{ ";" if loop.last else "" }}
{% endfor %}

static const char kernel_name[] = {{ case.kernel | c_string }};
static const char build_options[] = {{ case.options | join(" ") | c_string }};
static const char first_seen_on[] = {{ criteria.device.name | c_string }};
static const char first_seen_platform[] = {{ criteria.device.platform | c_string }};
static const char first_seen_driver[] = {{ criteria.device.driver_version | c_string }};
{% for each in steps if each.kernel %}
{% set prefix = each.prefix %}

static const size_t {{ prefix }}global_size[] = { {{- each.step.launch.global_size | join(", ") -}} };
{% if each.step.launch.local_size %}
static const size_t {{ prefix }}local_size[] = { {{- each.step.launch.local_size | join(", ") -}} };
{% endif %}
{% if each.step.launch.offset %}
static const size_t {{ prefix }}global_offset[] = { {{- each.step.launch.offset | join(", ") -}} };
{% endif %}
{% endfor %}
{% for array in data if array.lines %}
{% if loop.first %}

/* Each array is repeated to fill its argument. */
{% endif %}
{% if array.lines | length == 1 and array.lines[0] | length < 50 %}
static const cl_{{ array.scalar }} {{ array.name }}[] = { {{- array.lines[0] -}} };
{% else %}
static const cl_{{ array.scalar }} {{ array.name }}[] = {
{% for line in array.lines %}
    {{ line }}
{% endfor %}
};
{% endif %}
{% endfor %}

#define LONG_SECONDS {{ "%g" | format(criteria.seconds) }}
{% if is_slow %}
#define SLOW_SECONDS {{ "%g" | format(criteria.failure.compile_limit) }}
{% endif %}
{% if starts > 1 or launches > 1 %}
#define TRIES {{ criteria.tries }} /* it does not fail every time */
{% endif %}

enum verdict { PASSES, REPRODUCES, CANNOT_RUN };
enum phase { SETTING_UP, BUILDING, PREPARING, RUNNING, READING };
static const char *const phase_names[] = {"setting up", "building", "preparing", "running", "reading"};

/* OpenCL is used in a child process, so that the parent outlives a hang or a crash. */
enum child_exit { CHILD_PASSED = 0, CHILD_SAW_IT = 70, CHILD_GOT_ERROR, CHILD_GAVE_UP };
static int to_parent;
{% if printed %}

/* While the kernel runs, the standard output goes to a file. */
static FILE *text_file;
static int own_stdout = -1;

static void stop_collecting_text(void)
{
    fflush(NULL);
    if (own_stdout >= 0) {
        dup2(own_stdout, 1);
        close(own_stdout);
        own_stdout = -1;
        rewind(text_file);
    }
}
{% endif %}

/* Without exit handlers, since those of a sick driver can hang. */
static void leave(enum child_exit status)
{
    fflush(NULL);
    _exit(status);
}

static void enter(enum phase phase)
{
    const char byte = (char)phase;
    if (write(to_parent, &byte, 1) != 1)
        leave(CHILD_GAVE_UP);
}

static void check(cl_int status, const char *call)
{
    if (status != CL_SUCCESS) {
{% if printed %}
        stop_collecting_text();
{% endif %}
        printf("%s: error %d\n", call, (int)status);
        const int is_unfit = status == CL_INVALID_WORK_GROUP_SIZE ||
                             status == CL_INVALID_WORK_ITEM_SIZE ||
                             status == CL_INVALID_BUILD_OPTIONS ||
                             status == CL_COMPILER_NOT_AVAILABLE;
        leave(is_unfit ? CHILD_GAVE_UP : CHILD_GOT_ERROR);
    }
}

static void *zeroed(size_t size)
{
    void *memory = calloc(size + 1, 1);
    if (!memory) {
        printf("out of memory\n");
        leave(CHILD_GAVE_UP);
    }
    return memory;
}

static int holds(const char *text, const char *part)
{
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]))
            i++;
        if (!part[i])
            return 1;
    }
    return 0;
}

/* With no name: the device on which it was first seen, else a GPU, else any. */
static cl_device_id choose_device(const char *wanted)
{
    enum { MOST = 32, TEXT = 512 };
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    cl_device_id best = NULL;
    int best_score = 0;
    char chosen[5 * TEXT] = "";

    check(clGetPlatformIDs(MOST, platforms, &platform_count), "clGetPlatformIDs");
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id devices[MOST];
        cl_uint count = 0;
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &count) != CL_SUCCESS)
            continue; /* it has none */
        for (cl_uint d = 0; d < count && d < MOST; d++) {
            char platform[TEXT], version[TEXT], name[TEXT], driver[TEXT], all[sizeof chosen];
            cl_device_type type;
            check(clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, TEXT, platform, NULL),
                  "CL_PLATFORM_NAME");
            check(clGetPlatformInfo(platforms[p], CL_PLATFORM_VERSION, TEXT, version, NULL),
                  "CL_PLATFORM_VERSION");
            check(clGetDeviceInfo(devices[d], CL_DEVICE_NAME, TEXT, name, NULL), "CL_DEVICE_NAME");
            check(clGetDeviceInfo(devices[d], CL_DRIVER_VERSION, TEXT, driver, NULL),
                  "CL_DRIVER_VERSION");
            check(clGetDeviceInfo(devices[d], CL_DEVICE_TYPE, sizeof type, &type, NULL),
                  "CL_DEVICE_TYPE");
            snprintf(all, sizeof all, "%s, driver %s\nplatform: %s, %s", name, driver, platform,
                     version);
            const int is_gpu = (type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU);
            /* One driver's name for a device can be a part of another's. */
            const int is_same = holds(name, first_seen_on) && holds(platform, first_seen_platform);
            int score = 1 + is_gpu + 2 * is_same + 2 * (is_same && holds(driver, first_seen_driver));
            if (wanted && !holds(name, wanted) && !holds(platform, wanted))
                score = holds(version, wanted) ? 1 : 0;
            else if (wanted)
                score++;
            if (score > best_score) {
                best = devices[d];
                best_score = score;
                strcpy(chosen, all);
            }
        }
    }
    if (!best) {
        printf("no device matches '%s'\n", wanted ? wanted : "");
        leave(CHILD_GAVE_UP);
    }
    printf("device: %s\n", chosen);
    return best;
}

static cl_program build(cl_context context, cl_device_id device, const char *options)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "clCreateProgramWithSource");
    enter(BUILDING);
    status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (status != CL_SUCCESS) {
        size_t size = 0;
        check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size),
              "CL_PROGRAM_BUILD_LOG");
        char *text = zeroed(size);
        check(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, text, NULL),
              "CL_PROGRAM_BUILD_LOG");
        printf("%s\n", text);
        free(text);
    }
    check(status, "clBuildProgram");
    return program;
}
{% if kind == "binary" or case.queries_binary %}

static unsigned char *binary_of(cl_program program, size_t *size)
{
    check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof *size, size, NULL),
          "CL_PROGRAM_BINARY_SIZES");
    unsigned char *binary = zeroed(*size);
    check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL),
          "CL_PROGRAM_BINARIES");
    return binary;
}
{% endif %}
{% if kind == "binary" %}

static void inspect(cl_program program)
{
    size_t size;
    unsigned char *binary = binary_of(program, &size);
    static const char pattern[] = {{ pattern | c_string }};
{% if criteria.is_disassembled %}
    FILE *file = fopen("program.bin", "wb");
    if (file && fwrite(binary, 1, size, file) == size && fclose(file) == 0)
        printf("disassemble program.bin, and look for:\n%s\n", pattern);
    else
        perror("program.bin");
    leave(CHILD_GAVE_UP);
{% else %}
    for (size_t at = 0; at + sizeof pattern - 1 <= size; at++) {
        if (memcmp(binary + at, pattern, sizeof pattern - 1) == 0) {
            printf("at byte %zu, the binary holds:\n%s\n", at, pattern);
            leave(CHILD_SAW_IT);
        }
    }
    free(binary);
{% endif %}
}
{% endif %}
{% if printed %}
{% include "repro_printed.c" %}
{% endif %}
{% if launch %}
{% include "repro_launch.c" %}
{% endif %}

static void child(const char *wanted)
{
    cl_int status;
    cl_device_id device = choose_device(wanted);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
{% if launch %}
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");
{% endif %}
    cl_program program = build(context, device, build_options);
{% for each in programs %}
    cl_program program_{{ loop.index + 1 }} = build(context, device, {{ each.options | join(" ") | c_string }});
{% endfor %}
{% if kind == "binary" %}
    inspect(program);
{% elif case.queries_binary %}
    size_t binary_size;
    free(binary_of(program, &binary_size));
{% endif %}
{% if not launch %}
    clCreateKernel(program, kernel_name, &status);
    check(status, "clCreateKernel");
{% elif launches > 1 %}
    for (int i = 0; i < TRIES; i++)
        launch(context, queue, program{% for _ in programs %}, program_{{ loop.index + 1 }}{% endfor %});
{% else %}
    launch(context, queue, program{% for _ in programs %}, program_{{ loop.index + 1 }}{% endfor %});
{% endif %}
    leave(CHILD_PASSED);
}

{% include "repro_system.c" %}

{% include "repro_parent.c" %}
