// Products of bytes. Neighbours along the depth share a 32-bit word, which one instruction multiplies term by term and
// adds up. To tiles such a product is one of words, with a half or a quarter of the depth.
#pragma once

#include "ir/types.h"

// The types of the terms in a word: four bytes, or two that have been widened to i16. All is 0 for a plain product.
typedef struct cinn_word_form {
  cinn_type a, b;
  // No pair of b's terms adds up to more than 128 in size, so x86's pmaddubsw cannot saturate. Packing sees to that: it
  // moves half of a larger pair to an extra step, which few steps of trained weights need.
  bool is_small;
  bool is_in_halves; // each half of the sum takes the products of its own two bytes, and must not overflow
} cinn_word_form;

static inline bool cinn_is_of_words(cinn_word_form form) { return form.a != CINN_TYPE_BOOL; }
static inline int cinn_terms_in_word(cinn_word_form form) { return 4 / cinn_type_bytes(form.a); }

// As an instruction's `number` has it.
static inline int cinn_word_form_number(cinn_word_form form) {
  return (int)(form.a | form.b << 8) | form.is_small << 16 | form.is_in_halves << 17;
}
static inline cinn_word_form cinn_word_form_of(int number) {
  return (cinn_word_form){(cinn_type)(number & 0xff), (cinn_type)(number >> 8 & 0xff), (number >> 16 & 1) != 0,
                          (number >> 17 & 1) != 0};
}

// The panels of small words are followed by:
//
//   for each stretch of steps of each panel, and for the end: where its extra steps start, among all of them
//   the sums of the columns
//   the extra steps, each with a word for each column of its panel, and then the number of the step that it adds to
enum { CINN_STRETCH_STEPS = 32 };

// A product in blocks has bytes in a, four bits in b, and scales for each `length` terms. All is 0 for any other.
//
//   A row of a is its words, each block's scale, and each block's sum: negated, and times b's zero if that has only
//   one. A block of a panel is lines of a word for each column, whose bytes have four terms in their low halves and the
//   next four in the high ones; then a line of scales. Lines of zeros may end the panel, each for four blocks.
typedef struct cinn_block_form {
  int length; // a multiple of CINN_BLOCK_STEP
  bool has_zeros;
} cinn_block_form;
enum { CINN_BLOCK_STEP = 32 };

static inline int cinn_block_form_number(cinn_block_form form) { return form.length + form.has_zeros; }
static inline int cinn_block_lines(cinn_block_form form) { return form.length / 8 + 1; }
static inline int64_t cinn_panel_lines(cinn_block_form form, int64_t blocks) {
  return blocks * cinn_block_lines(form) + (form.has_zeros ? (blocks + 3) / 4 : 0);
}
