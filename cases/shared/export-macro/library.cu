#include "../../common/check.h"
#include "api.h"

__global__ void add(int *result) { *result = 3 + 5; }

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}
