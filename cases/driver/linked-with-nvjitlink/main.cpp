// Usage: main OBJECT...
#include <nvJitLink.h>

#include "../../common/driver.h"

int main(int argc, char **argv) {
  CUdevice device = start_driver();
  int major, minor;
  CHECK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  CHECK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  char arch[32];
  snprintf(arch, sizeof arch, "-arch=sm_%d%d", major, minor);
  const char *options[] = {arch, "-lto"};

  nvJitLinkHandle link;
  size_t size;
  CHECK(nvJitLinkCreate(&link, 2, options));
  for (int i = 1; i < argc; i++) CHECK(nvJitLinkAddFile(link, NVJITLINK_INPUT_OBJECT, argv[i]));
  CHECK(nvJitLinkComplete(link));
  CHECK(nvJitLinkGetLinkedCubinSize(link, &size));
  void *cubin = malloc(size);
  CHECK(nvJitLinkGetLinkedCubin(link, cubin));

  CUmodule module;
  CHECK(cuModuleLoadData(&module, cubin));
  launch(module, "_Z3addPi");
}
