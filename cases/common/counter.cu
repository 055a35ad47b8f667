// A device utility with state, which shows whether its users share one copy of it.
__device__ int counter;

__device__ int next_ticket() { return ++counter; }
