#include <stdio.h>

int compute_twice();

int main() { printf("%d\n", compute_twice()); }
