// Tokens and syntax trees of the text form. Trees are immutable once parsed, and know nothing of types or shapes.
#pragma once

#include "ir/program.h"
#include "ir/sharding/mesh.h"

typedef enum cinn_token_kind {
  CINN_TOKEN_END,
  CINN_TOKEN_NEWLINE, // never within parentheses or square brackets
  CINN_TOKEN_NAME,
  CINN_TOKEN_INTEGER,
  CINN_TOKEN_REAL,
  CINN_TOKEN_STRING,
  CINN_TOKEN_PUNCTUATION,
} cinn_token_kind;

typedef struct cinn_token {
  cinn_token_kind kind;
  const char *text;
  uint64_t integer;
  double real;
  cinn_location at;
} cinn_token;

// Set `context`, `source` and `line` (to 1), and zero the rest. The source is from cinn_text_source.
typedef struct cinn_lexer {
  cinn_context *context;
  const cinn_source *source;
  size_t position, line_start;
  int line, open_brackets;
} cinn_lexer;

cinn_token cinn_next_token(cinn_lexer *lexer);

typedef enum cinn_syntax_kind {
  CINN_SYNTAX_ATOM,      // a name, number or string; or `...` or `?`
  CINN_SYNTAX_OPERATOR,  // one or two children; `builtin` names what it calls
  CINN_SYNTAX_CALL,      // the token names the function; children are its arguments
  CINN_SYNTAX_KEYWORD,   // name = child
  CINN_SYNTAX_LIST,      // in square brackets or parentheses, or bare around an assignment or after `return`
  CINN_SYNTAX_INDEX,     // children[0][children[1], ...]
  CINN_SYNTAX_SLICE,     // start, stop and step; each may be NULL
  CINN_SYNTAX_ATTRIBUTE, // child.name
} cinn_syntax_kind;

typedef struct cinn_syntax cinn_syntax;
typedef CINN_VECTOR(const cinn_syntax *) cinn_syntax_list;

struct cinn_syntax {
  cinn_syntax_kind kind;
  int height;
  int64_t size; // of the tree below it, counting a shared part each time
  cinn_token token;
  const char *builtin;
  cinn_syntax_list children;
};

// `f32[n, 2 * h]`, `T` or `dim`, with the parameter that it belongs to, if any.
typedef struct cinn_type_syntax {
  cinn_token name, element;
  bool is_tensor, inout, has_leading_axes;
  const cinn_syntax *default_value;
  const char *default_text; // the same, as a number in decimal
  cinn_syntax_list dims;    // after any `...`
  uint32_t split;           // what its `@` marks ask for
} cinn_type_syntax;

// `target = value`, `target[...] = value where mask`, `return value`, `yield value`, a bare call, or a block.
typedef struct cinn_statement {
  bool returns;                             // or yields
  const cinn_syntax *target, *value, *mask; // each may be NULL
  const struct cinn_block *block;           // whose range or condition is the value; or NULL
  cinn_location at;
} cinn_statement;

typedef CINN_VECTOR(cinn_statement) cinn_statement_list;

typedef enum cinn_block_kind { CINN_BLOCK_FOR, CINN_BLOCK_WHILE, CINN_BLOCK_IF } cinn_block_kind;

typedef struct cinn_block {
  cinn_block_kind kind;
  cinn_token index;              // of a `for`
  cinn_statement_list bodies[2]; // the second follows `else`
  int yield_count;
} cinn_block;

typedef struct cinn_function_syntax {
  cinn_token name;
  CINN_VECTOR(cinn_token) generics;
  CINN_VECTOR(cinn_type_syntax) parameters, results;
  cinn_map parameters_by_name; // -> cinn_type_syntax
  cinn_map variables;          // the names that it gives to `grad`
  cinn_map callees;            // the names that it calls
  const char *text;            // all of it, in its file's
  size_t length;
  const struct cinn_file_syntax *home; // of a built-in kernel
  cinn_syntax_list facts;
  cinn_statement_list statements;
  bool fallback, recursive_fallback;
  cinn_location fallback_at;
  const cinn_syntax *verbatim; // the attribute, with the symbols that it lists
} cinn_function_syntax;

typedef struct cinn_file_syntax {
  cinn_map functions;                          // name -> cinn_function_syntax
  cinn_map generic_names;                      // of all functions
  CINN_VECTOR(cinn_function_syntax *) defined; // in order
  CINN_VECTOR(cinn_token) imports;
  const char *text; // as for cinn_whole_text
  const cinn_function_syntax *entry;
  const cinn_mesh *mesh; // or NULL
} cinn_file_syntax;

// One file alone (parser.c).
cinn_file_syntax *cinn_parse_file(cinn_context *context, const cinn_source *source);
void cinn_add_function(cinn_context *context, cinn_file_syntax *file, cinn_function_syntax *function);
bool cinn_is_generic(const cinn_function_syntax *function, const char *name);

// The files of kernels/. The last row has no name.
typedef struct cinn_kernel_source {
  const char *name, *text;
} cinn_kernel_source;
extern const cinn_kernel_source cinn_kernel_sources[];

// The `build` of a parsed program, whose `body` is a cinn_file_syntax.
void cinn_elaborate(const cinn_program *program, cinn_graph *graph);

static inline bool cinn_is_name(const cinn_syntax *syntax) {
  return syntax->kind == CINN_SYNTAX_ATOM && syntax->token.kind == CINN_TOKEN_NAME;
}
bool cinn_token_is(const cinn_token *token, const char *text);
static inline bool cinn_is_atom(const cinn_syntax *syntax, const char *text) {
  return syntax->kind == CINN_SYNTAX_ATOM && cinn_token_is(&syntax->token, text);
}
