#include "runtime/script.h"

#include <stdlib.h>

enum { MOST_WORTH = 32 };
// Making a graph costs many launches, and replaying one about as much as two.
enum { USES_BEFORE_GRAPHS = 8, SHORTEST_GRAPH = 6 };

// A slot that holds an argument, or an address in the workspace.
typedef struct cinn_patch {
  uint64_t *slot, offset;
  int source, launch;
} cinn_patch;

typedef struct cinn_scripts {
  atomic_bool taken;
  cinn_device *device;
  cinn_script_form form;
  int key_count, last, hand;
  uint64_t hashes[CINN_SCRIPT_COUNT]; // odd, or 0 for a script that holds nothing
  cinn_script items[CINN_SCRIPT_COUNT];
} cinn_scripts;

cinn_scripts *cinn_scripts_new(cinn_device *device, const cinn_script_form *form) {
  cinn_scripts *scripts = calloc(1, sizeof *scripts);
  if (!scripts) return NULL;
  scripts->device = device;
  scripts->form = *form;
  scripts->key_count = form->given_count + form->stride_count + form->argument_count;
  size_t keys = (size_t)scripts->key_count, slots = (size_t)form->most_slots;
  size_t launches = (size_t)form->most_launches, sizes = (size_t)form->output_size_count;
  for (cinn_script *script = scripts->items; script < scripts->items + CINN_SCRIPT_COUNT; script++) {
    script->key = malloc((keys + sizes + 1) * sizeof *script->key + slots * (sizeof *script->slots + sizeof(void *)) +
                         launches * sizeof *script->launches + slots * sizeof *script->patches);
    if (!script->key) {
      cinn_scripts_free(scripts);
      return NULL;
    }
    script->output_sizes = script->key + keys;
    script->slots = (uint64_t *)(script->output_sizes + sizes);
    script->parameters = (void **)(script->slots + slots);
    script->launches = (cinn_scripted_launch *)(script->parameters + slots);
    script->patches = (cinn_patch *)(script->launches + launches);
    for (size_t i = 0; i < slots; i++) script->parameters[i] = &script->slots[i];
  }
  return scripts;
}

static void drop_graphs(cinn_device *device, cinn_script *script) {
  for (int i = 0; script->has_graphs && i < script->launch_count; i++) {
    if (script->launches[i].graph) device->backend->free_graph(device, script->launches[i].graph);
    script->launches[i].graph = NULL;
  }
  script->has_graphs = false;
}

void cinn_scripts_free(cinn_scripts *scripts) {
  if (!scripts) return;
  for (int i = 0; i < CINN_SCRIPT_COUNT; i++) {
    drop_graphs(scripts->device, &scripts->items[i]);
    free(scripts->items[i].key);
  }
  free(scripts);
}

void cinn_scripts_give_back(cinn_scripts *scripts) {
  atomic_store_explicit(&scripts->taken, false, memory_order_release);
}

typedef struct recording {
  cinn_frame frame; // first, so that a launch finds the rest
  const cinn_executable *executable;
  cinn_script *script;
  int slot_count;
} recording;

static int record_launch(cinn_frame *frame, int64_t variant, int64_t alone, const uint64_t *given, int64_t grid_x,
                         int64_t grid_y, int64_t block_x, int64_t block_y, int64_t setting_0, int64_t setting_1) {
  (void)alone;
  if (grid_x == 0 || grid_y == 0) return CINN_OK;
  recording *self = (recording *)frame;
  cinn_script *script = self->script;
  cinn_loaded_kernel *kernel = &self->executable->kernels[variant];
  void *entry = atomic_load_explicit(&kernel->entry, memory_order_acquire);
  if (!entry && !kernel->product) return CINN_WOULD_COMPILE;
  const int *sources = self->executable->scripts->form.sources[variant];
  uint64_t *slots = script->slots + self->slot_count;
  cinn_patch *patch = script->patches + script->patch_count;
  int slot = 0, launch = script->launch_count++;
  for (int end = kernel->first_divisor_slot; slot < end; slot++) {
    int source = sources[slot];
    slots[slot] = given[slot];
    if (source != CINN_SLOT_IS_FIXED)
      *patch++ = (cinn_patch){&slots[slot], source == CINN_SLOT_IN_WORKSPACE ? given[slot] : 0, source, launch};
  }
  for (int i = 0; i < kernel->divisor_count; i++, slot += 2)
    cinn_make_divider((int64_t)given[slot], kernel->wide ? 64 : 32, &slots[slot], &slots[slot + 1]);
  slots[slot++] = (uint64_t)setting_0;
  slots[slot++] = (uint64_t)setting_1;
  script->patch_count = (int)(patch - script->patches);
  script->launches[launch] = (cinn_scripted_launch){.variant = (int)variant,
                                                    .slot_count = slot,
                                                    .entry = entry,
                                                    .geometry = {{grid_x, grid_y}, {block_x, block_y}},
                                                    .slots = slots,
                                                    .parameters = script->parameters + self->slot_count};
  self->slot_count += slot;
  return CINN_OK;
}

