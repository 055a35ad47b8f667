// A C entry point, for callers that look a function up by name.
#include <stdio.h>

int compute();

extern "C" int print_result() {
  printf("%d\n", compute());
  return 0;
}
