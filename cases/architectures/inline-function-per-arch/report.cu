#include "../../common/check.h"

// As if from a header. The case defines LINKAGE as `inline` or `static`.
LINKAGE __device__ int compiled_for() {
#ifdef __CUDA_ARCH__
  return __CUDA_ARCH__;
#else
  return 0;
#endif
}

static __global__ void report(int *result) {
  int (*volatile function)() = compiled_for;  // keeps the call from being optimised away
  *result = function();
}

int NAME() {
  int *result = new_result();
  report<<<1, 1>>>(result);
  return take_result(result);
}
