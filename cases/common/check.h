// Every CUDA call is checked, so that a program cannot pass without its kernel having run.
#pragma once
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                    \
  do {                                                                 \
    cudaError_t status = (call);                                       \
    if (status != cudaSuccess) {                                       \
      fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(status));    \
      exit(1);                                                         \
    }                                                                  \
  } while (0)

// An int on the device, for a kernel to write its result to.
static inline int *new_result(void) {
  void *result;
  CHECK(cudaMalloc(&result, sizeof(int)));
  CHECK(cudaMemset(result, 0, sizeof(int)));
  return (int *)result;
}

// Checks the last launch, waits for it, and returns what it wrote.
static inline int take_result(int *result) {
  int value;
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpy(&value, result, sizeof value, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(result));
  return value;
}
