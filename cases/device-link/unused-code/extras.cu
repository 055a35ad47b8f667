__device__ int kept_table[64] = {1};
__device__ int spare_table[64] = {2};

__global__ void spare(int *result) { *result = 1; }
