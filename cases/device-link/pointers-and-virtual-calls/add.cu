#include "../../common/check.h"
#include "numbers.cuh"

__global__ void add(int *result) {
  Five five;
  const Number *volatile number = &five;  // volatile keeps the call virtual
  *result = three_pointer() + number->value();
}

int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}
