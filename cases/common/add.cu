#include "check.h"

__device__ int five();  // in five.cu, so this file needs relocatable device code

__global__ void add(int *result) { *result = 3 + five(); }

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}
