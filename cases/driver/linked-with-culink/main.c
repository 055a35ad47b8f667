// Usage: main OBJECT...
#include "../../common/driver.h"

int main(int argc, char **argv) {
  CUlinkState link;
  CUmodule module;
  void *cubin;
  size_t size;
  start_driver();
  CHECK(cuLinkCreate(0, NULL, NULL, &link));
  for (int i = 1; i < argc; i++)
    CHECK(cuLinkAddFile(link, CU_JIT_INPUT_OBJECT, argv[i], 0, NULL, NULL));
  CHECK(cuLinkComplete(link, &cubin, &size));
  CHECK(cuModuleLoadData(&module, cubin));
  launch(module, "_Z3addPi");
}
