/* What kind of device the driver says it has, and the exclusive-process mode of a GPU. */
#include "faulty.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>

static bool device_is(const char *kind)
{
    return !strcmp(setting("FAULTY_DEVICE", needs_a_watchdog() ? "gpu" : "cpu"), kind);
}

static cl_int get_device_info(cl_device_id device, cl_device_info what, size_t size, void *value,
                              size_t *size_out)
{
    cl_int error = pocl.clGetDeviceInfo(device, what, size, value, size_out);
    if (!error && value && what == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    return error;
}

/* The first process to make a context keeps the lock until it ends. */
static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *error)
{
    static int lock = -1;
    char path[PATH_MAX];
    if (lock < 0 && state_path("context", path))
        lock = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        give_up("cannot lock the device", "FAULTY_STATE must be a folder");
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        return pocl.clCreateContext(properties, count, devices, notify, data, error);
    log_launch("(context)", "refused");
    if (error)
        *error = CL_DEVICE_NOT_AVAILABLE;
    return NULL;
}

void patch_device(cl_icd_dispatch *table)
{
    if (device_is("exclusive"))
        table->clCreateContext = create_context;
    if (device_is("exclusive") || device_is("gpu"))
        table->clGetDeviceInfo = get_device_info;
    else if (!device_is("cpu"))
        give_up("unknown FAULTY_DEVICE", getenv("FAULTY_DEVICE"));
}
