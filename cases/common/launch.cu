#include "check.h"
#include "kernel.cuh"

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}
