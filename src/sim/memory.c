#include "sim/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_ADDRESS ((uint64_t)1 << 48)
#define LAST_ADDRESS ((uint64_t)1 << 52)
enum { GAP_BYTES = 1 << 24, HOST_ALIGNMENT = 256 };

// How many allocations start at or below the address.
static size_t count_below(const sim_memory *memory, uint64_t address) {
  size_t low = 0, high = memory->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (memory->allocations[middle]->address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static bool make_room(sim_memory *memory) {
  if (memory->count < memory->capacity) return true;
  size_t capacity = memory->capacity ? 2 * memory->capacity : 64;
  sim_allocation **grown = realloc(memory->allocations, capacity * sizeof(void *));
  if (!grown) return false;
  memory->allocations = grown;
  memory->capacity = capacity;
  return true;
}

static void destroy(sim_allocation *allocation) {
  free(allocation->bytes);
  free(allocation->granules);
  free(allocation->ranges);
  free(allocation);
}

sim_allocation *sim_allocate(sim_memory *memory, sim_memory_kind kind, uint64_t size, uint64_t alignment) {
  if (size > FIRST_ADDRESS || memory->addresses_used > LAST_ADDRESS - 3 * FIRST_ADDRESS || !make_room(memory))
    return NULL;
  sim_allocation *allocation = calloc(1, sizeof *allocation);
  if (!allocation) return NULL;
  *allocation = (sim_allocation){.size = size, .kind = kind};
  if (kind == SIM_HOST_MEMORY) {
    allocation->bytes = aligned_alloc(HOST_ALIGNMENT, (size / HOST_ALIGNMENT + 1) * HOST_ALIGNMENT);
    if (allocation->bytes) memset(allocation->bytes, 0xcd, size); // the real driver does not clear it either
    allocation->address = (uintptr_t)allocation->bytes;
  } else {
    allocation->bytes = calloc(size, 1);
    allocation->address = FIRST_ADDRESS + memory->addresses_used + alignment;
    memory->addresses_used += (size / GAP_BYTES + 2) * GAP_BYTES;
  }
  if (kind == SIM_DEVICE_MEMORY) allocation->granules = calloc(size / SIM_GRANULE_BYTES + 1, sizeof(sim_granule));
  if (!allocation->bytes || (kind == SIM_DEVICE_MEMORY && !allocation->granules)) {
    destroy(allocation);
    return NULL;
  }
  size_t place = count_below(memory, allocation->address);
  memmove(memory->allocations + place + 1, memory->allocations + place, (memory->count++ - place) * sizeof(void *));
  memory->allocations[place] = allocation;
  if (kind != SIM_HOST_MEMORY) memory->device_bytes += size;
  return allocation;
}

void sim_free(sim_memory *memory, sim_allocation *allocation) {
  size_t after = count_below(memory, allocation->address);
  memmove(memory->allocations + after - 1, memory->allocations + after, (memory->count-- - after) * sizeof(void *));
  if (allocation->kind != SIM_HOST_MEMORY) memory->device_bytes -= allocation->size;
  memory->freed[memory->free_count++ % SIM_REMEMBERED_FREES] =
      (sim_range){allocation->address, allocation->address + allocation->size,
                  allocation->range_count == 1 ? allocation->ranges[0].tally : NULL};
  destroy(allocation);
}

void sim_free_owned(sim_memory *memory, const void *owner) {
  for (size_t i = memory->count; i-- > 0;)
    if (memory->allocations[i]->owner == owner) sim_free(memory, memory->allocations[i]);
}

sim_allocation *sim_find(const sim_memory *memory, uint64_t address, uint64_t size) {
  size_t below = count_below(memory, address);
  if (!below) return NULL;
  sim_allocation *allocation = memory->allocations[below - 1];
  uint64_t offset = address - allocation->address;
  return offset < allocation->size && size <= allocation->size - offset ? allocation : NULL;
}

static void describe_near(const sim_allocation *allocation, uint64_t address, char *out, size_t size) {
  sim_range whole = {allocation->address, allocation->address + allocation->size, NULL}, range = whole;
  uint64_t nearest = address < whole.start ? whole.start : address >= whole.end ? whole.end - 1 : address;
  const char *name = allocation->label;
  for (size_t i = 0; i < allocation->range_count; i++) {
    if (nearest < allocation->ranges[i].start || nearest >= allocation->ranges[i].end) continue;
    range = allocation->ranges[i];
    name = range.tally->name;
  }
  const char *quote = name ? "\"" : "";
  if (!name) name = allocation->kind == SIM_HOST_MEMORY ? "a host allocation" : "an unnamed allocation";
  snprintf(out, size, "byte %" PRId64 " of %s%s%s (%" PRIu64 " bytes)", (int64_t)(address - range.start), quote, name,
           quote, range.end - range.start);
}

void sim_describe(const sim_memory *memory, uint64_t address, char *out, size_t size) {
  const sim_allocation *holder = sim_find(memory, address, 1);
  for (size_t i = 0; !holder && i < SIM_REMEMBERED_FREES; i++) {
    const sim_range *freed = &memory->freed[i];
    if (address < freed->start || address >= freed->end) continue;
    snprintf(out, size, "use after free of \"%s\"", freed->tally ? freed->tally->name : "an unnamed allocation");
    return;
  }
  size_t below = count_below(memory, address);
  for (size_t i = below ? below - 1 : 0; !holder && i <= below && i < memory->count; i++) {
    const sim_allocation *near = memory->allocations[i];
    if (address - near->address + GAP_BYTES / 2 < near->size + GAP_BYTES) holder = near;
  }
  if (holder)
    describe_near(holder, address, out, size);
  else
    snprintf(out, size, "in no live allocation");
}

// The bits for the part of [*offset, end) that lies in one granule. Moves *offset past it.
static uint16_t next_piece(uint64_t *offset, uint64_t end) {
  uint64_t first = *offset % SIM_GRANULE_BYTES, length = SIM_GRANULE_BYTES - first;
  if (length > end - *offset) length = end - *offset;
  *offset += length;
  return (uint16_t)(((1u << length) - 1) << first);
}

void sim_mark_written(sim_allocation *allocation, uint64_t address, uint64_t size) {
  for (uint64_t offset = address - allocation->address, end = offset + size; allocation->granules && offset < end;) {
    sim_granule *granule = &allocation->granules[offset / SIM_GRANULE_BYTES];
    granule->written |= next_piece(&offset, end);
  }
}

uint64_t sim_first_unwritten(const sim_allocation *allocation, uint64_t address, uint64_t size) {
  for (uint64_t offset = address - allocation->address, end = offset + size; allocation->granules && offset < end;) {
    uint64_t index = offset / SIM_GRANULE_BYTES;
    unsigned missing = next_piece(&offset, end) & ~(unsigned)allocation->granules[index].written;
    if (missing) return allocation->address + index * SIM_GRANULE_BYTES + (uint64_t)__builtin_ctz(missing);
  }
  return 0;
}

void sim_copy(sim_allocation *to, uint64_t to_address, const sim_allocation *from, uint64_t from_address,
              uint64_t size) {
  memmove(to->bytes + (to_address - to->address), from->bytes + (from_address - from->address), size);
  sim_mark_written(to, to_address, size);
  for (uint64_t done = 0; to->granules && done < size; done++) {
    uint64_t hole = sim_first_unwritten(from, from_address + done, size - done);
    if (!hole) break;
    done = hole - from_address;
    uint64_t offset = to_address - to->address + done;
    to->granules[offset / SIM_GRANULE_BYTES].written &= (uint16_t) ~(1u << offset % SIM_GRANULE_BYTES);
  }
}
