#include "sim/ptx/tokens.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_word(char c) { return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$'; }

static const char *skip_blanks(const char *at, int *line) {
  for (;;) {
    const char *end = at + 1;
    if (at[0] == '/' && at[1] == '/') {
      end = strchrnul(at, '\n');
    } else if (at[0] == '/' && at[1] == '*') {
      end = strstr(at + 2, "*/");
      end = end ? end + 2 : strchr(at, 0);
    } else if (*at != ' ' && *at != '\t' && *at != '\n' && *at != '\r') {
      return at;
    }
    for (; at < end; at++) *line += *at == '\n';
  }
}

static const char *number_end(const char *at) {
  bool decimal = at[0] != '0' || !is_word(at[1]) || is_digit(at[1]);
  for (at++; is_word(*at) || *at == '.' || (decimal && (at[-1] | 32) == 'e' && (*at == '-' || *at == '+'));) at++;
  return at;
}

const sim_token *sim_tokenize(cinn_context *context, const char *text) {
  CINN_VECTOR(sim_token) tokens = {0};
  int line = 1;
  for (const char *at = skip_blanks(text, &line); *at; at = skip_blanks(at, &line)) {
    const char *start = at;
    sim_token_kind kind = SIM_TOKEN_MARK;
    if (is_digit(*at)) {
      kind = SIM_TOKEN_NUMBER;
      at = number_end(at);
    } else if (is_word(*at) || *at == '%' || *at == '.') {
      kind = *at == '.' ? SIM_TOKEN_DOTTED : SIM_TOKEN_NAME;
      for (at++; is_word(*at) || (at[0] == ':' && at[1] == ':');) at += *at == ':' ? 2 : 1;
    } else if (*at++ == '"') {
      kind = SIM_TOKEN_STRING;
      at += strcspn(at, "\"\n");
      at += *at == '"';
    }
    CINN_PUSH(context, tokens, (sim_token){start, (int)(at - start), line, kind});
  }
  CINN_PUSH(context, tokens, (sim_token){"<end>", 5, line, SIM_TOKEN_END});
  return tokens.items;
}
