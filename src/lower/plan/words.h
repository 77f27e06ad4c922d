// Products of bytes. Neighbours along the depth share a 32-bit word, which one instruction multiplies term by term and
// adds up. To tiles such a product is one of words, with a half or a quarter of the depth.
#pragma once

#include "ir/types.h"

// The types of the terms in a word: four bytes, or two that have been widened to i16. All is 0 for a plain product.
typedef struct cinn_word_form {
  cinn_type a, b;
  bool is_small; // no term of b is beyond 64 in size, so that the sum of two products fits an i16
} cinn_word_form;

static inline bool cinn_is_of_words(cinn_word_form form) { return form.a != CINN_TYPE_BOOL; }
static inline int cinn_terms_in_word(cinn_word_form form) { return 4 / cinn_type_bytes(form.a); }

// As an instruction's `number` has it.
static inline int cinn_word_form_number(cinn_word_form form) { return (int)(form.a | form.b << 8) | form.is_small << 16; }
static inline cinn_word_form cinn_word_form_of(int number) {
  return (cinn_word_form){(cinn_type)(number & 0xff), (cinn_type)(number >> 8 & 0xff), (number >> 16) != 0};
}
