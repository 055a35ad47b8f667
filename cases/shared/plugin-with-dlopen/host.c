#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  int (*entry)(void) = plugin ? (int (*)(void))dlsym(plugin, "print_result") : NULL;
  if (!entry) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  int status = entry();
  return status || dlclose(plugin);
}
