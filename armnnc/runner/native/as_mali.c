/* Stands in front of the OpenCL loader, so that GpuAcc takes a software device for a Mali-G610 and
   picks the kernels that it would pick there. With ARMNN_RUN_COUNTS set, kernels are neither built nor
   run: a kernel is then only its name, and Arm NN's profile lists its launches. */

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define NEXT(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))
#define COUNTING getenv("ARMNN_RUN_COUNTS")

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    if (!COUNTING) return NEXT(clCreateKernel)(program, name, status);
    if (status) *status = CL_SUCCESS;
    return (cl_kernel)strdup(name);
}

cl_int clRetainKernel(cl_kernel kernel) { return COUNTING ? CL_SUCCESS : NEXT(clRetainKernel)(kernel); }

cl_int clReleaseKernel(cl_kernel kernel) { return COUNTING ? CL_SUCCESS : NEXT(clReleaseKernel)(kernel); }

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return COUNTING ? CL_SUCCESS : NEXT(clSetKernelArg)(kernel, index, size, value);
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info what, size_t room, void *value, size_t *size) {
    if (!COUNTING) return NEXT(clGetKernelInfo)(kernel, what, room, value, size);
    if (size) *size = strlen((char *)kernel) + 1;
    if (value) snprintf(value, room, "%s", (char *)kernel);
    return CL_SUCCESS;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what, size_t room,
                                void *value, size_t *size) {
    if (!COUNTING) return NEXT(clGetKernelWorkGroupInfo)(kernel, device, what, room, value, size);
    *(size_t *)value = 256;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    return NEXT(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, room, ids, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value, size_t *size) {
    char text[8192] = "Mali-G610";
    if (what == CL_DEVICE_EXTENSIONS) {
        NEXT(clGetDeviceInfo)(device, what, sizeof text / 2, text, NULL);
        strcat(text, " cl_arm_non_uniform_work_group_size");
    } else if (what != CL_DEVICE_NAME) {
        return NEXT(clGetDeviceInfo)(device, what, room, value, size);
    }
    if (size) *size = strlen(text) + 1;
    if (value) snprintf(value, room, "%s", text);
    return CL_SUCCESS;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void(CL_CALLBACK *done)(cl_program, void *), void *context) {
    if (COUNTING) return CL_SUCCESS;
    static const char malis_own[] = "-cl-arm-non-uniform-work-group-size";
    char *all, *at;
    /* With -I, Mesa would not keep the result in its cache. */
    if (asprintf(&all, "-w -isystem \"" CLANG_HEADERS "\" %s", options ? options : "") < 0)
        return CL_OUT_OF_HOST_MEMORY;
    if ((at = strstr(all, malis_own))) memset(at, ' ', strlen(malis_own));
    cl_int status = NEXT(clBuildProgram)(program, count, devices, all, done, context);
    free(all);
    return status;
}

/* Mali allows a ragged last work group; here the driver chooses a size that divides the range. */
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint waits, const cl_event *after,
                              cl_event *event) {
    if (COUNTING) {
        if (event) *event = NULL;
        return CL_SUCCESS;
    }
    for (cl_uint axis = 0; local && axis < rank; ++axis)
        if (global[axis] % local[axis]) local = NULL;
    return NEXT(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, after, event);
}

/* Mesa looks for its built-in functions at a fixed path; ours are unpacked under ROOT. */
int open64(const char *path, int flags, mode_t mode) {
    char moved[4096];
    if (!strncmp(path, "/usr/lib/clc/", strlen("/usr/lib/clc/"))) {
        snprintf(moved, sizeof moved, "%s%s", ROOT, path);
        path = moved;
    }
    return ((__typeof__(&open64))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}
