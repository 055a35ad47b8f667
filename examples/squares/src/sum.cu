#include <stdio.h>

#include "squares.h"

__device__ int square(int x);

__global__ void sum_kernel(int n, int *sum) {
  *sum = 0;
  for (int i = 1; i <= n; i++) *sum += square(i);
}

static bool ok(cudaError_t status) {
  if (status != cudaSuccess) fprintf(stderr, "squares: %s\n", cudaGetErrorName(status));
  return status == cudaSuccess;
}

int sum_of_squares(int n) {
  int *on_device, sum;
  if (!ok(cudaMalloc(&on_device, sizeof sum))) return -1;
  sum_kernel<<<1, 1>>>(n, on_device);
  bool done = ok(cudaGetLastError()) &&
              ok(cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost));
  return ok(cudaFree(on_device)) && done ? sum : -1;
}
