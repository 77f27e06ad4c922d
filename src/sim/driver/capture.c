// Stream capture and graphs, with the rules of the CUDA programming guide on what a capture forbids.
//
// A graph is its work in the order of capture, which respects every dependency.
#include "sim/driver/driver.h"

#include <stdlib.h>

// What graphs keep alive: a user object, or the memory of an allocation node.
typedef struct possession {
  unsigned references;
  bool is_memory;
  void (*destroy)(void *);
  void *thing;
} possession;

typedef struct node {
  struct node *next;
  sim_work *work;
  size_t size;
  max_align_t arguments[];
} node;

typedef struct graph {
  struct graph *next;
  bool executable;
  const struct graph *source; // of an executable one
  node *first, **end;
  possession **possessions;
  size_t possession_count;
} graph;

typedef struct member {
  CUstream stream;
  pthread_t thread; // tells apart the streams behind the per-thread handle
  sim_progress progress;
} member;

typedef struct capture {
  struct capture *next;
  uint64_t id;
  CUstreamCaptureMode mode;
  bool invalidated;
  graph *recorded;
  int member_count;
  member members[SIM_MOST_CAPTURED_STREAMS]; // the first began it
} capture;

static capture *captures;
static graph *graphs;
static uint64_t capture_count;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

// Graphs.

static graph *new_graph(bool executable) {
  graph *made = malloc(sizeof *made);
  if (made) *made = (graph){.executable = executable, .end = &made->first};
  return made;
}

static CUresult let_go(possession *own, unsigned count) {
  if (!own || count > own->references) return CUDA_ERROR_INVALID_VALUE;
  if (own->references -= count) return CUDA_SUCCESS;
  own->destroy(own->thing);
  free(own);
  return CUDA_SUCCESS;
}

static CUresult possess(graph *owner, possession *own) {
  possession **grown = realloc(owner->possessions, (owner->possession_count + 1) * sizeof(void *));
  if (!grown) return CUDA_ERROR_OUT_OF_MEMORY;
  owner->possessions = grown;
  grown[owner->possession_count++] = own;
  own->references++;
  return CUDA_SUCCESS;
}

static void free_graph(graph *old) {
  for (size_t i = 0; i < old->possession_count; i++) let_go(old->possessions[i], 1);
  free(old->possessions);
  for (node *step = old->first, *next; step; step = next) {
    next = step->next;
    free(step);
  }
  free(old);
}

static CUresult append(graph *to, sim_work *work, const void *arguments, size_t size) {
  node *step = malloc(sizeof *step + size);
  if (!step) return CUDA_ERROR_OUT_OF_MEMORY;
  *step = (node){NULL, work, size};
  memcpy(step->arguments, arguments, size);
  *to->end = step;
  to->end = &step->next;
  return CUDA_SUCCESS;
}

static graph *publish(graph *made) {
  made->next = graphs;
  sim_state.live.graphs++;
  return graphs = made;
}

static graph **find_graph(const void *handle, bool executable) {
  graph **place = &graphs;
  while (*place && ((const void *)*place != handle || (*place)->executable != executable)) place = &(*place)->next;
  return *place ? place : NULL;
}

static CUresult destroy_graph(const void *handle, bool executable) {
  graph **place = find_graph(handle, executable);
  if (!place) return CUDA_ERROR_INVALID_VALUE;
  graph *old = *place;
  *place = old->next;
  free_graph(old);
  sim_state.live.graphs--;
  return sim_state.sticky;
}

