#include "check.h"

__device__ int next_ticket();

__global__ void first_kernel(int *result) { *result = next_ticket(); }

int first() {
  int *result = new_result();
  first_kernel<<<1, 1>>>(result);
  return take_result(result);
}
