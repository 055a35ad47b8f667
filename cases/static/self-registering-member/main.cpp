#include <stdio.h>

static int (*backend)();

void register_backend(int (*run)()) { backend = run; }

int main() {
  if (!backend) {
    fputs("no backend\n", stderr);
    return 1;
  }
  printf("%d\n", backend());
}
