#include "../../common/check.h"

__device__ int five();

__global__ void add(int *result) { *result = 3 + five(); }

int main() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  printf("%d\n", take_result(result));
}
