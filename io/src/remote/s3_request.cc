#include "remote/s3_request.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <map>
#include <mutex>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "feedline/io/internal/file.h"
#include "remote/aws_profile.h"
#include "remote/login.h"
#include "remote/process_wide.h"

namespace feedline::io::remote {
namespace {

/// Amazon demands the body's SHA-256, which for these requests is that of nothing.
constexpr const char* kContentHeader =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

constexpr unsigned kSignsAllHeaders = 0x075600;

/// What servers have shown about a bucket.
struct BucketFacts {
  std::string region;
  /// A role may lack the right to read another account's public bucket, which anybody else has.
  bool prefers_anonymous = false;
};

/// Thread-safe.
class KnownBuckets {
 public:
  BucketFacts find(const AwsProfile& profile, const std::string& bucket) {
    const std::lock_guard lock(mutex_);
    const auto found = facts_.find({profile.endpoint, bucket});
    BucketFacts facts = found == facts_.end() ? BucketFacts{} : found->second;
    if (facts.region.empty()) facts.region = profile.region;
    return facts;
  }

  template <class T>
  void note(const AwsProfile& profile, const std::string& bucket, T BucketFacts::* fact, T value) {
    const std::lock_guard lock(mutex_);
    facts_[{profile.endpoint, bucket}].*fact = std::move(value);
  }

 private:
  ForkSafeMutex mutex_;  // guards facts_
  std::map<std::pair<std::string, std::string>, BucketFacts> facts_;
};

/// Whether the bucket's name goes before the endpoint's host, and not into the path.
bool is_virtual(const AwsProfile& profile, const std::string& bucket) {
  if (profile.addressing_style == "path") return false;
  if (profile.addressing_style == "auto" && !profile.endpoint.empty()) return false;
  if (!profile.endpoint.empty()) {
    const std::string host = profile.endpoint.substr(profile.endpoint.find("://") + 3);
    const bool is_number = host.find_first_not_of("0123456789.:") >= host.find('/');
    if (is_number || host.starts_with('[')) return false;
  }
  // A certificate covers only those bucket names that make one label of a host name.
  const char* unfit = profile.endpoint.starts_with("http://") ? "_" : "._";
  return bucket.find_first_of(unfit) == bucket.npos && bucket == lower_case(bucket);
}

std::string object_url(const AwsProfile& profile, const ObjectPath& path,
                       const std::string& region) {
  std::string url = profile.endpoint;
  if (url.empty()) {
    url = fmt::format("https://s3.{}.amazonaws.com{}", region,
                      region.starts_with("cn-") ? ".cn" : "");
  }
  if (is_virtual(profile, path.bucket)) {
    url.insert(url.find("://") + 3, path.bucket + ".");
  } else {
    url = join_path(url, path.bucket);
  }
  return fmt::format("{}/{}", url, percent_encode(path.key, "/"));
}

void sign(Request& request, const Credentials& keys, const std::string& region) {
  request.signature = Signature{region, keys.key_id, keys.secret};
  request.headers.emplace_back(kContentHeader);
  if (keys.token.empty()) return;
  if (curl_version_info(CURLVERSION_NOW)->version_num < kSignsAllHeaders) {
    throw DataError(
        fmt::format("{} cannot sign a session token; that takes libcurl 7.86", curl_version()))
        .unskippable();
  }
  request.headers.push_back("x-amz-security-token: " + keys.token);
}

class S3Resource final : public Resource {
 public:
  S3Resource(ObjectPath path, const Query& query)
      : path_(std::move(path)), query_(query_string(query)) {}

  std::optional<Request> request() override {
    profile_ = AwsProfile::load();
    if (!login_ && profile_.needs_library) login_ = LoginUse(Login::to("aws", profile_.providers));
    if (!login_.refresh()) return std::nullopt;
    const BucketFacts facts = process_wide<KnownBuckets>().find(profile_, path_.bucket);
    if (switches_ == 0) anonymous_ = facts.prefers_anonymous;
    Request request{.url = object_url(profile_, path_, facts.region) + query_,
                    .follow_redirects = false,  // They would carry the session token elsewhere.
                    .literal_path = true,
                    .certificates = profile_.certificates};
    if (has_role()) {
      if (!anonymous_) sign(request, login_.credentials(), facts.region);
    } else if (!profile_.keys.key_id.empty()) {
      sign(request, profile_.keys, facts.region);
    }
    request.renewable =
        has_role() || login_.has_problem() || (request.signature && profile_.from_file);
    return request;
  }

  bool learn(const Reply& reply) override {
    const bool wrong_region = reply.status == 301 || reply.status == 307 || reply.status == 400;
    if (wrong_region && !reply.region.empty() && !std::exchange(moved_, true)) {
      process_wide<KnownBuckets>().note(profile_, path_.bucket, &BucketFacts::region, reply.region);
      return true;
    }
    if (!login_ || !reply.doubts_credentials()) return false;
    const bool unsigned_role = has_role() && anonymous_;
    if (has_role() && (unsigned_role || (switches_ == 0 && reply.error_code == "AccessDenied"))) {
      // Anonymous access gets one try, so the last word is always the answer to the role.
      ++switches_;
      anonymous_ = !anonymous_;
      process_wide<KnownBuckets>().note(profile_, path_.bucket, &BucketFacts::prefers_anonymous,
                                        anonymous_);
      return true;
    }
    return login_.doubt();
  }

  std::string advice(const Reply& reply) const override {
    if (!reply.doubts_credentials()) return {};
    return login_.advice(
        has_role() || !profile_.keys.key_id.empty(),
        "No credentials were found in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or in "
        "~/.aws/credentials, so the request was anonymous.");
  }

 private:
  bool has_role() const { return !login_.credentials().key_id.empty(); }

  ObjectPath path_;
  std::string query_;
  LoginUse login_;
  // What the last request was made from.
  AwsProfile profile_;
  bool anonymous_ = false;
  // What has been tried.
  int switches_ = 0;
  bool moved_ = false;
};

}  // namespace

std::string s3_address(const ObjectPath& path) {
  const AwsProfile profile = AwsProfile::load();
  return object_url(profile, path, process_wide<KnownBuckets>().find(profile, path.bucket).region);
}

ResourcePtr s3_resource(ObjectPath path, const Query& query) {
  return std::make_unique<S3Resource>(std::move(path), query);
}

}  // namespace feedline::io::remote
