// Installed set-user-ID, it shows critest whether that bit took effect.

#include <stdio.h>
#include <unistd.h>

int main(void) { printf("Effective uid: %d\n", (int)geteuid()); }
