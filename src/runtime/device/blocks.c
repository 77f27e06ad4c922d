#include "runtime/device/blocks.h"

#include "base/fork_gate.h"
#include "runtime/device/driver.h"
#include "runtime/device/retire.h"

#include <stdlib.h>

typedef struct cinn_block {
  struct cinn_block *next;
  cinn_blocks *owner;
  cinn_device *device;
  void *memory;
  size_t bytes;
  uintptr_t stream;
  uint64_t capture;
  bool is_lent;
} cinn_block;

// Freeing waits for the work that uses the block.
static void destroy(cinn_block *block) {
  cinn_error ignored;
  block->device->backend->free(block->device, block->memory, &ignored);
  free(block);
}

static void destroy_after_graphs(void *argument) {
  cinn_block *block = argument, **place = &block->owner->first;
  cinn_device *device = block->device;
  cinn_lock(&block->owner->lock);
  while (*place != block) place = &(*place)->next;
  *place = block->next;
  block->owner->lent -= block->is_lent;
  cinn_unlock(&block->owner->lock);
  destroy(block);
  cinn_device_drop(device);
}

static void release_for_graph(void *block) { cinn_retire(destroy_after_graphs, block); }

// Also frees what the stream has outgrown.
static void *take_idle(cinn_blocks *blocks, const cinn_block *wanted) {
  cinn_block *found = NULL, *outgrown = NULL;
  cinn_lock(&blocks->lock);
  for (cinn_block **place = &blocks->first, **small = NULL;; place = &(*place)->next) {
    cinn_block *block = *place;
    if (!block) {
      if (small && !found && !wanted->capture) *small = (outgrown = *small)->next;
      break;
    }
    if (block->is_lent || block->stream != wanted->stream || block->capture != wanted->capture) continue;
    if (block->bytes < wanted->bytes)
      small = place;
    else if (!found || block->bytes < found->bytes)
      found = block;
  }
  if (found) blocks->lent += found->is_lent = true;
  cinn_unlock(&blocks->lock);
  if (outgrown) destroy(outgrown);
  return found ? found->memory : NULL;
}

cinn_status cinn_blocks_borrow(cinn_blocks *blocks, cinn_device *device, size_t bytes, void *stream, uint64_t capture,
                               void **memory, cinn_error *error) {
  cinn_block wanted = {NULL, blocks, device, NULL, bytes, cinn_stream_key(stream), capture, true};
  if ((*memory = take_idle(blocks, &wanted))) return CINN_OK;
  cinn_block *block = malloc(sizeof *block);
  if (!block) return cinn_out_of_memory(error);
  cinn_status status = device->backend->allocate(device, bytes, &wanted.memory, error);
  if (status != CINN_OK) {
    free(block);
    return status;
  }
  cinn_lock(&blocks->lock);
  wanted.next = blocks->first;
  *(blocks->first = block) = wanted;
  blocks->lent++;
  cinn_unlock(&blocks->lock);
  if (capture)
    CINN_TRY(device->backend->tie_to_capture(cinn_device_retain(device), stream, release_for_graph, block, error));
  *memory = wanted.memory;
  return CINN_OK;
}

bool cinn_blocks_give_back(cinn_blocks *blocks, void *memory) {
  if (!blocks->lent) return false;
  cinn_lock(&blocks->lock);
  cinn_block *block = blocks->first;
  while (block && block->memory != memory) block = block->next;
  if (block) {
    block->is_lent = false;
    blocks->lent--;
  }
  cinn_unlock(&blocks->lock);
  return block != NULL;
}

void cinn_blocks_trim(cinn_blocks *blocks, size_t bytes) {
  cinn_lock(&blocks->lock);
  for (cinn_block **place = &blocks->first, *block; (block = *place);)
    if (block->is_lent || block->capture || block->bytes <= bytes) {
      place = &block->next;
    } else {
      *place = block->next;
      destroy(block);
    }
  cinn_unlock(&blocks->lock);
}
