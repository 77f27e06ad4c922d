// Recursive descent over the grammar in docs/language.md. Operators bind as they do in Python.
#include "base/contents.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir/text/syntax.h"

#include <inttypes.h>
#include <string.h>

// These bound the stack that parsing and elaboration use.
enum { DEEPEST_NESTING = 100, TALLEST_TREE = 300, DEEPEST_BLOCK = 16 };
enum { MOST_SHARING = 16 };

typedef struct parser {
  cinn_context *context;
  cinn_lexer lexer;
  cinn_token next;
  int depth, block_depth;
  const cinn_mesh *mesh;
  cinn_function_syntax *function; // in hand
  bool in_type;                   // where `@` names a mesh axis
  bool in_assignment;             // where a name may start an expression
} parser;

#define REFUSE(self, at, ...) cinn_raise((self)->context, CINN_BAD_INPUT, at, __VA_ARGS__)

static cinn_token advance(parser *self) {
  cinn_token token = self->next;
  self->next = cinn_next_token(&self->lexer);
  return token;
}

static bool sees(const parser *self, const char *text) { return cinn_token_is(&self->next, text); }

static bool takes(parser *self, const char *text) {
  if (!sees(self, text)) return false;
  advance(self);
  return true;
}

static _Noreturn void expected(parser *self, const char *what) {
  const char *found = self->next.kind == CINN_TOKEN_END       ? "the end of the file"
                      : self->next.kind == CINN_TOKEN_NEWLINE ? "the end of the line"
                                                              : cinn_format(self->context, "`%.40s`", self->next.text);
  REFUSE(self, self->next.at, "expected %s, but found %s", what, found);
}

static void expect(parser *self, const char *text) {
  if (!takes(self, text)) expected(self, cinn_format(self->context, "`%s`", text));
}

static void skip_newlines(parser *self) {
  while (self->next.kind == CINN_TOKEN_NEWLINE) advance(self);
}

static cinn_token any_name(parser *self, const char *what) {
  if (self->next.kind != CINN_TOKEN_NAME) expected(self, what);
  return advance(self);
}

static cinn_token new_name(parser *self, const char *what) {
  cinn_token token = any_name(self, what);
  if (cinn_is_reserved_word(token.text))
    REFUSE(self, token.at, "%s is a reserved word, so it cannot be %s", token.text, what);
  return token;
}

// Steps to the next item of a list that ends with `close`, which may follow a last comma.
static bool more_items(parser *self, int count, const char *close) {
  if (takes(self, close)) return false;
  if (count && !takes(self, ",")) expected(self, cinn_format(self->context, "`,` or `%s`", close));
  return !takes(self, close);
}

static cinn_syntax *tree(parser *self, cinn_syntax_kind kind, cinn_token token) {
  cinn_syntax *syntax = CINN_NEW(self->context, cinn_syntax);
  syntax->kind = kind;
  syntax->token = token;
  return syntax;
}

static cinn_syntax *adopt(parser *self, cinn_syntax *parent, const cinn_syntax *child) {
  CINN_PUSH(self->context, parent->children, child);
  if (child && child->height >= parent->height) parent->height = child->height + 1;
  // The middle of a < b < c is shared, so nested chains grow exponentially. Other trees have a node or two for each
  // byte.
  if (child) parent->size += child->size + 1;
  if (parent->height > TALLEST_TREE || parent->size > MOST_SHARING * (int64_t)self->lexer.source->size)
    REFUSE(self, parent->token.at, "this expression is too long; name a part of it");
  return parent;
}

static cinn_syntax *operation(parser *self, cinn_token token, const char *builtin, const cinn_syntax *first) {
  cinn_syntax *syntax = tree(self, CINN_SYNTAX_OPERATOR, token);
  syntax->builtin = builtin;
  return adopt(self, syntax, first);
}

typedef enum level { OR = 1, AND, NOT, COMPARE, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN, POWER } level;

typedef struct operator_info {
  const char *text, *builtin;
  level level;
} operator_info;

