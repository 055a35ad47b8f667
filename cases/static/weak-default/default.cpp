__attribute__((weak)) int compute() { return 0; }
