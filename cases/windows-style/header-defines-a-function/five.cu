#include "three.cuh"

__device__ int five() { return three() + 2; }
