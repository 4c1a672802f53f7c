/* A model-written application around ../ripple/kernel.cl. Its sixth frame hangs on PoCL.
 *
 *     cc waves.c -lOpenCL -o waves && kreduce capture --reduce -- ./waves ../ripple/kernel.cl
 *
 * With -DLOAD_AT_RUN_TIME and no -lOpenCL, it finds OpenCL with dlopen, as many applications do. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

#ifdef LOAD_AT_RUN_TIME
#include <dlfcn.h>
#define CL(name) ((__typeof__(&cl##name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "cl" #name))
#else
#define CL(name) cl##name
#endif

enum { SIDE = 8, CELLS = SIDE * SIDE, STORM_FRAME = 6 };

int main(int argc, char **argv)
{
    static char text[1 << 16];
    const char *source = text;
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;
    if (!file || !fread(text, 1, sizeof text - 1, file))
        return fprintf(stderr, "usage: %s KERNEL.cl\n", argv[0]), 2;

    cl_platform_id platform;
    cl_device_id device;
    if (CL(GetPlatformIDs)(1, &platform, NULL) ||
        CL(GetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL))
        return fprintf(stderr, "the first platform has no CPU device\n"), 2;
    cl_context context = CL(CreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = CL(CreateCommandQueue)(context, device, 0, NULL);
    cl_program program = CL(CreateProgramWithSource)(context, 1, &source, NULL, NULL);
    if (CL(BuildProgram)(program, 1, &device, "", NULL, NULL))
        return fprintf(stderr, "the kernel does not build\n"), 2;
    cl_kernel kernel = CL(CreateKernel)(program, "ripple", NULL);

    static float calm[4 * CELLS], seabed[CELLS], surface[4 * CELLS];
    float table[16] = {0.12f, 0, 0.55f, 0.2f, 3.5f, 22, 41, 1.8f, 20, 0, 65};
    for (int cell = 0; cell < CELLS; cell++)
        seabed[cell] = 2.5f + cell % 7;
    void *const contents[] = {calm, calm, calm, table, seabed};
    const size_t sizes[] = {sizeof calm, 4 * CELLS, 4 * CELLS, sizeof table, sizeof seabed};
    cl_mem buffers[5];
    for (int i = 0; i < 5; i++) {
        buffers[i] = CL(CreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizes[i], contents[i], NULL);
        CL(SetKernelArg)(kernel, i, sizeof(cl_mem), &buffers[i]);
    }

    for (int frame = 1; frame <= 10; frame++) {
        const float values[] = {1.5f, 2.f * frame, 0.125f, 0.4f};
        const size_t global[] = {SIDE, SIDE}, local[] = {4, 4};
        table[13] = frame < STORM_FRAME ? 0.5f : 2.8e7f;
        CL(EnqueueWriteBuffer)(queue, buffers[3], CL_TRUE, 0, sizeof table, table, 0, NULL, NULL);
        for (int i = 0; i < 4; i++)
            CL(SetKernelArg)(kernel, 5 + i, sizeof(float), &values[i]);
        CL(EnqueueNDRangeKernel)(queue, kernel, 2, NULL, global, local, 0, NULL, NULL);
        CL(EnqueueReadBuffer)(queue, buffers[0], CL_TRUE, 0, sizeof surface, surface, 0, NULL, NULL);
        printf("frame %d: level %.4f\n", frame, surface[0]);
        fflush(stdout);
    }
    return 0;
}
