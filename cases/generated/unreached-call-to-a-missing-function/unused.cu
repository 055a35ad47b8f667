__device__ int five();  // in five.cu

// No kernel calls this.
__device__ int ten() { return 2 * five(); }
