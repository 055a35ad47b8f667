// With a counter behind both functions, "1 2 3" means one copy of it and "1 1 2" means two.
#include <stdio.h>

int first();
int second();

int main() {
  int a = first();
  int b = second();
  int c = first();
  printf("%d %d %d\n", a, b, c);
}