static CUresult instantiate(CUgraphExec *out, CUgraph handle, unsigned long long flags) {
  graph **place = find_graph(handle, false);
  if (!out || !place) return CUDA_ERROR_INVALID_VALUE;
  if (flags) return CUDA_ERROR_NOT_SUPPORTED;
  graph *made = new_graph(true);
  if (!made) return CUDA_ERROR_OUT_OF_MEMORY;
  CUresult result = CUDA_SUCCESS;
  for (const node *step = (*place)->first; step && !result; step = step->next)
    result = append(made, step->work, step->arguments, step->size);
  for (size_t i = 0; i < (*place)->possession_count && !result; i++) {
    possession *own = (*place)->possessions[i];
    result = own->is_memory && own->references > 1
                 ? sim_explain(CUDA_ERROR_NOT_SUPPORTED, "a graph that allocates has one executable form at a time")
                 : possess(made, own);
  }
  if (result) {
    free_graph(made);
    return result;
  }
  made->source = *place;
  *out = (CUgraphExec)publish(made);
  return CUDA_SUCCESS;
}

static CUresult create(CUgraph *out, unsigned flags) {
  if (!out || flags) return CUDA_ERROR_INVALID_VALUE;
  graph *made = new_graph(false);
  if (made) *out = (CUgraph)publish(made);
  return made ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// Only a chain: each node depends on the last, so that the order of the list is the only one.
static CUresult add_kernel(CUgraphNode *out, CUgraph handle, const CUgraphNode *after, size_t count,
                           const CUDA_KERNEL_NODE_PARAMS *kernel) {
  graph **place = find_graph(handle, false);
  if (!out || !place || !kernel || (count && !after)) return CUDA_ERROR_INVALID_VALUE;
  node **end = (*place)->end;
  if (count != ((*place)->first != NULL) || (count && (void *)*after != (char *)end - offsetof(node, next)))
    return sim_explain(CUDA_ERROR_NOT_SUPPORTED, "a kernel node must depend on the last node, and on no other");
  sim_work *work = NULL;
  void *arguments = NULL;
  size_t size = 0;
  CUresult result = sim_launch_work(kernel, &work, &arguments, &size);
  if (!result) result = append(*place, work, arguments, size);
  if (!result) *out = (CUgraphNode)*end;
  free(arguments);
  return result;
}

// As in CUDA, the graph that the node belongs to must still exist.
static CUresult set_kernel(CUgraphExec handle, CUgraphNode original, const CUDA_KERNEL_NODE_PARAMS *kernel) {
  graph **place = find_graph(handle, true);
  if (!place || !kernel || !find_graph((*place)->source, false)) return CUDA_ERROR_INVALID_VALUE;
  node *twin = (*place)->source->first, *own = (*place)->first;
  for (; twin && own && twin != (node *)original; twin = twin->next) own = own->next;
  if (!twin || !own) return CUDA_ERROR_INVALID_VALUE;
  sim_work *work = NULL;
  void *arguments = NULL;
  size_t size = 0;
  CUresult result = sim_launch_work(kernel, &work, &arguments, &size);
  if (!result && (work != own->work || size != own->size))
    result =
        sim_explain(CUDA_ERROR_NOT_SUPPORTED, "a node can only change to a kernel with parameters of the same size");
  if (!result) memcpy(own->arguments, arguments, size);
  free(arguments);
  return result;
}

// As with a kernel, the launch succeeds and the next call reports what went wrong.
static CUresult replay(CUgraphExec handle, CUstream stream) {
  graph **place = find_graph(handle, true);
  if (!place) return CUDA_ERROR_INVALID_VALUE;
  CUresult refusal = sim_check_uncaptured(stream, "launch a graph");
  for (node *step = (*place)->first; step && !refusal && !sim_state.sticky; step = step->next)
    if (step->work(step->arguments) && !sim_state.sticky) sim_state.sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
  return refusal;
}

// The rules.

static bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }

static bool is_blocking(CUstream stream) {
  return stream == CU_STREAM_PER_THREAD || !(((const sim_handle *)stream)->flags & CU_STREAM_NON_BLOCKING);
}

static bool is_own(const capture *open) { return pthread_equal(open->members[0].thread, pthread_self()); }

