__global__ void eight(int *result) { *result = 8; }
