#include "runtime/run/recording.h"

#include <stdlib.h>

enum { MOST_WORTH = 32 };
// Making a graph costs many launches, and replaying one about as much as two.
enum { USES_BEFORE_GRAPHS = 8, SHORTEST_GRAPH = 6 };

// A slot that holds an argument, the fault record, or an address at `offset` in the workspace.
typedef struct cinn_patch {
  uint64_t *slot, offset;
  int source, launch;
} cinn_patch;

typedef struct cinn_recordings {
  atomic_bool taken;
  cinn_device *device;
  cinn_recording_form form;
  int key_count, last, hand;
  uint64_t hashes[CINN_RECORDING_COUNT]; // odd, or 0 for a recording that holds nothing
  cinn_recording items[CINN_RECORDING_COUNT];
} cinn_recordings;

cinn_recordings *cinn_recordings_new(cinn_device *device, const cinn_recording_form *form, size_t *bytes) {
  cinn_recordings *recordings = calloc(1, sizeof *recordings);
  if (!recordings) return NULL;
  recordings->device = device;
  recordings->form = *form;
  recordings->key_count = form->given_count + form->stride_count + form->argument_count;
  size_t keys = (size_t)recordings->key_count, slots = (size_t)form->most_slots;
  size_t launches = (size_t)form->most_launches, sizes = (size_t)form->output_size_count;
  for (cinn_recording *recording = recordings->items; recording < recordings->items + CINN_RECORDING_COUNT;
       recording++) {
    size_t size = (keys + sizes + 1) * sizeof *recording->key + slots * (sizeof *recording->slots + sizeof(void *)) +
                  launches * sizeof *recording->launches + slots * sizeof *recording->patches;
    *bytes += size;
    recording->key = malloc(size);
    if (!recording->key) {
      cinn_recordings_free(recordings);
      return NULL;
    }
    recording->output_sizes = recording->key + keys;
    recording->slots = (uint64_t *)(recording->output_sizes + sizes);
    recording->parameters = (void **)(recording->slots + slots);
    recording->launches = (cinn_recorded_launch *)(recording->parameters + slots);
    recording->patches = (cinn_patch *)(recording->launches + launches);
    for (size_t i = 0; i < slots; i++) recording->parameters[i] = &recording->slots[i];
  }
  return recordings;
}

static void drop_graphs(cinn_device *device, cinn_recording *recording) {
  for (int i = 0; recording->has_graphs && i < recording->launch_count; i++) {
    if (recording->launches[i].graph) device->backend->free_graph(device, recording->launches[i].graph);
    recording->launches[i].graph = NULL;
  }
  recording->has_graphs = false;
}

void cinn_recordings_free(cinn_recordings *recordings) {
  if (!recordings) return;
  for (int i = 0; i < CINN_RECORDING_COUNT; i++) {
    drop_graphs(recordings->device, &recordings->items[i]);
    free(recordings->items[i].key);
  }
  free(recordings);
}

void cinn_recordings_give_back(const cinn_hold *hold) {
  if (hold->recordings) atomic_store_explicit(&hold->recordings->taken, false, memory_order_release);
}

typedef struct recorder {
  const cinn_executable *executable;
  cinn_recording *recording;
  uint64_t workspace;
  int slot_count;
} recorder;

static cinn_status record_launch(void *state, const cinn_launch_request *request) {
  recorder *self = state;
  cinn_recording *recording = self->recording;
  const cinn_kernel_form *kernel = &self->executable->form.kernels[request->variant];
  void *entry = atomic_load_explicit(&self->executable->kernels[request->variant].entry, memory_order_acquire);
  if (!entry && !kernel->product) return CINN_WOULD_COMPILE;
  const int *sources = self->executable->recordings->form.sources[request->variant];
  uint64_t *slots = recording->slots + self->slot_count;
  int launch = recording->launch_count++, count = cinn_marshal_slots(kernel, request, slots);
  for (int slot = 0; slot < kernel->first_divisor_slot; slot++)
    if (sources[slot] != CINN_SLOT_IS_FIXED)
      recording->patches[recording->patch_count++] =
          (cinn_patch){&slots[slot], slots[slot] - self->workspace, sources[slot], launch};
  recording->launches[launch] = (cinn_recorded_launch){.variant = request->variant,
                                                       .slot_count = count,
                                                       .entry = entry,
                                                       .geometry = request->geometry,
                                                       .slots = slots,
                                                       .parameters = recording->parameters + self->slot_count};
  self->slot_count += count;
  recording->parallel_launches += cinn_useful_threads(&request->geometry) > 1;
  return CINN_OK;
}

