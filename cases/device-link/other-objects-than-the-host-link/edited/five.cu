__device__ int five() { return 6; }
