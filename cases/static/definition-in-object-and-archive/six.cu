// A rival to five.cu. A program that prints 9 got this one.
__device__ int five() { return 6; }
