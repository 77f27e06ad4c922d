// What a module says of itself beyond its inputs.
#include "api/module/module.h"
#include "api/support/api.h"
#include "import/onnx.h"
#include "runtime/descriptor.h"

// A dim in the users' names where it has only those.
static const char *dim_name(cinn_context *context, const cinn_graph *graph, cinn_dim dim) {
  cinn_atom_list symbols = cinn_dim_symbols(context, dim);
  CINN_EACH (symbol, symbols) {
    int index = cinn_symbol_index(graph, *symbol);
    if (index < 0 || !graph->symbols.items[index].named) return "?";
    if ((*symbol)->self == dim) return graph->symbols.items[index].label;
  }
  return cinn_dim_text(context, dim);
}

static cinn_input_info describe_node(cinn_context *context, const cinn_graph *graph, const cinn_output *output) {
  const cinn_shape *shape = &output->node->shape;
  const char **dims = CINN_ARRAY(context, const char *, shape->rank);
  for (int axis = 0; axis < shape->rank; axis++) dims[axis] = dim_name(context, graph, shape->dims[axis]);
  return (cinn_input_info){output->name, CINN_INPUT_TENSOR, cinn_dtype_of(output->node->type), shape->rank,
                           .dims = dims};
}

static cinn_input_info describe_built(cinn_context *context, const cinn_built_port *port, int index) {
  const char **dims = CINN_ARRAY(context, const char *, port->rank);
  for (int axis = 0; axis < port->rank; axis++) dims[axis] = "?";
  return (cinn_input_info){cinn_format(context, "output_%d", index), CINN_INPUT_TENSOR, port->dtype, port->rank,
                           .dims = dims};
}

void cinn_module_describe_outputs(cinn_context *context, cinn_module *module) {
  const cinn_graph *graph = module->outline_error.code ? NULL : module->outline;
  const cinn_built_function *built = module->library ? &module->library->functions[module->built_index] : NULL;
  const cinn_onnx_graph *file = module->is_onnx ? &cinn_onnx_model_of(module->program)->graph : NULL;
  int inferred = graph ? graph->outputs.count : 0, count = built  ? built->output_count
                                                           : file ? file->outputs.count
                                                                  : inferred;
  for (int i = 0; i < count; i++) {
    const cinn_onnx_port *port = file ? &file->outputs.items[i] : NULL;
    CINN_ENSURE(context, built || port || inferred);
    cinn_input_info info = port && (!inferred || (port->element && port->has_shape)) ? cinn_describe_port(context, port)
                           : !inferred && built ? describe_built(context, &built->ports[built->input_count + i], i)
                                                : describe_node(context, graph, &graph->outputs.items[i]);
    if (module->defaults.count > module->types.count) info.dtype = (cinn_dtype){0};
    CINN_PUSH(context, module->outputs, info);
  }
}

const cinn_input_info *cinn_module_output(const cinn_module *module, int index) {
  return module && index >= 0 && index < module->outputs.count ? &module->outputs.items[index] : NULL;
}

const char *cinn_module_metadata(const cinn_module *module, int index, const char **value) {
  const cinn_onnx_model *model = module && module->is_onnx ? cinn_onnx_model_of(module->program) : NULL;
  if (!model || index < 0 || index >= model->metadata.count) return NULL;
  if (value) *value = model->metadata.items[index].value;
  return model->metadata.items[index].key;
}

cinn_status cinn_module_check(const cinn_module *module) {
  CINN_API_NEEDS(module);
  if (!module->outline_error.code || (module->outline && module->outline->wants_call)) return CINN_OK;
  return cinn_api_result(module->outline_error.code, &module->outline_error);
}
