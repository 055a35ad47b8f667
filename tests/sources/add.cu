__device__ int five();
__global__ void add(int *sum) { *sum = 3 + five(); }
int compute() {
  int *sum, value = -1;
  cudaMalloc(&sum, sizeof value);
  add<<<1, 1>>>(sum);
  cudaMemcpy(&value, sum, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}
