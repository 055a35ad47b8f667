// What the programs that use the driver API share.
#pragma once
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                      \
  do {                                                   \
    int status = (call);                                 \
    if (status != 0) {                                   \
      fprintf(stderr, "%s: error %d\n", #call, status);  \
      exit(1);                                           \
    }                                                    \
  } while (0)

static inline CUdevice start_driver(void) {
  CUdevice device;
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  return device;
}

// Launches a kernel that takes an int *, and prints what it wrote.
static inline void launch(CUmodule module, const char *name) {
  CUfunction kernel;
  CUdeviceptr result;
  void *arguments[] = {&result};
  int value;
  CHECK(cuModuleGetFunction(&kernel, module, name));
  CHECK(cuMemAlloc(&result, sizeof value));
  CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
  CHECK(cuMemcpyDtoH(&value, result, sizeof value));
  printf("%d\n", value);
}
