#pragma once

// The case defines LINKAGE as nothing, or as `inline`.
LINKAGE __device__ int three() { return 3; }
