#include "../../common/check.h"

__global__ void add(int *result) { *result = 3 + 5; }

static int compute() {
  int *result = new_result();
  add<<<1, 1>>>(result);
  return take_result(result);
}

// Nothing refers to this file. It announces itself from a static constructor.
void register_backend(int (*run)());

static struct Registration {
  Registration() { register_backend(compute); }
} registration;
