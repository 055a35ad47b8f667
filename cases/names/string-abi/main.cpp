#include <stdio.h>

#include <string>

int length(const std::string &text);

int main() { printf("%d\n", length("cudalink")); }
