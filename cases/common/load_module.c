// Usage: load_module KERNEL FILE...
// Uses the first file that has code for this GPU.
#include "driver.h"

int main(int argc, char **argv) {
  CUmodule module = NULL;
  CUresult loaded = CUDA_ERROR_NO_BINARY_FOR_GPU;
  start_driver();
  for (int i = 2; i < argc && loaded == CUDA_ERROR_NO_BINARY_FOR_GPU; i++)
    loaded = cuModuleLoad(&module, argv[i]);
  CHECK(loaded);
  launch(module, argv[1]);
}
