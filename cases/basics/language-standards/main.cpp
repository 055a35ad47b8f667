#include <stdio.h>

static_assert(__cplusplus > 201703L, "the host file is C++20");

int compute();

int main() { printf("%d\n", compute()); }