static const operator_info infix_operators[] = {
    {"or", "logical_or", OR},
    {"and", "logical_and", AND},
    {"==", "equal", COMPARE},
    {"!=", "not_equal", COMPARE},
    {"<", "less", COMPARE},
    {"<=", "less_equal", COMPARE},
    {">", "greater", COMPARE},
    {">=", "greater_equal", COMPARE},
    {"|", "bitwise_or", BIT_OR},
    {"^", "bitwise_xor", BIT_XOR},
    {"&", "bitwise_and", BIT_AND},
    {"<<", "bitwise_left_shift", SHIFT},
    {">>", "bitwise_right_shift", SHIFT},
    {"+", "add", SUM},
    {"-", "subtract", SUM},
    {"*", "multiply", PRODUCT},
    {"/", "divide", PRODUCT},
    {"//", "floor_divide", PRODUCT},
    {"%", "remainder", PRODUCT},
    {"@", "matmul", PRODUCT},
    {"**", "pow", POWER},
};
static const operator_info prefix_operators[] = {
    {"not", "logical_not", NOT}, {"-", "negative", SIGN}, {"+", "positive", SIGN}, {"~", "bitwise_invert", SIGN}};
static const operator_info updating_operators[] = {
    {"+=", "add", SUM}, {"-=", "subtract", SUM}, {"*=", "multiply", PRODUCT}, {"/=", "divide", PRODUCT}};

static const operator_info *find_operator(const parser *self, const operator_info *table, int count) {
  for (int i = 0; i < count; i++)
    if (sees(self, table[i].text)) return &table[i];
  return NULL;
}
#define FIND_OPERATOR(self, table) find_operator(self, table, CINN_COUNT(table))

static const cinn_syntax *expression_from(parser *self, level lowest);
static const cinn_syntax *expression(parser *self) { return expression_from(self, OR); }

// argument = [name "="] expression
static const cinn_syntax *argument(parser *self) {
  const cinn_syntax *first = expression(self);
  if (!cinn_is_name(first) || !takes(self, "=")) return first;
  return adopt(self, tree(self, CINN_SYNTAX_KEYWORD, first->token), expression(self));
}

// subscript = expression | [expression] ":" [expression] [":" [expression]]
static const cinn_syntax *subscript(parser *self) {
  cinn_token token = self->next;
  const cinn_syntax *first = sees(self, ":") ? NULL : expression(self);
  if (!sees(self, ":")) return first;
  cinn_syntax *slice = adopt(self, tree(self, CINN_SYNTAX_SLICE, token), first);
  for (int i = 0; i < 2; i++) {
    bool present = takes(self, ":") && !sees(self, ":") && !sees(self, ",") && !sees(self, "]");
    adopt(self, slice, present ? expression(self) : NULL);
  }
  return slice;
}

static cinn_syntax *items(parser *self, cinn_syntax *parent, const cinn_syntax *(*item)(parser *), const char *close) {
  for (int count = 0; more_items(self, count, close); count++) adopt(self, parent, item(self));
  return parent;
}

static void note_variables(parser *self, const cinn_syntax *syntax) {
  const char *name = syntax->token.text;
  if (cinn_is_name(syntax)) cinn_map_put(self->context, &self->function->variables, name, strlen(name), (void *)name);
  for (int i = 0;
       (syntax->kind == CINN_SYNTAX_LIST || syntax->kind == CINN_SYNTAX_KEYWORD) && i < syntax->children.count; i++)
    note_variables(self, syntax->children.items[i]);
}

