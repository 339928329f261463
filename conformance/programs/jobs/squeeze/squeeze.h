#pragma once
#include <stddef.h>

#include "bits.h"

uint32_t crc32(const uint8_t *data, size_t size);
void deflate(struct bits *out, const uint8_t *data, size_t size);
void gzip(FILE *file, const uint8_t *data, size_t size);
