__device__ int five();

__global__ void subtract(int *result) { *result = 7 - five(); }
