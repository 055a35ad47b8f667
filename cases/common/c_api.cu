#include "check.h"

__global__ void add(int *result, int a, int b) { *result = a + b; }

extern "C" int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result, 3, 5);
  return take_result(result);
}
