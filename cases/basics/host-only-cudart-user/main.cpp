#include "../../common/check.h"

int main() {
  int *result = new_result();
  CHECK(cudaMemset(result, 8, 1));
  printf("%d\n", take_result(result));
}
