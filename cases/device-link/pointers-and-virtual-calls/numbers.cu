#include "numbers.cuh"

__device__ int Five::value() const { return 5; }

static __device__ int three() { return 3; }

__device__ int (*three_pointer)() = three;
