/* A fault-injecting OpenCL driver that wraps PoCL. README.md lists its variables. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_ARGUMENTS = 64 };

/* What the application has done with one kernel object. */
typedef struct {
    cl_kernel handle;
    char name[256];
    cl_mem buffers[MAX_ARGUMENTS]; /* by argument index; NULL for anything else */
    unsigned launches;
} Kernel;

typedef struct {
    cl_command_queue queue;
    Kernel *kernel;
    cl_uint dimensions;
    const size_t *offset, *global, *local;
} Launch;

/* icd.c */
extern cl_icd_dispatch pocl; /* PoCL's own entry points */
void *pocl_symbol(const char *name);

/* state.c */
_Noreturn void give_up(const char *problem, const char *subject);
const char *setting(const char *name, const char *fallback);
double number_setting(const char *name, double fallback);
bool has_bug(const char *name);
bool state_path(const char *name, char path[PATH_MAX]);
bool draw(const char *counter, double probability);
void log_launch(const char *kernel, const char *outcome);
void wedge_device(void);
bool is_wedged(const char *manner);

/* device.c */
void patch_device(cl_icd_dispatch *table);

/* faces.c */
void check_face(void);
bool needs_a_watchdog(void);
cl_int show_face(const char *kernel, cl_context context, cl_event event);
cl_int context_error(cl_context context);
cl_int event_error(cl_event event);
_Noreturn void block_forever(void);
_Noreturn void crash(void);

/* bugs.c */
char *round_prelude(void);
bool take_rounded_lanes(void);
bool has_many_buffers(const Kernel *kernel);
bool transposes_at_bad_size(const Launch *launch);
bool has_bad_code(const Kernel *kernel);
bool meets_leftover(const Kernel *kernel);
bool strays_into_a_gap(const Launch *launch);

/* assembly.c; the caller frees the results */
char *pocl_binary(cl_program program, size_t *size);
char *assembly_of(cl_program program, const char *kernel_names);
