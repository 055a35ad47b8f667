#include "../../common/check.h"

const char *last_error_in_library();
int compute();

int main() {
  CHECK(cudaFree(0));
  if (cudaSetDevice(-1) == cudaSuccess) return 1;  // an error, for the library to find or not
  const char *seen = last_error_in_library();
  printf("%s %d\n", seen, compute());
}