static bool record(const cinn_executable *executable, const cinn_frame *frame, cinn_script *script) {
  recording self; // not cleared, for speed
  self.frame.given = frame->given;
  self.frame.strides = frame->strides;
  self.frame.arguments = frame->arguments;
  self.frame.processors = frame->processors;
  self.frame.constants = executable->constant_addresses;
  self.frame.workspace = 0;
  self.frame.fault = executable->fault_address;
  self.frame.launch = record_launch;
  self.executable = executable;
  self.script = script;
  script->uses = 0;
  script->graphs_at = USES_BEFORE_GRAPHS;
  self.slot_count = script->launch_count = script->patch_count = 0;
  return executable->run(&self.frame) == CINN_OK;
}

static inline bool has_sizes(const cinn_script_form *form, const int64_t *key, const cinn_frame *frame) {
  int64_t difference = 0;
  for (int i = 0; i < form->given_count; i++) difference |= *key++ ^ frame->given[i];
  for (int i = 0; i < form->stride_count; i++) difference |= *key++ ^ frame->strides[i];
  return difference == 0;
}

static inline bool has_alignment(const cinn_script_form *form, const int64_t *key, const cinn_frame *frame) {
  uint64_t difference = 0;
  key += form->given_count + form->stride_count;
  for (int i = 0; i < form->argument_count; i++)
    difference |= (uint64_t)key[i] ^ (frame->arguments[i] & form->alignment_masks[i]);
  return difference == 0;
}

static void put_key(const cinn_scripts *scripts, int64_t *key, const cinn_frame *frame) {
  const cinn_script_form *form = &scripts->form;
  for (int i = 0; i < form->given_count; i++) *key++ = frame->given[i];
  for (int i = 0; i < form->stride_count; i++) *key++ = frame->strides[i];
  for (int i = 0; i < form->argument_count; i++) *key++ = (int64_t)(frame->arguments[i] & form->alignment_masks[i]);
}

// Sizes alone: calls that differ only in strides or alignment are few.
static inline uint64_t hash_of(const cinn_scripts *scripts, const cinn_frame *frame) {
  uint64_t hash = 0;
  for (int i = 0; i < scripts->form.given_count; i++) hash = (hash << 11 | hash >> 53) + (uint64_t)frame->given[i];
  return 2 * hash + 1;
}

// A clock, so that a script that is used again outlives the shapes that come once.
static int least_worth(cinn_scripts *scripts) {
  for (;;) {
    scripts->hand = (scripts->hand + 1) % CINN_SCRIPT_COUNT;
    cinn_script *script = &scripts->items[scripts->hand];
    if (script->worth == 0) return scripts->hand;
    script->worth--;
  }
}

static inline bool take(cinn_scripts *scripts) {
  return scripts && !atomic_exchange_explicit(&scripts->taken, true, memory_order_acquire);
}

static inline cinn_script *find(cinn_scripts *scripts, const cinn_frame *frame, uint64_t hash, bool aligned_alike) {
  for (unsigned i = 0; i < CINN_SCRIPT_COUNT; i++) {
    unsigned place = ((unsigned)scripts->last + i) % CINN_SCRIPT_COUNT;
    cinn_script *script = &scripts->items[place];
    if (scripts->hashes[place] != hash || !has_sizes(&scripts->form, script->key, frame) ||
        (aligned_alike && !has_alignment(&scripts->form, script->key, frame)))
      continue;
    scripts->last = (int)place;
    return script;
  }
  return NULL;
}

