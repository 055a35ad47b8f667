#include "check.h"

// All the device code is in this file, so it needs no device link.
__global__ void add(int *result, int a, int b) { *result = a + b; }

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result, 3, 5);
  return take_result(result);
}
