#include <stdio.h>
int compute();
int main() { printf("%d\n", compute()); }
