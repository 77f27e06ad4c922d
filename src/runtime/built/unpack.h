// The compression of kernels in built libraries. It is not zstd's, since those must link with nothing but libc.
//
// Packed bytes are runs, each of: a count, that many bytes, and then, unless all is there, the length of a repeat and
// how far back it starts. Numbers take seven bits to a byte, the lowest first.
#pragma once

#include <stddef.h>

// Gives `size` bytes and a NUL, for free(), or NULL where memory is short. The packed bytes are code, and as trusted.
unsigned char *cinn_unpack(const unsigned char *packed, size_t size);
