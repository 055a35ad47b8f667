#pragma once

#ifdef EXPORT_KERNEL
__attribute__((visibility("default")))
#endif
__global__ void add(int *result);
