// Keeps 96 values alive at once.
__device__ int heavy(volatile int *zero) {
  int values[96], sum = 0;
#pragma unroll
  for (int i = 0; i < 96; i++) values[i] = *zero;
#pragma unroll
  for (int i = 96; i--;) sum = sum * *zero + values[i];
  return sum;
}
