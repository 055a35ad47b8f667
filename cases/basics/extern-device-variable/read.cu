#include "../../common/check.h"

extern __constant__ int gain;
void set_gain(int value);

__global__ void read_gain(int *result) { *result = gain; }

int compute() {
  set_gain(8);
  int *result = new_result();
  read_gain<<<1, 1>>>(result);
  return take_result(result);
}
