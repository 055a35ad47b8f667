int compute();

// No kernel and no device function.
int compute_twice() { return compute() + compute(); }
