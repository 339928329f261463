/* Compresses the file on standard input, in gzip's format. */
#include <err.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "squeeze.h"

int main(void) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status)) err(1, "fstat");
    const uint8_t *data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0);
    if (data == MAP_FAILED) err(1, "mmap");
    gzip(stdout, data, status.st_size);
    if (fclose(stdout)) err(1, "write");
}
