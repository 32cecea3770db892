// One pass over a user's iterable, which a resume checks.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "feedline/pipes/internal/cursor.h"
#include "feedline/pipes/reader.h"

namespace feedline::engine {

struct StreamSource {
  SourceFactory make_reader;
  /// For a source that cannot start again: whether it has been read.
  std::shared_ptr<std::atomic<bool>> touched;
};

/// Where a reader can start: at the beginning, or at a position that it saved.
struct ReaderStart {
  std::uint64_t index = 0;
  Value saved{};
  /// In a restored one: the items from there on, as far as they had been read. Otherwise those
  /// before it.
  Trail items{};
};

/// Reads a user's stream, and holds the items until they are released. It keeps a trail of them, to
/// compare with a state's and with other ranks'.
class CheckedReader {
 public:
  /// `number` tells it from the stage's other readers in this epoch.
  CheckedReader(const Context& context, StreamSource source, std::uint64_t number);

  bool is_open() const noexcept { return reader_ != nullptr; }

  /// Starts at `from`, and reads as far as `starts` reach, keeping the items from `wanted` on.
  /// Throws StateError unless they come as they did. Each of `starts` is then given the items
  /// before it.
  void open(const ReaderStart& from, std::span<ReaderStart> starts, std::uint64_t wanted,
            bool resumes);

  /// Reads at least one more item, unless there is none.
  bool read();

  /// The items from `first` to `end` are held.
  std::uint64_t first() const noexcept { return end() - held_.size(); }
  std::uint64_t end() const noexcept { return items().end(); }
  const Sample& operator[](std::uint64_t index) const { return held_[index - first()]; }
  void release_before(std::uint64_t index);

  const Trail& items() const noexcept { return items_.trail(); }

  /// Where it stands, if the user's reader can say so.
  std::optional<ReaderStart> save() const;

 private:
  /// The worst likeness of what `from` leads to and what `starts` expect.
  Likeness attempt(const ReaderStart& from, std::span<const ReaderStart> starts,
                   std::uint64_t wanted);
  void add(Value value);
  void digest(bool last);
  [[noreturn]] void refuse() const;
  const std::string& name() const { return context_.traits().name; }

  Context context_;
  Call::Setting setting_;
  StreamSource source_;
  std::uint64_t number_;

  std::unique_ptr<Reader> reader_;
  bool ended_ = false;
  std::exception_ptr failure_;
  std::deque<Sample> held_;
  Hold hold_;

  Retrace items_;
  /// `items_` as it was at the places where a restored trail begins or ends, and at the start of
  /// the stretch that other ranks hear of next, if this reader has seen that.
  std::map<std::uint64_t, std::optional<Retrace>> stops_;
  std::optional<Retrace> stretch_;
};

}  // namespace feedline::engine
