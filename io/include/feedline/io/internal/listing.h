#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "feedline/io/internal/file.h"

namespace feedline::io {

/// While it exists, it keeps what servers answer when this thread looks up files, so that nothing
/// is asked twice. Another process that is given the answers finds the same files without asking.
class Listing {
 public:
  using Answer = std::shared_ptr<const std::vector<FileInfo>>;

  /// Does nothing if the thread has a listing already.
  Listing();

  /// Starts with the answers that `save` gave, if any. Throws DataError if they are damaged.
  explicit Listing(std::string_view saved);

  ~Listing();
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  /// Empty if no server was asked. It holds digests of the questions, and so no URL's secrets.
  std::string save() const;

  /// The answer in this thread's listing, or null.
  static Answer recall(std::string_view question);

  /// Adds an answer to this thread's listing, if it has one.
  static Answer keep(std::string_view question, std::vector<FileInfo> answer);

  /// Calls `ask` only if `recall` has no answer.
  static Answer once(std::string_view question, const std::function<std::vector<FileInfo>()>& ask);

  /// An answer as bytes, and back. `unpack` throws DataError if they are damaged.
  static std::string pack(const std::vector<FileInfo>& files);
  static Answer unpack(std::string_view packed);

 private:
  Listing* outer_;
  std::map<std::string, Answer> answers_;
};

}  // namespace feedline::io
