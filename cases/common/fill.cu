template <typename T>
__global__ void fill(T *result, T value) {
  *result = value;
}

template __global__ void fill<INSTANCE>(INSTANCE *, INSTANCE);
