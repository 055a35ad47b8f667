#include <cuda_runtime_api.h>

const char *last_error_in_library() { return cudaGetErrorName(cudaGetLastError()); }
