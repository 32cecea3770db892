#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace feedline::io {

/// A map from keys to bytes, in a file that several processes use at once. Entries never change or
/// leave. It takes no lock, and an entry is published only when it is whole, so any process may die
/// at any time. Thread-safe.
class SharedMap {
 public:
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  using Word = std::atomic<std::uint64_t>;

  /// It follows its value's bytes in the file.
  struct Entry {
    Key key;
    std::uint64_t start;
    std::uint64_t size;
    std::uint64_t older;
  };

  /// `table` is a shared mapping of two words or more from `file`, which are zeros in an empty map.
  /// Entries go from `first_offset` on. The file and the mapping must outlive this object.
  SharedMap(int file, std::span<Word> table, std::uint64_t first_offset) noexcept
      : file_(file), used_(table[0]), chains_(table.subspan(1)), first_offset_(first_offset) {}

  /// The newest one with that key.
  std::optional<Entry> find(Key key) const noexcept;

  // These set `errno` and return false if the system refuses.
  bool read(const Entry& entry, void* value) const noexcept;
  bool put(Key key, std::string_view value) noexcept;

  /// The size of all entries and their values.
  std::size_t bytes() const noexcept { return used_; }

 private:
  Word& chain_of(Key key) const noexcept;

  int file_;
  Word& used_;
  std::span<Word> chains_;  ///< each the offset of its newest entry, or 0
  std::uint64_t first_offset_;
};

}  // namespace feedline::io
