#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// Adds up the squares of 1 to n on the GPU. Returns -1, and says why on stderr, if CUDA fails.
int sum_of_squares(int n);

#ifdef __cplusplus
}
#endif
