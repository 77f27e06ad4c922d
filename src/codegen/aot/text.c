// Strings, comments, dims and guards as text.
#include "codegen/aot/writer.h"
#include "ir/conditions.h"

#include <inttypes.h>
#include <string.h>

enum { COMMENT_WIDTH = 110 };

const char *cinn_c_string(cinn_context *context, const char *text) {
  cinn_text literal = {0};
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    if (*c < ' ' || *c > '~' || strchr("\"\\?", *c))
      cinn_append(context, &literal, "\\%03o", *c);
    else
      cinn_append(context, &literal, "%c", *c);
  return cinn_format(context, "\"%s\"", cinn_text_chars(&literal));
}

void cinn_c_comment(cinn_c_text *out, const char *format, ...) {
  cinn_text text = {0};
  va_list args;
  va_start(args, format);
  cinn_vappend(out->context, &text, format, args);
  va_end(args);
  char *rest = cinn_format(out->context, "%s", cinn_text_chars(&text));
  for (char *c = rest; *c; c++)
    if (*c < ' ' || *c > '~' || *c == '\\' || (c[0] == '?' && c[1] == '?')) *c = '_';
  int indent = (int)strspn(rest, " ");
  rest += indent;
  for (int hang = 0; hang == 0 || *rest; hang = indent ? 4 : -1) {
    int length = (int)strlen(rest);
    for (int cut = COMMENT_WIDTH - indent; length > COMMENT_WIDTH - indent && cut > 0; cut--)
      if (rest[cut] == ' ') length = cut;
    PUT(out, "//%*s%.*s\n", length ? 1 + indent + (hang > 0 ? hang : 0) : 0, "", length, rest);
    rest += length + (rest[length] == ' ');
  }
}

static void declare(cinn_c_dims *dims, const cinn_atom *atom, const char *value) {
  PUT(dims->out, "  const int64_t a%d = %s;\n", atom->id, value);
  cinn_map_put(dims->out->context, &dims->declared, &atom->id, sizeof atom->id, dims);
}

void cinn_c_declare(cinn_c_dims *dims, cinn_dim symbol, const char *value) {
  declare(dims, cinn_dim_as_atom(symbol), value);
}

static const char *integer(cinn_context *context, int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : cinn_format(context, "INT64_C(%" PRId64 ")", value);
}

static const char *atom_text(cinn_c_dims *dims, const cinn_atom *atom) {
  static const char *const functions[] = {[CINN_ATOM_DIV] = "cinn_floor_div",
                                          [CINN_ATOM_MOD] = "cinn_floor_mod",
                                          [CINN_ATOM_MIN] = "cinn_min",
                                          [CINN_ATOM_MAX] = "cinn_max",
                                          [CINN_ATOM_BIT_CEIL] = "cinn_built_bit_ceil"};
  cinn_context *context = dims->out->context;
  if (!cinn_map_get(&dims->declared, &atom->id, sizeof atom->id)) {
    CINN_ENSURE(context, atom->kind > CINN_ATOM_INDEX);
    const char *left = atom->right ? cinn_c_dim(dims, atom->left) : "&overflow";
    const char *right = cinn_c_dim(dims, atom->right ? atom->right : atom->left);
    declare(dims, atom, cinn_format(context, "%s(%s, %s)", functions[atom->kind], left, right));
  }
  return cinn_format(context, "a%d", atom->id);
}

const char *cinn_c_dim(cinn_c_dims *dims, cinn_dim dim) {
  cinn_context *context = dims->out->context;
  const char *sum = dim->constant || !dim->term_count ? integer(context, dim->constant) : NULL;
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    const char *product = term->coefficient == 1 ? NULL : integer(context, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++) {
      const char *factor = atom_text(dims, term->monomial->atoms[k]);
      product = product ? cinn_format(context, "cinn_built_mul(&overflow, %s, %s)", product, factor) : factor;
    }
    sum = sum ? cinn_format(context, "cinn_built_add(&overflow, %s, %s)", sum, product) : product;
  }
  return sum;
}

const char *cinn_aot_place(cinn_context *context, cinn_location at) {
  cinn_source source = {.name = at.source ? at.source->name : ""};
  const char *slash = strrchr(source.name, '/');
  if (slash) source.name = slash + 1;
  at.source = &source;
  char place[CINN_MESSAGE_BYTES / 2];
  cinn_location_format(at, place, sizeof place);
  return cinn_format(context, "%s", place);
}

const char *cinn_aot_specialisation(cinn_context *context, const cinn_graph *graph) {
  cinn_text text = {0};
  CINN_EACH (frozen, graph->frozen)
    cinn_append(context, &text, "%s%s = %" PRId64, text.length ? ", " : "", cinn_display_name(context, frozen->name),
                frozen->value);
  return cinn_text_chars(&text);
}

cinn_aot_guard_list cinn_aot_guards(cinn_context *context, const cinn_aot_function *function) {
  cinn_aot_guard_list guards = {0};
  cinn_map seen = {0};
  CINN_EACH (plan, function->plans) {
    const cinn_graph *graph = plan->graph;
    if (graph->frozen.count && !function->constants) continue; // what it turns down goes to the symbolic plan
    CINN_EACH (condition, graph->conditions) {
      if (!condition->guard || condition->frozen) continue;
      const char *text = cinn_condition_text(context, condition);
      if (cinn_map_get(&seen, text, strlen(text))) continue;
      cinn_map_put(context, &seen, text, strlen(text), &seen);
      CINN_PUSH(context, guards, (cinn_aot_guard){text, cinn_aot_place(context, condition->at)});
    }
  }
  return guards;
}