// primary = name ["(" arguments ")"] | number | string | "..." | "?" | "[" expressions "]" | "(" expressions ")"
static const cinn_syntax *primary(parser *self) {
  cinn_token token = self->next;
  if (takes(self, "[")) return items(self, tree(self, CINN_SYNTAX_LIST, token), expression, "]");
  if (takes(self, "(")) {
    cinn_syntax *list = tree(self, CINN_SYNTAX_LIST, token);
    if (takes(self, ")")) return list;
    const cinn_syntax *first = expression(self);
    if (takes(self, ")")) return first;
    if (!takes(self, ",")) expected(self, "`)`");
    return items(self, adopt(self, list, first), expression, ")");
  }
  bool is_mark = token.kind == CINN_TOKEN_PUNCTUATION && !sees(self, "...") && !sees(self, "?");
  if (is_mark || token.kind == CINN_TOKEN_END || token.kind == CINN_TOKEN_NEWLINE || sees(self, "return") ||
      sees(self, "fn"))
    expected(self, "an expression");
  advance(self);
  if (token.kind != CINN_TOKEN_NAME || !takes(self, "(")) return tree(self, CINN_SYNTAX_ATOM, token);
  const cinn_syntax *call = items(self, tree(self, CINN_SYNTAX_CALL, token), argument, ")");
  cinn_map_put(self->context, &self->function->callees, token.text, strlen(token.text), (void *)call);
  for (int i = 0; cinn_token_is(&token, "grad") && i < call->children.count; i++) {
    const cinn_syntax *given = call->children.items[i];
    if (given->kind == CINN_SYNTAX_KEYWORD ? cinn_token_is(&given->token, "x") : i == 1) note_variables(self, given);
  }
  return call;
}

// postfix = primary {"[" subscripts "]" | "." name}
static const cinn_syntax *postfix(parser *self) {
  const cinn_syntax *result = primary(self);
  for (;;) {
    if (sees(self, "["))
      result = items(self, adopt(self, tree(self, CINN_SYNTAX_INDEX, advance(self)), result), subscript, "]");
    else if (takes(self, "."))
      result = adopt(self, tree(self, CINN_SYNTAX_ATTRIBUTE, any_name(self, "an attribute")), result);
    else if (sees(self, "(") && result->kind == CINN_SYNTAX_ATTRIBUTE)
      REFUSE(self, result->token.at, "there are no methods or modules; write %.80s(x, ...)", result->token.text);
    else
      return result;
  }
}

static const cinn_syntax *expression_from(parser *self, level lowest) {
  if (++self->depth > DEEPEST_NESTING) REFUSE(self, self->next.at, "this expression is nested too deeply");
  const operator_info *info = FIND_OPERATOR(self, prefix_operators);
  const cinn_syntax *left, *compared = NULL;
  if (info) {
    cinn_token token = advance(self);
    left = operation(self, token, info->builtin, expression_from(self, info->level));
  } else {
    left = postfix(self);
  }
  while ((info = FIND_OPERATOR(self, infix_operators)) && info->level >= lowest &&
         !(self->in_type && sees(self, "@"))) {
    cinn_token token = advance(self);
    skip_newlines(self);
    const cinn_syntax *right = expression_from(self, info->level == POWER ? SIGN : (level)(info->level + 1));
    bool chains = compared && info->level == COMPARE; // a < b < c is a < b and b < c
    const cinn_syntax *made = adopt(self, operation(self, token, info->builtin, chains ? compared : left), right);
    left = chains ? adopt(self, operation(self, token, "logical_and", left), made) : made;
    compared = info->level == COMPARE ? right : NULL;
  }
  self->depth--;
  return left;
}

static const cinn_syntax *expressions(parser *self) {
  const cinn_syntax *first = expression(self);
  if (!sees(self, ",")) return first;
  cinn_syntax *list = adopt(self, tree(self, CINN_SYNTAX_LIST, first->token), first);
  while (takes(self, ",")) {
    skip_newlines(self);
    adopt(self, list, expression(self));
  }
  return list;
}

static bool sees_statement_end(const parser *self) {
  return self->next.kind == CINN_TOKEN_NEWLINE || sees(self, ";") || sees(self, "}");
}

static void check_target(parser *self, const cinn_syntax *target) {
  for (int i = 0; target->kind == CINN_SYNTAX_LIST && i < target->children.count; i++)
    check_target(self, target->children.items[i]);
  if (target->kind == CINN_SYNTAX_LIST || cinn_is_atom(target, "_")) return;
  if (!cinn_is_name(target) || cinn_is_reserved_word(target->token.text))
    REFUSE(self, target->token.at, "this cannot be assigned to");
}

