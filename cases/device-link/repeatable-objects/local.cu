// With no external name to identify this file by, nvcc makes up a random one.
static __device__ int unused;
