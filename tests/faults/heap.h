// What cinn's own code takes from the system, counted and refused on demand through the linker's --wrap.
#pragma once

#include <cstddef>
#include <ostream>

// Memory from malloc and its kin, mappings, and open files.
struct Holdings {
  size_t blocks = 0, bytes = 0, files = 0;
  bool operator==(const Holdings &other) const {
    return blocks == other.blocks && bytes == other.bytes && files == other.files;
  }
};
std::ostream &operator<<(std::ostream &out, const Holdings &held);
Holdings Held();

// A request is for a block, a mapping, a thread or, where `in_arenas`, a piece of an arena.
struct Refusal {
  long nth = 0; // or 0 for none
  bool in_arenas = false;
  bool lasts = false; // later requests fail too, until the step ends
};

void Refuse(Refusal refusal);
// Requests are counted and refused only in a step.
void BeginStep();
void EndStep();
long RequestsMade();