static bool record(const cinn_executable *executable, const cinn_frame *frame, cinn_recording *recording) {
  recording->uses = recording->launch_count = recording->patch_count = 0;
  recording->parallel_launches = 0;
  recording->graphs_at = USES_BEFORE_GRAPHS;
  recorder self = {executable, recording, frame->workspace, 0};
  return cinn_executable_visit(executable, frame, record_launch, &self) == CINN_OK;
}

static inline bool has_sizes(const cinn_recording_form *form, const int64_t *key, const cinn_frame *frame) {
  int64_t difference = 0;
  for (int i = 0; i < form->given_count; i++) difference |= *key++ ^ frame->given[i];
  for (int i = 0; i < form->stride_count; i++) difference |= *key++ ^ frame->strides[i];
  return difference == 0;
}

static inline bool has_alignment(const cinn_recording_form *form, const int64_t *key, const cinn_frame *frame) {
  uint64_t difference = 0;
  key += form->given_count + form->stride_count;
  for (int i = 0; i < form->argument_count; i++)
    difference |= (uint64_t)key[i] ^ (frame->arguments[i] & form->alignment_masks[i]);
  return difference == 0;
}

static void put_key(const cinn_recordings *recordings, int64_t *key, const cinn_frame *frame) {
  const cinn_recording_form *form = &recordings->form;
  for (int i = 0; i < form->given_count; i++) *key++ = frame->given[i];
  for (int i = 0; i < form->stride_count; i++) *key++ = frame->strides[i];
  for (int i = 0; i < form->argument_count; i++) *key++ = (int64_t)(frame->arguments[i] & form->alignment_masks[i]);
}

// Sizes alone: calls that differ only in strides or alignment are few.
static inline uint64_t hash_of(const cinn_recordings *recordings, const cinn_frame *frame) {
  uint64_t hash = 0;
  for (int i = 0; i < recordings->form.given_count; i++) hash = (hash << 11 | hash >> 53) + (uint64_t)frame->given[i];
  return 2 * hash + 1;
}

// A clock, so that a recording that is used again outlives the shapes that come once.
static int least_worth(cinn_recordings *recordings) {
  for (;;) {
    recordings->hand = (recordings->hand + 1) % CINN_RECORDING_COUNT;
    cinn_recording *recording = &recordings->items[recordings->hand];
    if (recording->worth == 0) return recordings->hand;
    recording->worth--;
  }
}

static inline cinn_recording *find(cinn_recordings *recordings, const cinn_frame *frame, bool aligned_alike) {
  uint64_t hash = hash_of(recordings, frame);
  for (unsigned i = 0; i < CINN_RECORDING_COUNT; i++) {
    unsigned place = ((unsigned)recordings->last + i) % CINN_RECORDING_COUNT;
    cinn_recording *recording = &recordings->items[place];
    if (recordings->hashes[place] != hash || !has_sizes(&recordings->form, recording->key, frame) ||
        (aligned_alike && !has_alignment(&recordings->form, recording->key, frame)))
      continue;
    recordings->last = (int)place;
    return recording;
  }
  return NULL;
}

bool cinn_recordings_measure(const cinn_executable *executable, cinn_frame *frame, cinn_hold *hold) {
  cinn_recordings *recordings = executable->recordings;
  if (!recordings || atomic_exchange_explicit(&recordings->taken, true, memory_order_acquire))
    return executable->form.measure(frame) == 0;
  cinn_recording *found = &recordings->items[recordings->last];
  if (!recordings->hashes[recordings->last] || !has_sizes(&recordings->form, found->key, frame))
    found = find(recordings, frame, false);
  *hold = (cinn_hold){recordings, found};
  if (!found) return executable->form.measure(frame) == 0;
  for (int i = 0, count = recordings->form.output_size_count; i < count; i++)
    frame->output_sizes[i] = found->output_sizes[i];
  frame->workspace_bytes = found->workspace_bytes;
  return true;
}

