#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/strings.h"

namespace feedline::io::remote {

/// How libcurl signs a request to S3.
struct Signature {
  std::string region;
  std::string key_id;
  std::string secret;
};

/// One HTTP request. Any part of it may be secret, so none is shown in errors.
struct Request {
  std::string url;
  std::vector<std::string> headers{};
  bool head_only = false;
  /// "first-last" or "first-". Empty asks for everything.
  std::string range{};
  bool follow_redirects = true;
  /// Whether "." and ".." in the path are names like any other, as they are in a key.
  bool literal_path = false;
  std::optional<Signature> signature{};
  /// Whether its credentials may be renewed at any moment, so that a refusal need not last.
  bool renewable = false;
  /// Held until the reply's body starts or the attempt is over.
  std::shared_ptr<void> claim{};
  /// In place of `Settings::certificates`.
  std::string certificates{};
  /// For all of a host's addresses together.
  double connect_seconds = 0;
};

/// What a response says, apart from the body. Only `location` may be secret.
struct Reply {
  int status = 0;
  /// Where the body starts within the whole file, and that file's size.
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> file_size{};
  /// Whether a stated length or chunks mark the body's end. If not, only the hang-up does.
  bool delimited = false;
  std::string etag{};
  std::string modified{};
  /// Google's number for a version of an object.
  std::string generation{};
  /// The server's word for a failure, such as "NoSuchKey", and the region in which S3 has a bucket.
  std::string error_code{};
  std::string region{};
  /// The whole URL of a redirect that was not followed.
  std::string location{};
  /// Where a `Link` header says that a listing goes on.
  std::string next_page{};
  /// In how many seconds a quota that the `RateLimit` header calls spent is filled again.
  std::uint64_t quota_seconds = 0;
  /// What the Resource has to add to a complaint.
  std::string advice{};

  bool ok() const { return status / 100 == 2; }

  bool doubts_credentials() const {
    return status == 401 || status == 403 ||
           (status == 400 && error_code.find("Token") != std::string::npos);
  }

  /// Takes in one line of the response's head.
  void add_header(std::string_view line);

  /// Finds `error_code` in the start of a failure's body.
  void add_error_body(std::string_view body);

  /// For a status that is not `ok`: what it means and, where that is known, the remedy.
  std::string complaint() const;
};

/// Something to ask a server for, in one request and its retries. After the first `request` it is
/// used on the reactor's thread, so no method may wait.
class Resource {
 public:
  virtual ~Resource() = default;

  /// Called for each attempt, so that renewed credentials are picked up. Gives nothing while they
  /// or the address are on their way, and is then soon called again.
  virtual std::optional<Request> request() = 0;

  /// Sees each reply. Returns true, though not for ever, if `request` has learnt something from it
  /// and is worth another try at once.
  virtual bool learn(const Reply& /*reply*/) { return false; }

  /// What the user can do about a reply that is not `ok`, in whole sentences.
  virtual std::string advice(const Reply& /*reply*/) const { return {}; }

  /// The file's version in the same terms as `known`, or nothing if the reply does not tell.
  virtual std::string version_in(const Reply& reply, std::string_view known) const {
    return known.ends_with(" GMT") ? reply.modified : reply.etag;
  }
};

using ResourcePtr = std::unique_ptr<Resource>;

/// "?name=value&...", sorted and encoded as a signature needs it. Empty values are left out.
using Query = std::map<std::string, std::string>;
std::string query_string(const Query& query);

/// The header that carries `token`. Throws `std::invalid_argument` if `token` has a line break or
/// the like. The message names `source`.
std::string bearer_header(std::string_view token, std::string_view source);

/// Percent-encodes all bytes but letters, digits, "-._~" and those in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});

std::string percent_decode(const std::string& text);

/// Undoes percent-encoding in which a plus sign stands for a space.
std::string form_decode(std::string text);

/// The number that is all of `text`.
std::optional<std::uint64_t> whole_number(std::string_view text);

}  // namespace feedline::io::remote