// The words of blocks are not reserved: each is a name wherever it could be one.
static bool sees_word(const parser *self, const char *word) {
  if (!sees(self, word)) return false;
  cinn_lexer ahead = self->lexer;
  cinn_token next = cinn_next_token(&ahead);
  if (next.kind == CINN_TOKEN_NAME)
    return !cinn_token_is(&next, "and") && !cinn_token_is(&next, "or") && !cinn_token_is(&next, "where");
  bool starts =
      cinn_token_is(&next, "(") || cinn_token_is(&next, "~") || (cinn_token_is(&next, "-") && !self->in_assignment);
  return starts || next.kind == CINN_TOKEN_INTEGER || next.kind == CINN_TOKEN_REAL;
}

// What may end a list of statements.
typedef enum ending { BY_RETURN, BY_YIELD, BY_NOTHING } ending;
static cinn_statement_list statements(parser *self, ending end);

static bool takes_else(parser *self) {
  parser ahead = *self;
  skip_newlines(&ahead);
  if (!takes(&ahead, "else") || !(sees(&ahead, "{") || sees(&ahead, "if"))) return false;
  *self = ahead;
  return true;
}

// block = "for" name "in" "range" "(" expressions ")" body | "while" expression body
//       | "if" expression body ["else" (body | block)]
static cinn_statement block(parser *self, cinn_statement result) {
  cinn_block *made = CINN_NEW(self->context, cinn_block);
  made->kind = sees(self, "for") ? CINN_BLOCK_FOR : sees(self, "while") ? CINN_BLOCK_WHILE : CINN_BLOCK_IF;
  result.block = made;
  result.at = advance(self).at;
  if (++self->block_depth > DEEPEST_BLOCK)
    REFUSE(self, result.at, "blocks are nested more than %d deep", DEEPEST_BLOCK);
  if (made->kind == CINN_BLOCK_FOR) {
    made->index = sees(self, "_") ? advance(self) : new_name(self, "a name");
    expect(self, "in");
  }
  const cinn_syntax *head = result.value = expression(self);
  bool is_range = head->kind == CINN_SYNTAX_CALL && cinn_token_is(&head->token, "range") && head->children.count >= 1 &&
                  head->children.count <= 3;
  if (made->kind == CINN_BLOCK_FOR && !is_range)
    REFUSE(self, head->token.at, "a loop goes over range(stop), range(start, stop) or range(start, stop, step)");
  cinn_statement_list body = made->bodies[0] = statements(self, made->kind == CINN_BLOCK_IF ? BY_NOTHING : BY_YIELD);
  const cinn_syntax *yielded =
      body.count && body.items[body.count - 1].returns ? body.items[body.count - 1].value : NULL;
  if (yielded)
    made->yield_count = yielded->kind == CINN_SYNTAX_LIST && yielded->children.count > 1 ? yielded->children.count : 1;
  if (!yielded != !result.target)
    REFUSE(self, result.at,
           yielded ? "nothing takes what this loop yields; write `name = ` before it" : "this loop yields nothing");
  if (made->kind == CINN_BLOCK_IF && takes_else(self)) {
    if (sees(self, "if"))
      CINN_PUSH(self->context, made->bodies[1], block(self, (cinn_statement){0}));
    else
      made->bodies[1] = statements(self, BY_NOTHING);
  }
  self->block_depth--;
  return result;
}

