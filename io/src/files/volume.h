#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "feedline/io/internal/storage_wait.h"

namespace feedline::io {

/// Any of these may be slow where the others are quick. `kTouch` reads through a memory map.
enum class FileCall : std::uint8_t { kLookUp, kList, kOpen, kStatus, kRead, kTouch, kClose };

/// The local files whose paths start with the same two folders, and so are likely to lie on one
/// file system. It learns which calls wait there by watching them. Thread-safe, and cheap to copy.
class Volume {
 public:
  explicit Volume(std::string_view path) noexcept;

  /// Whether such calls have lately slept for a tenth of a millisecond or more, on average.
  bool is_slow(FileCall kind) const noexcept;

  /// Returns `call()` with its `errno`. It is a StorageWait if such calls are slow.
  template <class F>
  auto operator()(FileCall kind, const F& call) const {
    const KeptErrno kept;
    const Watch watch(*this, kind);
    const auto result = call();
    kept.code = errno;
    return result;
  }

 private:
  struct KeptErrno {
    ~KeptErrno() { errno = code; }
    mutable int code = 0;
  };

  class Watch {
   public:
    Watch(Volume volume, FileCall kind) noexcept;
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    std::size_t place_;
    std::optional<StorageWait> wait_;
    std::int64_t start_;
    /// How often the thread had slept, if this call is measured.
    std::optional<std::int64_t> sleeps_;
  };

  std::size_t place_of(FileCall kind) const noexcept;

  std::size_t number_;
};

}  // namespace feedline::io
