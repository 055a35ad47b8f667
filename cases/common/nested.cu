#include "check.h"

__global__ void child(int *result) { *result = 8; }

__global__ void parent(int *result) { child<<<1, 1>>>(result); }

int compute() {
  int *result = new_result();
  parent<<<1, 1>>>(result);
  return take_result(result);
}
