#include <stdio.h>

int compute();
int first();

int main() { printf("%d %d\n", compute(), first()); }
