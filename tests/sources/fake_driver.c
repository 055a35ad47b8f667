// A stand-in for libcuda.so.1 that injects GPUs, and their faults, through FAKE_* variables.
#include <stdlib.h>
#include <string.h>

static int setting(const char *name, int otherwise) {
  const char *text = getenv(name);
  return text ? atoi(text) : otherwise;
}

int cuInit(unsigned flags) { return setting("FAKE_INIT_ERROR", 0); }
int cuDriverGetVersion(int *version) { return *version = setting("FAKE_DRIVER", 99000), 0; }
int cuDeviceGetName(char *name, int size, int device) { return strcpy(name, "Fake GPU"), 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return setting("FAKE_CONTEXT_ERROR", 0); }
int cuCtxSetCurrent(void *context) { return 0; }
int cuMemAlloc_v2(void **memory, size_t size) { return 0; }

int cuDeviceGetCount(int *count) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = visible ? *visible != 0 : setting("FAKE_GPUS", 1);
  for (; visible && *visible; ++visible) *count += *visible == ',';
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  int arch = setting("FAKE_ARCH", 80);
  *value = attribute == 75 ? arch / 10 : attribute == 76 ? arch % 10 : setting("FAKE_MODE", 0);
  return 0;
}

int cuGetErrorName(int error, const char **name) {
  *name = error == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_DEVICE_UNAVAILABLE";
  return 0;
}
