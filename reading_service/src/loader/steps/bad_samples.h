#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace feedline::loading {

/// Throws `error`. If `on_error="skip"` would have got past it, it says so.
[[noreturn]] void raise_bad_sample(const std::exception_ptr& error);

/// How many bad samples a rank may skip in an epoch: a count, or else a share of those read.
struct ErrorLimit {
  std::uint64_t count = 0;
  std::optional<double> share{};
};

/// One rank's skipped samples in one epoch.
class SkipLog {
 public:
  explicit SkipLog(ErrorLimit limit) : limit_(limit) {}

  /// `read` is how many samples the rank has read, or will. Throws DataError if this bad one is too
  /// many. A share allows for bad luck at first, until `finish` has the whole count. It warns of
  /// the first that only lacks a field.
  void add(const std::exception_ptr& error, std::uint64_t read);
  void finish(std::uint64_t read) const;

  std::uint64_t count() const noexcept { return count_; }

  /// How many were skipped since the last call, and those of their messages that are not yet
  /// logged.
  std::pair<std::uint64_t, std::vector<std::string>> take();

 private:
  void check_share(std::uint64_t read) const;

  ErrorLimit limit_;
  std::uint64_t count_ = 0;
  std::uint64_t taken_ = 0;
  std::string last_;
  bool warned_of_field_ = false;
  std::vector<std::string> messages_;
};

}  // namespace feedline::loading
