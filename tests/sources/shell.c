// Becomes `sh -c ARGUMENT`, so that one program can misbehave in any way.
#include <unistd.h>
int main(int count, char **words) { return execl("/bin/sh", "sh", "-c", words[1], (char *)0); }
