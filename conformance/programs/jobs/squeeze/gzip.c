/* The header and trailer of RFC 1952. */
#include "squeeze.h"

void gzip(FILE *file, const uint8_t *data, size_t size) {
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    struct bits out = {.file = file};
    fwrite(header, 1, sizeof header, file);
    deflate(&out, data, size);
    put_number(&out, crc32(data, size), 32);
    put_number(&out, size, 32);
}