// statement = "return" [expressions] | expressions ("=" | "+=" | ...) expressions ["where" expression] | call
//           | [expressions "="] block | "yield" expressions
static cinn_statement statement(parser *self, ending end) {
  cinn_statement result = {.at = self->next.at};
  if (sees_word(self, "for") || sees_word(self, "while") || sees_word(self, "if")) return block(self, result);
  if (end != BY_RETURN && sees(self, "return"))
    REFUSE(self, result.at, "a block cannot return; assign to a name, and return that after it");
  if (end != BY_YIELD && self->block_depth && sees_word(self, "yield"))
    REFUSE(self, result.at, "only a loop's last statement can yield");
  result.returns = end == BY_RETURN ? takes(self, "return") : sees_word(self, "yield") && takes(self, "yield");
  if (result.returns && sees_statement_end(self)) return result;
  result.value = expressions(self);
  const operator_info *update = FIND_OPERATOR(self, updating_operators);
  if (result.returns || (result.value->kind == CINN_SYNTAX_CALL && sees_statement_end(self))) return result;
  bool jumps = cinn_is_name(result.value) &&
               (cinn_token_is(&result.value->token, "break") || cinn_token_is(&result.value->token, "continue"));
  if (jumps && sees_statement_end(self))
    REFUSE(self, result.at, "there is no `%s`; put its condition in a `while`, or in an `if` around the rest",
           result.value->token.text);
  if (!update && !sees(self, "=")) expected(self, "`=`");
  cinn_token token = advance(self);
  skip_newlines(self);
  result.target = result.value;
  bool stores = result.target->kind == CINN_SYNTAX_INDEX && cinn_is_name(result.target->children.items[0]);
  if (!stores) check_target(self, result.target);
  self->in_assignment = true;
  bool is_loop = !update && (sees_word(self, "for") || sees_word(self, "while"));
  self->in_assignment = false;
  if (is_loop) return block(self, result);
  result.value = expressions(self);
  if (update) result.value = adopt(self, operation(self, token, update->builtin, result.target), result.value);
  if (stores && takes(self, "where")) result.mask = expression(self);
  return result;
}

static cinn_statement_list statements(parser *self, ending end) {
  cinn_statement_list list = {0};
  expect(self, "{");
  bool returned = false;
  while (!takes(self, "}")) {
    if (self->next.kind == CINN_TOKEN_END || sees(self, "fn")) expected(self, "`}`");
    if (sees_statement_end(self)) {
      advance(self);
      continue;
    }
    if (returned) REFUSE(self, self->next.at, "nothing can follow a %s", end == BY_YIELD ? "yield" : "return");
    cinn_statement next = statement(self, end);
    returned = next.returns;
    CINN_PUSH(self->context, list, next);
    if (!sees_statement_end(self) && self->next.kind != CINN_TOKEN_END) expected(self, "the end of the line");
  }
  return list;
}

bool cinn_is_generic(const cinn_function_syntax *function, const char *name) {
  for (int i = 0; i < function->generics.count; i++)
    if (!strcmp(function->generics.items[i].text, name)) return true;
  return false;
}

// size = expression ["@" name]
static void sizes(parser *self, cinn_type_syntax *type) {
  self->in_type = true;
  type->has_leading_axes = takes(self, "...");
  while (more_items(self, type->dims.count + type->has_leading_axes, "]")) {
    if (sees(self, "...")) REFUSE(self, self->next.at, "`...` can stand only for the first axes");
    CINN_PUSH(self->context, type->dims, expression(self));
    if (!takes(self, "@")) continue;
    cinn_token axis = any_name(self, "a mesh axis");
    if (type->has_leading_axes) REFUSE(self, axis.at, "a type with `...` cannot be split");
    if (type->dims.count <= CINN_MAX_RANK)
      type->split = cinn_split_with(self->context, self->mesh, type->split, type->dims.count - 1, axis.text, axis.at);
  }
  self->in_type = false;
}

// type = name ["[" sizes "]"]
static cinn_type_syntax type(parser *self, const cinn_function_syntax *function, bool may_be_dim) {
  cinn_type_syntax result = {.element = any_name(self, "a type")};
  const char *name = result.element.text;
  cinn_type known;
  if (may_be_dim && !strcmp(name, "dim")) return result;
  if (!cinn_type_from_name(name, strlen(name), &known) && !cinn_is_generic(function, name))
    REFUSE(self, result.element.at, "there is no type called %.80s", name);
  result.is_tensor = takes(self, "[");
  if (result.is_tensor) sizes(self, &result);
  if (result.dims.count > CINN_MAX_RANK)
    cinn_raise(self->context, CINN_UNSUPPORTED, result.element.at, "this type has rank %d; the most is %d",
               result.dims.count, CINN_MAX_RANK);
  return result;
}

