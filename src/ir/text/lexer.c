#include "ir/text/syntax.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_word(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c); }

bool cinn_token_is(const cinn_token *token, const char *text) {
  return token->kind != CINN_TOKEN_STRING && !strcmp(token->text, text);
}

static cinn_location here(const cinn_lexer *lexer) {
  return (cinn_location){lexer->source, lexer->line, (int)(lexer->position - lexer->line_start) + 1, NULL};
}

static void start_line(cinn_lexer *lexer) {
  lexer->line++;
  lexer->line_start = ++lexer->position;
}

static void skip_blanks(cinn_lexer *lexer) {
  const char *text = lexer->source->text;
  for (;;) {
    char c = text[lexer->position];
    if (c == '#')
      lexer->position += strcspn(text + lexer->position, "\n");
    else if (c == ' ' || c == '\t')
      lexer->position++;
    else if (c == '\n' && lexer->open_brackets)
      start_line(lexer);
    else
      return;
  }
}

static cinn_token take(cinn_lexer *lexer, cinn_token_kind kind, size_t length) {
  char *text = cinn_alloc(lexer->context, length + 1, 1);
  memcpy(text, lexer->source->text + lexer->position, length);
  cinn_token token = {.kind = kind, .text = text, .at = here(lexer)};
  lexer->position += length;
  return token;
}

// The host program's locale may write 0.5 as 0,5.
static double read_real(cinn_lexer *lexer, const char *text, char **end) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) cinn_raise(lexer->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  double value = strtod_l(text, end, plain);
  freelocale(plain);
  return value;
}

static cinn_token number(cinn_lexer *lexer, const char *start) {
  bool hex = start[0] == '0' && (start[1] | 0x20) == 'x';
  size_t length = 1;
  while (is_word(start[length]) || start[length] == '.' ||
         (!hex && (start[length] == '+' || start[length] == '-') && (start[length - 1] | 0x20) == 'e'))
    length++;
  cinn_token token = take(lexer, CINN_TOKEN_INTEGER, length);
  char *end;
  errno = 0;
  if (!hex && strpbrk(token.text, ".eE")) {
    token.kind = CINN_TOKEN_REAL;
    token.real = read_real(lexer, token.text, &end);
  } else {
    token.integer = strtoull(token.text, &end, hex ? 16 : 10);
  }
  if (*end) cinn_raise(lexer->context, CINN_BAD_INPUT, token.at, "%.40s is not a number", token.text);
  if (token.kind == CINN_TOKEN_REAL ? isinf(token.real) : errno == ERANGE)
    cinn_raise(lexer->context, CINN_BAD_INPUT, token.at, "%.40s does not fit in 64 bits", token.text);
  return token;
}

static cinn_token string(cinn_lexer *lexer, const char *start) {
  size_t length = 1;
  while (start[length] >= ' ' && start[length] <= '~' && start[length] != *start) length++;
  if (start[length] != *start) cinn_raise(lexer->context, CINN_BAD_INPUT, here(lexer), "this string does not end");
  cinn_token token = take(lexer, CINN_TOKEN_STRING, length);
  token.text++;
  lexer->position++;
  return token;
}

static cinn_token punctuation(cinn_lexer *lexer, const char *start) {
  static const char *const long_marks[] = {
      "...", "->", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/="};
  for (int i = 0; i < CINN_COUNT(long_marks); i++)
    if (!strncmp(start, long_marks[i], strlen(long_marks[i])))
      return take(lexer, CINN_TOKEN_PUNCTUATION, strlen(long_marks[i]));
  char c = *start;
  if (c < ' ' || c > '~')
    cinn_raise(lexer->context, CINN_BAD_INPUT, here(lexer), "unexpected byte 0x%02x", (unsigned char)c);
  if (!strchr("()[]{}<>,:;=+-*/%&|^~@?.", c))
    cinn_raise(lexer->context, CINN_BAD_INPUT, here(lexer), "unexpected character `%c`", c);
  if (c == '(' || c == '[') lexer->open_brackets++;
  if ((c == ')' || c == ']') && lexer->open_brackets) lexer->open_brackets--;
  return take(lexer, CINN_TOKEN_PUNCTUATION, 1);
}

cinn_token cinn_next_token(cinn_lexer *lexer) {
  skip_blanks(lexer);
  const char *start = lexer->source->text + lexer->position;
  if (lexer->position == lexer->source->size) return take(lexer, CINN_TOKEN_END, 0);
  if (*start == '\n') {
    cinn_token token = take(lexer, CINN_TOKEN_NEWLINE, 0);
    start_line(lexer);
    return token;
  }
  if (is_digit(*start) || (*start == '.' && is_digit(start[1]))) return number(lexer, start);
  if (*start == '"' || *start == '\'') return string(lexer, start);
  size_t length = 0;
  while (is_word(start[length])) length++;
  return length ? take(lexer, CINN_TOKEN_NAME, length) : punctuation(lexer, start);
}
