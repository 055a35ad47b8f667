#include <stdio.h>

int first();

int main() {
  int a = first();
  int b = first();
  printf("%d %d\n", a, b);
}
