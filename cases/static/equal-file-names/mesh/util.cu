__device__ int two();

__device__ int five() { return two() + 3; }