static cinn_recording *find_or_record(const cinn_executable *executable, const cinn_frame *frame) {
  cinn_recordings *recordings = executable->recordings;
  cinn_recording *recording = find(recordings, frame, true);
  if (recording) return recording;
  int place = recordings->last = least_worth(recordings);
  recording = &recordings->items[place];
  drop_graphs(recordings->device, recording);
  if (record(executable, frame, recording)) {
    recordings->hashes[place] = hash_of(recordings, frame);
    put_key(recordings, recording->key, frame);
    for (int i = 0; i < recordings->form.output_size_count; i++) recording->output_sizes[i] = frame->output_sizes[i];
    recording->workspace_bytes = frame->workspace_bytes;
    return recording;
  }
  recordings->hashes[place] = 0;
  return NULL;
}

static inline void take_successor(cinn_recorded_launch *launch) {
  void *entry = launch->successor ? atomic_load_explicit(launch->successor, memory_order_acquire) : NULL;
  if (!entry) return;
  launch->entry = entry;
  launch->successor = NULL;
  launch->changed = true;
}

// One for each long run of kernels between calls of the matrix library.
static void make_graphs(cinn_device *device, cinn_recording *recording, void *stream) {
  if (!device->backend->make_graph || recording->launch_count < SHORTEST_GRAPH) return;
  if (cinn_is_capturing(device, stream)) {
    recording->graphs_at++;
    return;
  }
  recording->graph_stream = stream;
  for (int first = 0, end; first < recording->launch_count; first = end + 1) {
    cinn_recorded_launch *launch = &recording->launches[first];
    for (end = first; end < recording->launch_count && recording->launches[end].entry; end++)
      recording->launches[end].changed = false;
    launch->graph_length = end - first;
    if (end - first >= SHORTEST_GRAPH) launch->graph = device->backend->make_graph(device, launch, end - first);
    recording->has_graphs |= launch->graph != NULL;
  }
}

typedef struct playback {
  const cinn_executable *executable;
  cinn_recording *recording;
  cinn_error *error;
} playback;

static inline cinn_status issue(cinn_queue queue, void *state) {
  const playback *self = state;
  const cinn_executable *executable = self->executable;
  cinn_recording *recording = self->recording;
  void *stream = queue.stream;
  cinn_device *device = executable->storage->device;
  cinn_recorded_launch *launch = recording->launches, *end = launch + recording->launch_count;
  bool replays = recording->has_graphs && stream == recording->graph_stream && !cinn_is_capturing(device, stream);
  while (launch < end) {
    if (replays && launch->graph) {
      if (device->backend->replay_graph(device, launch->graph, launch, stream)) {
        launch += launch->graph_length;
        continue;
      }
      drop_graphs(device, recording); // plain launches either work, or say what is wrong
    }
    CINN_TRY(cinn_issue(executable, launch->variant, launch->entry, &launch->geometry, launch->parameters, queue,
                        self->error));
    launch++;
  }
  return CINN_OK;
}

static inline cinn_status play(const cinn_executable *executable, cinn_recording *recording, const cinn_frame *frame,
                               cinn_queue queue, cinn_error *error) {
  cinn_device *device = executable->storage->device;
  cinn_recorded_launch *launch = recording->launches;
  for (const cinn_patch *patch = recording->patches, *last = patch + recording->patch_count; patch < last; patch++) {
    uint64_t value = patch->source >= 0                    ? frame->arguments[patch->source]
                     : patch->source == CINN_SLOT_IS_FAULT ? frame->fault
                                                           : frame->workspace + patch->offset;
    if (*patch->slot == value) continue;
    *patch->slot = value;
    launch[patch->launch].changed = true;
  }
  const cinn_recording_form *form = &executable->recordings->form;
  if (++recording->uses == form->wanted_uses) form->on_repeat(form->owner, recording);
  for (int i = 0; form->wanted_uses && i < recording->launch_count; i++) take_successor(&launch[i]);
  if (recording->uses == recording->graphs_at) make_graphs(device, recording, queue.stream);
  playback all = {executable, recording, error};
  return cinn_keeps_threads(device, recording->parallel_launches)
             ? device->backend->keep_threads(device, queue, issue, &all)
             : issue(queue, &all);
}

cinn_status cinn_recordings_play(const cinn_executable *executable, const cinn_frame *frame, cinn_hold *hold,
                                 cinn_queue queue, cinn_error *error) {
  cinn_recording *recording = hold->found;
  hold->found = NULL; // recording another may replace it
  if (!recording || !has_alignment(&hold->recordings->form, recording->key, frame))
    recording = find_or_record(executable, frame);
  if (!recording) return CINN_WOULD_COMPILE;
  recording->worth += recording->uses && recording->worth < MOST_WORTH;
  return play(executable, recording, frame, queue, error);
}
