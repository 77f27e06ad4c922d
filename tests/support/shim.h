// How googletest calls code that may raise.
//
// A raise is a longjmp, which runs no destructors. The shim_* calls keep it within C. Shim::Try runs a lambda instead,
// which must own nothing that has a destructor. Include this first, and other C headers inside extern "C".
#pragma once

#ifdef __cplusplus
#include <string>
#define _Noreturn __attribute__((noreturn)) // NOLINT(bugprone-reserved-identifier)
extern "C" {
#endif

#include "ir/composite.h"
#include "ir/conditions.h"
#include "ir/reference.h"
#include "ir/text.h"

// Each returns CINN_OK, or a code with its message in context->error. The file is called model.cinn.
cinn_status shim_parse(cinn_context *context, const char *text, const char *entry, const cinn_program **program);
cinn_status shim_build(cinn_context *context, const cinn_program *program, const cinn_request *request,
                       cinn_graph **graph);
// Parses and builds. `request` may be NULL.
cinn_status shim_graph(cinn_context *context, const char *text, const cinn_request *request, cinn_graph **graph);
cinn_status shim_print(cinn_context *context, const cinn_graph *graph, const char **text);
cinn_status shim_check(cinn_context *context, const cinn_graph *graph, const cinn_argument *arguments,
                       cinn_verdict *verdict);
// Runs the reference interpreter, with its cross-check of shapes.
cinn_status shim_reference(cinn_context *context, const cinn_graph *graph, const cinn_argument *arguments, bool exact,
                           cinn_argument **results);

#ifdef __cplusplus
}

// A context that is released with its scope.
class Shim {
public:
  Shim() = default;
  Shim(const Shim &) = delete;
  Shim &operator=(const Shim &) = delete;
  ~Shim() { cinn_context_release(&context_); }

  cinn_context *context() { return &context_; }
  std::string error() const { return context_.error.message; }

  template <class Work> cinn_status Try(Work work) {
    return cinn_protect(
        &context_, [](cinn_context *, void *argument) { (*static_cast<Work *>(argument))(); }, &work);
  }

private:
  cinn_context context_{};
};
#endif
