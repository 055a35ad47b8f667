#include "../../common/check.h"

__constant__ int gain;

void set_gain(int value) { CHECK(cudaMemcpyToSymbol(gain, &value, sizeof value)); }
