// PTX text as tokens. A dot starts a new token, so `ld.global.f32` is three. Tokens point into the text, and the last
// one is SIM_TOKEN_END.
#pragma once

#include "base/containers.h"

#include <string.h>

typedef enum sim_token_kind {
  SIM_TOKEN_END,
  SIM_TOKEN_NAME,
  SIM_TOKEN_DOTTED,
  SIM_TOKEN_NUMBER,
  SIM_TOKEN_STRING,
  SIM_TOKEN_MARK,
} sim_token_kind;

typedef struct sim_token {
  const char *text;
  int length, line;
  sim_token_kind kind;
} sim_token;

const sim_token *sim_tokenize(cinn_context *context, const char *text);

static inline bool sim_token_is(const sim_token *token, const char *text) {
  for (int i = 0; i < token->length; i++)
    if (token->text[i] != text[i]) return false;
  return !text[token->length];
}
