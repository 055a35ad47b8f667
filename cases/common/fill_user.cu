#include "check.h"

template <typename T>
__global__ void fill(T *result, T value);  // defined in fill.cu

int compute() {
  int *result = new_result();
  fill<<<1, 1>>>(result, 8);
  return take_result(result);
}
