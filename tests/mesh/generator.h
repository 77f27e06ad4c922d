// Seeded random programs on a mesh, and inputs for them.
//
// Floats are f64, and hold small integers until an op such as softmax makes them inexact. Only exact ones reach an op
// that jumps, so the order of a sum never decides a result.
#pragma once

#include "support.h"

#include <map>
#include <random>

class Random {
public:
  explicit Random(int seed) : engine_(seed) {}
  int Below(int bound) { return int(engine_() % unsigned(bound)); }
  bool OneIn(int odds) { return Below(odds) == 0; }
  template <class T> T From(const std::vector<T> &items) { return items[Below(int(items.size()))]; }

private:
  std::mt19937 engine_;
};

struct Mesh {
  std::vector<int> sizes; // of the axes a, b, c

  // Under mpirun, one of that many ranks.
  static Mesh Draw(Random &random);
  int Ranks() const { return int(Elements(Shape(sizes.begin(), sizes.end()))); }
  std::string Text() const;
  // For each of `rank` dims its axis, or -1.
  std::vector<int> DrawLayout(Random &random, int rank) const;
};

std::string Join(const std::vector<std::string> &words);
// "n@a, 3"
std::string Marked(std::vector<std::string> dims, const std::vector<int> &layout);

struct RandomProgram {
  struct Parameter {
    std::string type;
    std::vector<std::string> dims;
  };

  explicit RandomProgram(int seed);
  // At sizes that include 0, 1 and ones that the mesh does not divide. Some have NaN and infinities.
  std::vector<Tensor> DrawInputs(std::string *sizes);

  Random random;
  Mesh mesh;
  std::string text;
  std::vector<Parameter> parameters;
};