static capture *capture_of(CUstream stream, member **found) {
  for (capture *open = captures; open; open = open->next)
    for (member *each = open->members; each < open->members + open->member_count; each++)
      if (each->stream == stream && (stream != CU_STREAM_PER_THREAD || pthread_equal(each->thread, pthread_self()))) {
        if (found) *found = each;
        return open;
      }
  return NULL;
}

static capture *capture_of_event(const sim_handle *event) {
  capture *open = captures;
  while (open && open->id != event->capture) open = open->next;
  return open;
}

// The legacy stream waits for every blocking stream, and so for any capture of one.
static bool holds_up_legacy(const capture *open) {
  for (int i = 0; i < open->member_count; i++)
    if (is_blocking(open->members[i].stream)) return true;
  return false;
}

static CUresult violate(capture *open, CUresult result, const char *action) {
  open->invalidated = true;
  return sim_explain(result, "cannot %s during a stream capture", action);
}

static CUresult check_use(CUstream stream) {
  CUresult result = sim_check_stream(stream);
  for (capture *open = captures; open && is_legacy(stream); open = open->next)
    if (holds_up_legacy(open)) result = violate(open, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "use the legacy stream");
  const capture *own = capture_of(stream, NULL);
  return own && own->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : result;
}

CUresult sim_check_uncaptured(CUstream stream, const char *action) {
  capture *open = capture_of(stream, NULL);
  return open ? violate(open, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, action) : check_use(stream);
}

CUresult sim_check_unsafe(const char *action) {
  CUresult result = CUDA_SUCCESS;
  for (capture *open = captures; open && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED; open = open->next) {
    bool forbids = is_own(open)
                       ? open->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                       : open->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) result = violate(open, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, action);
  }
  return result;
}

CUresult sim_check_nothing_captured(const char *action) {
  CUresult result = CUDA_SUCCESS;
  for (capture *open = captures; open; open = open->next)
    result = violate(open, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, action);
  return result;
}

CUresult sim_check_event_uncaptured(const sim_handle *event) {
  capture *open = capture_of_event(event);
  return open ? violate(open, CUDA_ERROR_CAPTURED_EVENT, "ask about a captured event") : CUDA_SUCCESS;
}

// Work and dependencies.

CUresult sim_submit(CUstream stream, sim_work *work, void *arguments, size_t size) {
  CUresult refusal = check_use(stream);
  if (refusal) return refusal;
  member *own = NULL;
  capture *open = capture_of(stream, &own);
  if (!open) return work(arguments);
  own->progress.done[own - open->members]++;
  return append(open->recorded, work, arguments, size);
}

bool sim_is_captured(CUstream stream) { return capture_of(stream, NULL) != NULL; }

