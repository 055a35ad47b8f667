// A kernel alone. Something else launches it.
#include "kernel.cuh"

__global__ void add(int *result) { *result = 3 + 5; }
