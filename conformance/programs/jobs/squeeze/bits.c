#include "bits.h"

void put_number(struct bits *out, uint32_t number, int width) {
    out->waiting |= (uint64_t)number << out->count;
    for (out->count += width; out->count >= 8; out->count -= 8) {
        putc(out->waiting & 0xff, out->file);
        out->waiting >>= 8;
    }
}

void put_code(struct bits *out, uint32_t code, int width) {
    while (width--) put_number(out, code >> width & 1, 1);
}

void finish_byte(struct bits *out) {
    put_number(out, 0, -out->count & 7);
}
