/* One block with the fixed codes of RFC 1951, section 3.2.6. */
#include <err.h>
#include <stdlib.h>

#include "matches.h"
#include "squeeze.h"

enum { LAST_BLOCK = 1, FIXED_CODES = 2, END_OF_BLOCK = 256, FIRST_LENGTH = 257 };

static void put_symbol(struct bits *out, unsigned symbol) {
    if (symbol < 144) put_code(out, 0x30 + symbol, 8);
    else if (symbol < 256) put_code(out, 0x190 + symbol - 144, 9);
    else if (symbol < 280) put_code(out, symbol - 256, 7);
    else put_code(out, 0xc0 + symbol - 280, 8);
}

/* Lengths and distances are coded as floating-point numbers are, with `precision` leading bits. */
struct coded {
    unsigned symbol, rest, width;
};

static struct coded code(unsigned number, unsigned precision) {
    unsigned width = 0;
    while (number >> width >= 2u << precision) width++;
    return (struct coded){(width << precision) + (number >> width), number % (1 << width), width};
}

static void put_match(struct bits *out, struct match match) {
    struct coded length = code(match.length - SHORTEST, 2), distance = code(match.distance - 1, 1);
    put_symbol(out, FIRST_LENGTH + length.symbol);
    put_number(out, length.rest, length.width);
    put_code(out, distance.symbol, 5);
    put_number(out, distance.rest, distance.width);
}

void deflate(struct bits *out, const uint8_t *data, size_t size) {
    struct history *history = calloc(1, sizeof *history);
    if (!history) err(1, "calloc");
    history->data = data;
    history->size = size;

    put_number(out, LAST_BLOCK | FIXED_CODES, 3);
    for (size_t position = 0; position < size;) {
        struct match match = longest_match(history, position);
        if (match.length >= SHORTEST) {
            put_match(out, match);
        } else {
            put_symbol(out, data[position]);
            match.length = 1;
        }
        while (match.length--) remember(history, position++);
    }
    put_symbol(out, END_OF_BLOCK);
    finish_byte(out);
    free(history);
}
