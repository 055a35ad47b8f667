#include "../../common/check.h"

// As if from a header. The attribute gives the visibility that was the default before CUDA 13.
template <typename T>
__attribute__((visibility("default"))) __global__ void fill(T *result, T value) {
  *result = value;
}

int NAME() {
  int *result = new_result();
  fill<<<1, 1>>>(result, VALUE);
  return take_result(result);
}
