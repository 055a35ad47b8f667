#include "../../common/check.h"
#include "three.cuh"

__device__ int five();

__global__ void add(int *result) { *result = three() + five(); }

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}
