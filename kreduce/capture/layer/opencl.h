/* The part of OpenCL's binary interface that the layer uses, so that it builds with no headers
 * installed. A test holds every number here against Khronos's own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef void *Handle;
typedef int32_t Status;
typedef uint32_t Count;
typedef uint64_t Flags;
typedef void (*Callback)(Handle, void *);
typedef void (*EventCallback)(Handle, Status, void *);

#define QUERY (Handle, Count, size_t, void *, size_t *)
#define AFTER Count, const Handle *, Handle *
#define SIZES const size_t *

/* Each with its slot in the dispatch table. */
#define FUNCTIONS(X)                                                                               \
    X(1, Status, GetPlatformInfo, QUERY)                                                           \
    X(3, Status, GetDeviceInfo, QUERY)                                                             \
    X(12, Status, GetCommandQueueInfo, QUERY)                                                      \
    X(14, Handle, CreateBuffer, (Handle, Flags, size_t, void *, Status *))                         \
    X(15, Handle, CreateImage2D,                                                                   \
      (Handle, Flags, const void *, size_t, size_t, size_t, void *, Status *))                     \
    X(16, Handle, CreateImage3D,                                                                   \
      (Handle, Flags, const void *, size_t, size_t, size_t, size_t, size_t, void *, Status *))     \
    X(18, Status, ReleaseMemObject, (Handle))                                                      \
    X(20, Status, GetMemObjectInfo, QUERY)                                                         \
    X(21, Status, GetImageInfo, QUERY)                                                             \
    X(22, Handle, CreateSampler, (Handle, Count, Count, Count, Status *))                          \
    X(25, Status, GetSamplerInfo, QUERY)                                                           \
    X(26, Handle, CreateProgramWithSource, (Handle, Count, const char **, SIZES, Status *))        \
    X(27, Handle, CreateProgramWithBinary,                                                         \
      (Handle, Count, const Handle *, SIZES, const void *, Status *, Status *))                    \
    X(30, Status, BuildProgram, (Handle, Count, const Handle *, const char *, Callback, void *))   \
    X(32, Status, GetProgramInfo, QUERY)                                                           \
    X(34, Handle, CreateKernel, (Handle, const char *, Status *))                                  \
    X(35, Status, CreateKernelsInProgram, (Handle, Count, Handle *, Count *))                      \
    X(38, Status, SetKernelArg, (Handle, Count, size_t, const void *))                             \
    X(39, Status, GetKernelInfo, QUERY)                                                            \
    X(41, Status, WaitForEvents, (Count, const Handle *))                                          \
    X(42, Status, GetEventInfo, QUERY)                                                             \
    X(43, Status, RetainEvent, (Handle))                                                           \
    X(44, Status, ReleaseEvent, (Handle))                                                          \
    X(46, Status, Flush, (Handle))                                                                 \
    X(47, Status, Finish, (Handle))                                                                \
    X(48, Status, EnqueueReadBuffer, (Handle, Handle, Count, size_t, size_t, void *, AFTER))       \
    X(50, Status, EnqueueCopyBuffer, (Handle, Handle, Handle, size_t, size_t, size_t, AFTER))      \
    X(51, Status, EnqueueReadImage,                                                                \
      (Handle, Handle, Count, SIZES, SIZES, size_t, size_t, void *, AFTER))                        \
    X(54, Status, EnqueueCopyImageToBuffer, (Handle, Handle, Handle, SIZES, SIZES, size_t, AFTER)) \
    X(59, Status, EnqueueNDRangeKernel, (Handle, Handle, Count, SIZES, SIZES, SIZES, AFTER))       \
    X(60, Status, EnqueueTask, (Handle, Handle, AFTER))                                            \
    X(81, Status, SetEventCallback, (Handle, Status, EventCallback, void *))                       \
    X(82, Handle, CreateSubBuffer, (Handle, Flags, Count, const void *, Status *))                 \
    X(83, Status, SetMemObjectDestructorCallback, (Handle, Callback, void *))                      \
    X(84, Handle, CreateUserEvent, (Handle, Status *))                                             \
    X(85, Status, SetUserEventStatus, (Handle, Status))                                            \
    X(96, Handle, CreateImage, (Handle, Flags, const void *, const void *, void *, Status *))      \
    X(97, Handle, CreateProgramWithBuiltInKernels,                                                 \
      (Handle, Count, const Handle *, const char *, Status *))                                     \
    X(98, Status, CompileProgram,                                                                  \
      (Handle, Count, const Handle *, const char *, Count, const Handle *, const char **,          \
       Callback, void *))                                                                          \
    X(99, Handle, LinkProgram,                                                                     \
      (Handle, Count, const Handle *, const char *, Count, const Handle *, Callback, void *,       \
       Status *))                                                                                  \
    X(133, Handle, CreateSamplerWithProperties, (Handle, const void *, Status *))                  \
    X(134, Status, SetKernelArgSVMPointer, (Handle, Count, const void *))                          \
    X(137, Handle, CloneKernel, (Handle, Status *))                                                \
    X(138, Handle, CreateProgramWithIL, (Handle, const void *, size_t, Status *))                  \
    X(146, Handle, CreateBufferWithProperties,                                                     \
      (Handle, const void *, Flags, size_t, void *, Status *))                                     \
    X(147, Handle, CreateImageWithProperties,                                                      \
      (Handle, const void *, Flags, const void *, const void *, void *, Status *))

enum { SLOTS = 149 };

typedef struct {
#define X(slot, result, name, parameters) result(*name) parameters;
    FUNCTIONS(X)
#undef X
} Calls;

enum {
    CL_INVALID_VALUE = -30,
    CL_COMPLETE = 0,
    CL_RUNNING = 1,
    CL_DEVICE_TYPE_DEFAULT = 1,
    CL_DEVICE_TYPE_CPU = 2,
    CL_MEM_READ_WRITE = 1,
    CL_MEM_READ_ONLY = 4,
    CL_MEM_HOST_WRITE_ONLY = 128,
    CL_MEM_HOST_NO_ACCESS = 512,
    CL_LAYER_API_VERSION_100 = 100,
    CL_LAYER_API_VERSION = 0x4240,
    CL_PLATFORM_NAME = 0x0902,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_NAME = 0x102B,
    CL_DEVICE_PLATFORM = 0x1031,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_MEM_OBJECT_BUFFER = 0x10F0,
    CL_MEM_OBJECT_IMAGE2D_ARRAY = 0x10F3,
    CL_MEM_OBJECT_IMAGE1D_ARRAY = 0x10F5,
    CL_MEM_TYPE = 0x1100,
    CL_MEM_FLAGS = 0x1101,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
    CL_MEM_OFFSET = 0x1108,
    CL_IMAGE_FORMAT = 0x1110,
    CL_IMAGE_ELEMENT_SIZE = 0x1111,
    CL_IMAGE_WIDTH = 0x1114,
    CL_IMAGE_HEIGHT = 0x1115,
    CL_IMAGE_DEPTH = 0x1116,
    CL_IMAGE_ARRAY_SIZE = 0x1117,
    CL_SAMPLER_NORMALIZED_COORDS = 0x1152,
    CL_SAMPLER_ADDRESSING_MODE = 0x1153,
    CL_SAMPLER_FILTER_MODE = 0x1154,
    CL_PROGRAM_DEVICES = 0x1163,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_KERNEL_NUM_ARGS = 0x1191,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
};
