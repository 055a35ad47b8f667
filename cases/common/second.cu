#include "check.h"

__device__ int next_ticket();

__global__ void second_kernel(int *result) { *result = next_ticket(); }

int second() {
  int *result = new_result();
  second_kernel<<<1, 1>>>(result);
  return take_result(result);
}
