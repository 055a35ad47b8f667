#include <squares.h>
#include <stdio.h>

int main(void) { printf("%d\n", sum_of_squares(3)); }
