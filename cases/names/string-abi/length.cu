#include <string>

#include "../../common/check.h"

__global__ void store(int *result, int value) { *result = value; }

int length(const std::string &text) {
  int *result = new_result();
  store<<<1, 1>>>(result, (int)text.size());
  return take_result(result);
}
