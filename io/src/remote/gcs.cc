// Google Cloud Storage, through its JSON API.

#include <fmt/core.h>

#include <utility>

#include "feedline/core/errors.h"
#include "remote/download.h"
#include "remote/login.h"
#include "remote/object_store.h"
#include "remote/process_wide.h"
#include "remote/settings.h"

namespace feedline::io::remote {
namespace {

constexpr const char* kEmulatorVariable = "STORAGE_EMULATOR_HOST";
constexpr const char* kAccessTokenVariable = "GOOGLE_OAUTH_ACCESS_TOKEN";

/// The URL of an object, or with an empty key that of the bucket's listing.
std::string gcs_url(const ObjectPath& path) {
  const std::string emulator = as_endpoint(first_variable({kEmulatorVariable}), "http://");
  return fmt::format("{}/storage/v1/b/{}/o{}{}",
                     emulator.empty() ? "https://storage.googleapis.com" : emulator, path.bucket,
                     path.key.empty() ? "" : "/", percent_encode(path.key));
}

/// An emulator gets credentials only from a source that was named.
bool may_use_default_credentials() {
  return first_variable({kEmulatorVariable}).empty() ||
         !first_variable({"GOOGLE_APPLICATION_CREDENTIALS", "GCE_METADATA_HOST"}).empty();
}

class GcsResource final : public Resource {
 public:
  GcsResource(const ObjectPath& path, const Query& query)
      : url_(gcs_url(path) + query_string(query)),
        wants_contents_(query.contains("alt")),
        token_(trim(first_variable({kAccessTokenVariable}))),
        login_(token_.empty() && may_use_default_credentials() ? Login::to("google", {})
                                                               : nullptr) {}

  std::optional<Request> request() override {
    Request request{.url = url_, .follow_redirects = false, .literal_path = true};
    if (login_) {
      if (!login_.refresh()) return std::nullopt;
      token_ = login_.credentials().token;
      request.renewable = !token_.empty() || login_.has_problem();
    }
    if (!token_.empty()) request.headers.push_back(bearer_header(token_, kAccessTokenVariable));
    // Otherwise an object with `Content-Encoding: gzip` comes unpacked, and ranges are ignored.
    if (wants_contents_) request.headers.emplace_back("Accept-Encoding: gzip");
    return request;
  }

  bool learn(const Reply& reply) override { return reply.doubts_credentials() && login_.doubt(); }

  std::string advice(const Reply& reply) const override {
    if (!reply.doubts_credentials()) return {};
    return login_.advice(!token_.empty(),
                         "No credentials were found, so the request was anonymous. Set "
                         "GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_OAUTH_ACCESS_TOKEN.");
  }

  std::string version_in(const Reply& reply, std::string_view /*known*/) const override {
    return reply.generation;
  }

 private:
  std::string url_;
  bool wants_contents_;
  std::string token_;
  LoginUse login_;
};

/// The API writes 64-bit numbers as strings, but not every emulator does.
std::string digits_of(const Value& number) {
  return number.is(Value::Kind::kStr) ? std::string(number.as_str())
                                      : std::to_string(number.as_int());
}

FileInfo described_by(const Value& object) {
  const Value* generation = object.as_dict().find("generation");
  return {{},
          {},
          whole_number(digits_of(object["size"])).value(),
          generation != nullptr ? digits_of(*generation) : ""};
}

class GcsFileSystem final : public ObjectStore {
  std::vector<Response> ask_about(std::span<const std::string> paths) const override {
    std::vector<NamedResource> targets;
    for (const std::string& path : paths) {
      targets.push_back({std::make_unique<GcsResource>(ObjectPath::parse(path), Query()), path});
    }
    return fetch_all(std::move(targets));
  }

  std::optional<FileInfo> object_in(const Response& response,
                                    const std::string& path) const override {
    FileInfo file;
    read_json(response, path, kEmulatorVariable,
              [&](const Value& object) { file = described_by(object); });
    return file;
  }

  ResourcePtr locate_page(const PageRequest& request) const override {
    return std::make_unique<GcsResource>(
        ObjectPath{request.bucket, ""},
        Query{{"prefix", request.prefix},
              {"delimiter", request.recursive ? "" : "/"},
              {"maxResults", request.brief ? "1" : ""},
              {"pageToken", request.token},
              {"fields", "items(name,size,generation),prefixes,nextPageToken"}});
  }

  Page page_in(const Response& response, const std::string& folder) const override {
    Page page;
    read_json(response, folder, kEmulatorVariable, [&](const Value& answer) {
      for (const auto& [field, value] : answer.as_dict()) {
        if (value.is_none()) continue;
        if (field.as_str() == "nextPageToken") page.token = value.as_str();
        if (field.as_str() == "items") {
          for (const Value& object : value.as_list()) {
            page.entries.emplace_back(described_by(object)).path = object["name"].as_str();
          }
        } else if (field.as_str() == "prefixes") {
          for (const Value& prefix : value.as_list()) {
            page.entries.push_back({std::string(prefix.as_str()), {}, 0, {}, true});
          }
        }
      }
    });
    return page;
  }

  StreamPtr bytes_of(const FileInfo& file, std::uint64_t begin, std::uint64_t end) const override {
    const ObjectPath path = ObjectPath::parse(file.path);
    // The server would send the bucket's listing.
    if (path.key.empty()) throw DataError("the path names a folder, not a file");
    return download(std::make_unique<GcsResource>(path, Query{{"alt", "media"}}), file, begin, end);
  }

  std::string address_of(const FileInfo& file) const override {
    return gcs_url(ObjectPath::parse(file.path));
  }
};

}  // namespace

const RemoteFileSystem& gcs_file_system() { return process_wide<GcsFileSystem>(); }

}  // namespace feedline::io::remote
