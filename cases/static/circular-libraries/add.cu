#include "../../common/check.h"

int three();
__device__ int five();

__global__ void add(int *result, int a) { *result = a + five(); }

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result, three());
  return take_result(result);
}
