// add.cu declares this as returning int. A return type is no part of a mangled name.
__device__ double five() { return 5; }
