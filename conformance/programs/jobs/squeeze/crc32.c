#include "squeeze.h"

uint32_t crc32(const uint8_t *data, size_t size) {
    uint32_t table[256], sum = ~0u;
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }
    while (size--) sum = sum >> 8 ^ table[(sum ^ *data++) & 0xff];
    return ~sum;
}
