#pragma once

namespace feedline::engine {

/// Marks a Function that mostly reads files, so that `map` overlaps its calls once they wait for
/// storage. It takes no memory from its Call, and has no `enter` of its own.
class ReadsFiles {
 public:
  virtual ~ReadsFiles() = default;
};

}  // namespace feedline::engine