static void default_value(parser *self, cinn_type_syntax *parameter) {
  const cinn_syntax *value = parameter->default_value = expression(self);
  bool is_negated =
      value->kind == CINN_SYNTAX_OPERATOR && value->children.count == 1 && cinn_token_is(&value->token, "-");
  const cinn_syntax *atom = is_negated ? value->children.items[0] : value;
  const cinn_token *token = &atom->token;
  bool is_true = cinn_is_atom(value, "true") || cinn_is_atom(value, "True");
  if (is_true || cinn_is_atom(value, "false") || cinn_is_atom(value, "False"))
    parameter->default_text = is_true ? "1" : "0";
  else if (token->kind == CINN_TOKEN_INTEGER)
    parameter->default_text = cinn_format(self->context, "%s%" PRIu64, is_negated ? "-" : "", token->integer);
  else if (token->kind == CINN_TOKEN_REAL || cinn_is_atom(atom, "inf"))
    parameter->default_text = cinn_format(self->context, "%s%s", is_negated ? "-" : "", token->text);
  if (!parameter->default_text || parameter->is_tensor)
    REFUSE(self, value->token.at, "a default is a number or a truth, for a scalar or a dim");
}

// parameter = ["inout"] name ":" (type | "dim") ["=" expression]
static void parameters(parser *self, cinn_function_syntax *function) {
  cinn_map *seen = &function->parameters_by_name;
  expect(self, "(");
  while (more_items(self, function->parameters.count, ")")) {
    bool inout = takes(self, "inout");
    cinn_token name = new_name(self, "a parameter's name");
    if (cinn_map_get(seen, name.text, strlen(name.text)) || cinn_is_generic(function, name.text))
      REFUSE(self, name.at, "%.80s is declared twice", name.text);
    cinn_map_put(self->context, seen, name.text, strlen(name.text), function); // for now: the list moves as it grows
    expect(self, ":");
    cinn_type_syntax parameter = type(self, function, true);
    if (inout && !parameter.is_tensor) REFUSE(self, name.at, "only a tensor can be inout");
    parameter.name = name;
    parameter.inout = inout;
    if (takes(self, "=")) default_value(self, &parameter);
    CINN_PUSH(self->context, function->parameters, parameter);
  }
  CINN_EACH (parameter, function->parameters)
    cinn_map_put(self->context, seen, parameter->name.text, strlen(parameter->name.text), parameter);
}

// results = type {"," type} | "(" types ")"
static void results(parser *self, cinn_function_syntax *function) {
  bool enclosed = takes(self, "(");
  while (enclosed ? more_items(self, function->results.count, ")") : !function->results.count || takes(self, ",")) {
    skip_newlines(self);
    CINN_PUSH(self->context, function->results, type(self, function, false));
  }
}

// attribute = "@" name ["(" arguments ")"]
static void attribute(parser *self, cinn_function_syntax *function) {
  cinn_location at = advance(self).at;
  const cinn_syntax *syntax = primary(self);
  if (cinn_token_is(&syntax->token, "verbatim")) {
    function->verbatim = syntax;
    return;
  }
  if (!cinn_token_is(&syntax->token, "fallback")) REFUSE(self, at, "there is no attribute @%.80s", syntax->token.text);
  function->fallback = true;
  function->fallback_at = at;
  for (int i = 0; i < syntax->children.count; i++) {
    const cinn_syntax *option = syntax->children.items[i];
    bool known = option->kind == CINN_SYNTAX_KEYWORD && cinn_token_is(&option->token, "recursive");
    const cinn_syntax *value = known ? option->children.items[0] : option;
    function->recursive_fallback = cinn_is_atom(value, "true") || cinn_is_atom(value, "True");
    if (!known || !(function->recursive_fallback || cinn_is_atom(value, "false") || cinn_is_atom(value, "False")))
      REFUSE(self, option->token.at, "@fallback takes only recursive=true or recursive=false");
  }
}