int cinn_script_measure(const cinn_executable *executable, cinn_frame *frame) {
  cinn_scripts *scripts = executable->scripts;
  if (!take(scripts)) return executable->measure(frame);
  const cinn_script *script = find(scripts, frame, hash_of(scripts, frame), false);
  if (script) {
    for (int i = 0; i < scripts->form.output_size_count; i++) frame->output_sizes[i] = script->output_sizes[i];
    frame->workspace_bytes = script->workspace_bytes;
  }
  cinn_scripts_give_back(scripts);
  return script ? 0 : executable->measure(frame);
}

cinn_script *cinn_script_take(const cinn_executable *executable, const cinn_frame *frame) {
  cinn_scripts *scripts = executable->scripts;
  if (!take(scripts)) return NULL;
  uint64_t hash = hash_of(scripts, frame);
  cinn_script *script = find(scripts, frame, hash, true);
  if (script) {
    script->worth += script->worth < MOST_WORTH;
    return script;
  }
  int place = scripts->last = least_worth(scripts);
  script = &scripts->items[place];
  drop_graphs(scripts->device, script);
  if (record(executable, frame, script)) {
    scripts->hashes[place] = hash;
    put_key(scripts, script->key, frame);
    for (int i = 0; i < scripts->form.output_size_count; i++) script->output_sizes[i] = frame->output_sizes[i];
    script->workspace_bytes = frame->workspace_bytes;
    return script;
  }
  scripts->hashes[place] = 0;
  cinn_scripts_give_back(scripts);
  return NULL;
}

static inline void take_successor(cinn_scripted_launch *launch) {
  void *entry = launch->successor ? atomic_load_explicit(launch->successor, memory_order_acquire) : NULL;
  if (!entry) return;
  launch->entry = entry;
  launch->successor = NULL;
  launch->changed = true;
}

// One for each long run of kernels between calls of the matrix library.
static void make_graphs(cinn_device *device, cinn_script *script, void *stream) {
  if (!device->backend->make_graph || script->launch_count < SHORTEST_GRAPH) return;
  if (cinn_is_capturing(device, stream)) {
    script->graphs_at++;
    return;
  }
  script->graph_stream = stream;
  for (int first = 0, end; first < script->launch_count; first = end + 1) {
    cinn_scripted_launch *launch = &script->launches[first];
    for (end = first; end < script->launch_count && script->launches[end].entry; end++)
      script->launches[end].changed = false;
    launch->graph_length = end - first;
    if (end - first >= SHORTEST_GRAPH) launch->graph = device->backend->make_graph(device, launch, end - first);
    script->has_graphs |= launch->graph != NULL;
  }
}

cinn_status cinn_script_play(const cinn_executable *executable, cinn_script *script, const uint64_t *arguments,
                             uint64_t workspace, void *stream, cinn_error *error) {
  cinn_device *device = executable->storage->device;
  cinn_scripted_launch *launch = script->launches, *end = launch + script->launch_count;
  for (const cinn_patch *patch = script->patches, *last = patch + script->patch_count; patch < last; patch++) {
    uint64_t value = patch->source == CINN_SLOT_IN_WORKSPACE ? workspace + patch->offset : arguments[patch->source];
    if (*patch->slot == value) continue;
    *patch->slot = value;
    launch[patch->launch].changed = true;
  }
  const cinn_script_form *form = &executable->scripts->form;
  if (++script->uses == form->wanted_uses) form->on_repeat(form->state, form->owner, script);
  for (int i = 0; form->wanted_uses && i < script->launch_count; i++) take_successor(&launch[i]);
  if (script->uses == script->graphs_at) make_graphs(device, script, stream);
  bool replays = script->has_graphs && stream == script->graph_stream && !cinn_is_capturing(device, stream);
  while (launch < end) {
    if (replays && launch->graph) {
      if (device->backend->replay_graph(device, launch->graph, launch, stream)) {
        launch += launch->graph_length;
        continue;
      }
      drop_graphs(device, script); // plain launches either work, or say what is wrong
    }
    const cinn_loaded_kernel *kernel = &executable->kernels[launch->variant];
    CINN_TRY(launch->entry
                 ? device->backend->launch(device, launch->entry, &launch->geometry, launch->parameters, stream, error)
                 : device->backend->multiply(device, kernel->product, kernel->module,
                                             (const cinn_product_call *)launch->slots, stream, error));
    launch++;
  }
  return CINN_OK;
}