static CUresult make_object(CUuserObject *out, void *thing, CUhostFn destroy, unsigned references, unsigned flags) {
  if (!out || !destroy || !references || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
  possession *own = malloc(sizeof *own);
  if (!own) return CUDA_ERROR_OUT_OF_MEMORY;
  *own = (possession){references, false, destroy, thing};
  *out = (CUuserObject)own;
  return CUDA_SUCCESS;
}

static CUresult retain_object(CUgraph handle, CUuserObject object, unsigned count, unsigned flags) {
  const capture *open = captures;
  while (open && open->recorded != (graph *)handle) open = open->next;
  if (!object || count != 1 || (!open && !find_graph(handle, false))) return CUDA_ERROR_INVALID_VALUE;
  CUresult result = possess((graph *)handle, (possession *)object);
  return !result && flags == CU_GRAPH_USER_OBJECT_MOVE ? let_go((possession *)object, 1) : result;
}

CUresult sim_capture_allocation(CUstream stream, void (*destroy)(void *), void *memory) {
  possession *own = malloc(sizeof *own);
  if (own) *own = (possession){0, true, destroy, memory};
  if (own && !possess(capture_of(stream, NULL)->recorded, own)) return CUDA_SUCCESS;
  free(own);
  destroy(memory);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult sim_record_event(sim_handle *event, CUstream stream) {
  CUresult refusal = check_use(stream);
  if (refusal) return refusal;
  member *own = NULL;
  const capture *open = capture_of(stream, &own);
  event->recorded = true;
  event->capture = open ? open->id : 0;
  if (open) event->progress = own->progress;
  return CUDA_SUCCESS;
}

CUresult sim_wait_for_event(const sim_handle *event, CUstream stream) {
  CUresult refusal = check_use(stream);
  if (refusal) return refusal;
  member *own = NULL;
  capture *open = capture_of(stream, &own), *source = capture_of_event(event);
  if (!source)
    return open && event->recorded ? violate(open, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "wait for an outside event")
                                   : CUDA_SUCCESS;
  if (open && open != source) {
    source->invalidated = true;
    return violate(open, CUDA_ERROR_STREAM_CAPTURE_MERGE, "wait for an event of another capture");
  }
  if (!open) {
    if (is_legacy(stream)) return violate(source, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "use the legacy stream");
    if (source->member_count == SIM_MOST_CAPTURED_STREAMS) return CUDA_ERROR_NOT_SUPPORTED;
    own = &source->members[source->member_count++];
    *own = (member){.stream = stream, .thread = pthread_self()};
  }
  for (int i = 0; i < source->member_count; i++)
    if (own->progress.done[i] < event->progress.done[i]) own->progress.done[i] = event->progress.done[i];
  return CUDA_SUCCESS;
}

// Beginning and ending.

static CUresult begin(CUstream stream, CUstreamCaptureMode mode) {
  if (sim_check_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  if ((unsigned)mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  if (is_legacy(stream)) return sim_explain(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cannot capture the legacy stream");
  if (capture_of(stream, NULL)) return CUDA_ERROR_ILLEGAL_STATE;
  capture *open = malloc(sizeof *open);
  graph *recorded = open ? new_graph(false) : NULL;
  if (!recorded) {
    free(open);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *open =
      (capture){captures, ++capture_count, mode, false, recorded, 1, {{.stream = stream, .thread = pthread_self()}}};
  captures = open;
  return CUDA_SUCCESS;
}

// Returns what was recorded.
static graph *close_capture(capture *open) {
  capture **place = &captures;
  while (*place != open) place = &(*place)->next;
  *place = open->next;
  graph *recorded = open->recorded;
  free(open);
  return recorded;
}

static CUresult end(CUstream stream, CUgraph *out) {
  if (sim_check_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (!out) return CUDA_ERROR_INVALID_VALUE;
  *out = NULL;
  member *own = NULL;
  capture *open = capture_of(stream, &own);
  if (!open) return CUDA_ERROR_ILLEGAL_STATE;
  if (own != open->members) return violate(open, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "end on another stream");
  CUresult result = open->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  if (open->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !is_own(open)) result = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  for (int i = 0; i < open->member_count && !result; i++)
    if (own->progress.done[i] < open->members[i].progress.done[i]) result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  graph *recorded = close_capture(open);
  if (result)
    free_graph(recorded);
  else
    *out = (CUgraph)publish(recorded);
  return result;
}

static CUresult get_status(CUstream stream, CUstreamCaptureStatus *status) {
  if (sim_check_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  for (const capture *open = captures; open && is_legacy(stream); open = open->next)
    if (holds_up_legacy(open)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  const capture *open = capture_of(stream, NULL);
  return SIM_GIVE(status, !open               ? CU_STREAM_CAPTURE_STATUS_NONE
                          : open->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                              : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

static CUresult get_capture(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *recorded) {
  CUresult result = get_status(stream, status);
  if (result || *status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return result;
  const capture *open = capture_of(stream, NULL);
  if (id) *id = open->id;
  if (recorded) *recorded = (CUgraph)open->recorded;
  return CUDA_SUCCESS;
}

static CUresult exchange_mode(CUstreamCaptureMode *mode) {
  if (!mode || (unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  CUstreamCaptureMode before = thread_mode;
  thread_mode = *mode;
  *mode = before;
  return CUDA_SUCCESS;
}

void sim_abandon_capture(CUstream stream) {
  capture *open = capture_of(stream, NULL);
  if (open) free_graph(close_capture(open));
}

void sim_destroy_graphs(void) {
  while (captures) free_graph(close_capture(captures));
  for (graph *next; graphs; graphs = next) {
    next = graphs->next;
    free_graph(graphs);
  }
}

SIM_ENTRY cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  SIM_CALL(cuStreamBeginCapture, SIM_NEEDS_NO_FAULT, begin(stream, mode));
}

SIM_ENTRY cuStreamEndCapture(CUstream stream, CUgraph *out) {
  SIM_CALL(cuStreamEndCapture, SIM_NEEDS_CONTEXT, end(stream, out));
}

SIM_ENTRY cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  SIM_CALL(cuStreamIsCapturing, SIM_NEEDS_CONTEXT, get_status(stream, status));
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *recorded,
                                const CUgraphNode **dependencies, size_t *dependency_count) {
  SIM_CALL(cuStreamGetCaptureInfo, SIM_NEEDS_CONTEXT,
           dependencies || dependency_count ? CUDA_ERROR_NOT_SUPPORTED : get_capture(stream, status, id, recorded));
}

SIM_ENTRY cuUserObjectCreate(CUuserObject *out, void *thing, CUhostFn destroy, unsigned references, unsigned flags) {
  SIM_CALL(cuUserObjectCreate, SIM_NEEDS_CONTEXT, make_object(out, thing, destroy, references, flags));
}

SIM_ENTRY cuUserObjectRelease(CUuserObject object, unsigned count) {
  SIM_CALL(cuUserObjectRelease, SIM_NEEDS_DEVICE, let_go((possession *)object, count));
}

SIM_ENTRY cuGraphRetainUserObject(CUgraph handle, CUuserObject object, unsigned count, unsigned flags) {
  SIM_CALL(cuGraphRetainUserObject, SIM_NEEDS_CONTEXT, retain_object(handle, object, count, flags));
}

SIM_ENTRY cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  SIM_CALL(cuThreadExchangeStreamCaptureMode, SIM_NEEDS_DEVICE, exchange_mode(mode));
}

SIM_ENTRY cuGraphCreate(CUgraph *out, unsigned flags) {
  SIM_CALL(cuGraphCreate, SIM_NEEDS_CONTEXT, create(out, flags));
}

SIM_ENTRY cuGraphAddKernelNode(CUgraphNode *out, CUgraph handle, const CUgraphNode *after, size_t count,
                               const CUDA_KERNEL_NODE_PARAMS *kernel) {
  SIM_CALL(cuGraphAddKernelNode, SIM_NEEDS_CONTEXT, add_kernel(out, handle, after, count, kernel));
}

SIM_ENTRY cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode original,
                                         const CUDA_KERNEL_NODE_PARAMS *kernel) {
  if (sim_state.idle) return CUDA_SUCCESS;
  SIM_CALL(cuGraphExecKernelNodeSetParams, SIM_NEEDS_CONTEXT, set_kernel(handle, original, kernel));
}

SIM_ENTRY cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph handle, unsigned long long flags) {
  SIM_CALL(cuGraphInstantiateWithFlags, SIM_NEEDS_NO_FAULT, instantiate(out, handle, flags));
}

SIM_ENTRY cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  if (sim_state.idle) return CUDA_SUCCESS;
  SIM_CALL(cuGraphLaunch, SIM_NEEDS_NO_FAULT, replay(handle, stream));
}

SIM_ENTRY cuGraphDestroy(CUgraph handle) { SIM_CALL(cuGraphDestroy, SIM_NEEDS_CONTEXT, destroy_graph(handle, false)); }

SIM_ENTRY cuGraphExecDestroy(CUgraphExec handle) {
  SIM_CALL(cuGraphExecDestroy, SIM_NEEDS_CONTEXT, destroy_graph(handle, true));
}