// function = {attribute} "fn" name ["<" names ">"] "(" parameters ")" ["->" results] ["where" facts] body
static cinn_function_syntax *function(parser *self) {
  cinn_function_syntax *result = CINN_NEW(self->context, cinn_function_syntax);
  self->function = result;
  for (; sees(self, "@"); skip_newlines(self)) attribute(self, result);
  expect(self, "fn");
  result->name = new_name(self, "a function's name");
  for (bool generic = takes(self, "<"); generic && more_items(self, result->generics.count, ">");) {
    cinn_token name = new_name(self, "a generic type's name");
    if (cinn_is_generic(result, name.text)) REFUSE(self, name.at, "%.80s is declared twice", name.text);
    CINN_PUSH(self->context, result->generics, name);
  }
  parameters(self, result);
  skip_newlines(self);
  if (takes(self, "->")) results(self, result);
  skip_newlines(self);
  for (bool more = takes(self, "where"); more; more = takes(self, ",")) {
    skip_newlines(self);
    CINN_PUSH(self->context, result->facts, argument(self));
  }
  skip_newlines(self);
  result->statements = statements(self, BY_RETURN);
  return result;
}

// mesh = "mesh" name "=" integer {"," name "=" integer}
static const cinn_mesh *mesh(parser *self) {
  cinn_mesh *made = CINN_NEW(self->context, cinn_mesh);
  *made = (cinn_mesh){.ranks = 1, .at = advance(self).at};
  do {
    cinn_token name = new_name(self, "a mesh axis");
    for (int axis = 0; axis < made->count; axis++)
      if (cinn_token_is(&name, made->names[axis])) REFUSE(self, name.at, "%.80s is declared twice", name.text);
    if (made->count == CINN_MOST_MESH_AXES) REFUSE(self, name.at, "a mesh has at most %d axes", CINN_MOST_MESH_AXES);
    expect(self, "=");
    if (self->next.kind != CINN_TOKEN_INTEGER || self->next.integer == 0) expected(self, "a positive integer");
    if (self->next.integer > (uint64_t)(CINN_MOST_RANKS / made->ranks))
      REFUSE(self, self->next.at, "a mesh has at most %d ranks", CINN_MOST_RANKS);
    made->names[made->count] = name.text;
    made->ranks *= made->sizes[made->count++] = (int)advance(self).integer;
  } while (takes(self, ","));
  return made;
}

// A file with no version is of the first.
static void version(parser *self) {
  enum { LANGUAGE_VERSION = 1 };
  if (self->next.kind != CINN_TOKEN_INTEGER) expected(self, "a version number");
  if (self->next.integer != LANGUAGE_VERSION)
    REFUSE(self, self->next.at, "the file is in another version of the language; this release reads version %d",
           LANGUAGE_VERSION);
  advance(self);
  skip_newlines(self);
}

void cinn_add_function(cinn_context *context, cinn_file_syntax *file, cinn_function_syntax *function) {
  cinn_map_put(context, &file->functions, function->name.text, strlen(function->name.text), function);
  CINN_PUSH(context, file->defined, function);
  CINN_EACH (name, function->generics)
    cinn_map_put(context, &file->generic_names, name->text, strlen(name->text), function);
}

static const char *text_ahead(const parser *self) {
  return self->lexer.source->text + self->lexer.position - strlen(self->next.text);
}

cinn_file_syntax *cinn_parse_file(cinn_context *context, const cinn_source *source) {
  parser *self = &(parser){.context = context, .lexer = {.context = context, .source = source, .line = 1}};
  cinn_file_syntax *file = CINN_NEW(context, cinn_file_syntax);
  advance(self);
  skip_newlines(self);
  if (takes(self, "version")) version(self);
  if (sees(self, "mesh")) file->mesh = self->mesh = mesh(self);
  for (skip_newlines(self); takes(self, "import"); skip_newlines(self)) {
    if (self->next.kind != CINN_TOKEN_STRING)
      expected(self, "a file's name in quotes (built-in kernels need no import)");
    CINN_PUSH(context, file->imports, advance(self));
  }
  for (; !file->defined.count || self->next.kind != CINN_TOKEN_END; skip_newlines(self)) {
    const char *start = text_ahead(self);
    cinn_function_syntax *last = function(self);
    last->text = start;
    last->length = (size_t)(text_ahead(self) - start);
    const char *name = last->name.text;
    if (cinn_map_get(&file->functions, name, strlen(name))) REFUSE(self, last->name.at, "%.80s is defined twice", name);
    cinn_add_function(context, file, last);
  }
  return file;
}
