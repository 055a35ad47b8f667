// Keeps 96 values alive at once.
__device__ int heavy(int *zero) {
  int values[96], sum = 0;
#pragma unroll
  for (int i = 0; i < 96; i++) values[i] = atomicAdd(zero, 0);
#pragma unroll
  for (int i = 96; i--;) sum = sum * atomicAdd(zero, 0) + values[i];
  return sum;
}
