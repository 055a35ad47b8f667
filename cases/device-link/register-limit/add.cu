#include "../../common/check.h"

__device__ int heavy(int *zero);

// A block of 1024 threads leaves each at most 64 registers.
__global__ void __launch_bounds__(1024, 1) add(int *result) { *result = 8 + heavy(result); }

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}
