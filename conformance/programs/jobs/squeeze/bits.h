/* Writes bits in the order of RFC 1951: each byte fills from its lowest. */
#pragma once
#include <stdint.h>
#include <stdio.h>

struct bits {
    FILE *file;
    uint64_t waiting;
    int count;
};

void put_number(struct bits *out, uint32_t number, int width);
/* A Huffman code goes highest bit first. */
void put_code(struct bits *out, uint32_t code, int width);
void finish_byte(struct bits *out);
