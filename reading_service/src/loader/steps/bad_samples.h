#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace feedline::loading {

/// Throws `error`. If `on_error="skip"` would have got past it, the message says so.
[[noreturn]] void raise_bad_sample(const std::exception_ptr& error);

/// Counts the samples that one rank skips in one epoch, and enforces `max_errors`. Not thread-safe.
class SkipLog {
 public:
  /// The limit is `max_share` of the samples read if that is set, and otherwise `max_count`.
  SkipLog(std::uint64_t max_count, std::optional<double> max_share)
      : max_count_(max_count), max_share_(max_share) {}

  /// `read` is how many samples the rank has read, or expects to. Throws DataError if the limit is
  /// exceeded, though a share is not checked for the first few. It warns once of a missing field.
  void add(const std::exception_ptr& error, std::uint64_t read);

  /// Throws DataError if more than the share of `read` samples were bad.
  void check_share(std::uint64_t read) const;

  std::uint64_t count() const noexcept { return count_; }

  /// How many were skipped since the last call, and their messages that are not yet logged.
  std::pair<std::uint64_t, std::vector<std::string>> take();

 private:
  std::uint64_t max_count_;
  std::optional<double> max_share_;
  std::uint64_t count_ = 0;
  std::uint64_t taken_ = 0;
  std::string last_;
  bool warned_of_field_ = false;
  std::vector<std::string> messages_;
};

}  // namespace feedline::loading
