#include "remote/aws_profile.h"

#include <fmt/core.h>

#include <fstream>
#include <map>
#include <mutex>
#include <stdexcept>

#include "feedline/core/internal/fork.h"
#include "remote/http.h"
#include "remote/process_wide.h"
#include "remote/settings.h"

namespace feedline::io::remote {
namespace {

using Entries = std::map<std::string, std::string>;

/// Adds a profile's entries that are not there yet. Returns whether the file has the profile.
bool read_profile(const std::string& path, const std::string& profile, Entries& entries) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ifstream file(path);
  bool found = false;
  bool inside = false;
  for (std::string text; std::getline(file, text);) {
    std::string_view line = trim(text);
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.starts_with('[')) {
      const std::string_view section = trim(line.substr(1, line.find(']') - 1));
      inside = section == profile || section == "profile " + profile;
      found = found || inside;
    } else if (const std::size_t equals = line.find('='); inside && equals != line.npos) {
      entries.emplace(lower_case(trim(line.substr(0, equals))), trim(line.substr(equals + 1)));
    }
  }
  return found;
}

std::string providers_in(const Entries& entries) {
  std::string found;
  for (const char* key : {"role_arn", "credential_process", "sso_session", "sso_start_url",
                          "sso_role_name", "login_session", "ec2_metadata_service_endpoint"}) {
    if (entries.contains(key)) found += fmt::format("{}={}\n", key, entries.at(key));
  }
  return found;
}

/// Whether a container's or an instance's role may apply. Other stores than Amazon's do not know an
/// instance's role, so they never cause a wait for its metadata server.
bool may_have_ambient_role(const std::string& endpoint) {
  return endpoint.empty() || endpoint.find(".amazonaws.com") != endpoint.npos ||
         endpoint.find(".api.aws") != endpoint.npos ||
         !first_variable({"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                          "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                          "AWS_EC2_METADATA_SERVICE_ENDPOINT"})
              .empty();
}

/// Tools renew credentials by emptying the file and writing it again. A reader that comes in
/// between gets the last whole entries of `source`. Returns whether `entries` are whole now.
bool keep_or_recall(const std::string& source, Entries& entries) {
  struct LastCredentials {
    ForkSafeMutex mutex;  // guards the rest
    std::string source;
    Entries entries;
  };
  auto& last = process_wide<LastCredentials>();
  const std::lock_guard lock(last.mutex);
  if (entries.contains("aws_access_key_id") && entries.contains("aws_secret_access_key")) {
    last.source = source;
    last.entries = entries;
  }
  if (last.source == source) entries = last.entries;
  return last.source == source;
}

Entries read_files() {
  const std::string named = first_variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string profile = named.empty() ? "default" : named;
  const std::string credentials =
      with_home(variable_or("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
  const std::string config = with_home(variable_or("AWS_CONFIG_FILE", "~/.aws/config"));
  Entries entries;
  const bool in_credentials = read_profile(credentials, profile, entries);
  const bool in_config = read_profile(config, profile, entries);
  if (!providers_in(entries).empty()) return entries;
  if (keep_or_recall(fmt::format("{}\n{}\n{}", credentials, config, profile), entries))
    return entries;
  if (!named.empty() && !in_credentials && !in_config) {
    throw std::invalid_argument(
        fmt::format("the AWS profile {} is in neither {} nor {}", named, credentials, config));
  }
  return entries;
}

}  // namespace

AwsProfile AwsProfile::load() {
  Entries files = read_files();
  const auto setting = [&](std::initializer_list<const char*> variables, const char* key) {
    const std::string value(trim(first_variable(variables)));
    return value.empty() ? files[key] : value;
  };
  // The three parts of an identity must all come from one place.
  const bool from_variables = !first_variable({"AWS_ACCESS_KEY_ID"}).empty();
  const auto credential = [&](const char* variable) {
    return from_variables ? std::string(trim(first_variable({variable})))
                          : files[lower_case(variable)];
  };
  AwsProfile profile{
      {credential("AWS_ACCESS_KEY_ID"), credential("AWS_SECRET_ACCESS_KEY"),
       credential("AWS_SESSION_TOKEN")},
      setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region"),
      setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT_URL"}, "endpoint_url"),
      setting({"AWS_CA_BUNDLE"}, "ca_bundle"),
      files["addressing_style"],
      !from_variables,
      providers_in(files)};
  if (!profile.keys.key_id.empty() && profile.keys.secret.empty()) {
    throw std::invalid_argument("there is an AWS access key but no AWS_SECRET_ACCESS_KEY for it");
  }
  if (profile.region.empty()) profile.region = "us-east-1";
  profile.endpoint = as_endpoint(profile.endpoint, "https://");
  std::string& style = profile.addressing_style;
  if (style.empty()) style = "auto";
  if (style != "auto" && style != "path" && style != "virtual") {
    throw std::invalid_argument(fmt::format(
        "addressing_style in the AWS profile must be auto, path or virtual, but is {}", style));
  }
  profile.needs_library =
      !from_variables &&
      (!profile.providers.empty() || !first_variable({"AWS_WEB_IDENTITY_TOKEN_FILE"}).empty() ||
       (profile.keys.key_id.empty() && may_have_ambient_role(profile.endpoint)));
  return profile;
}

}  // namespace feedline::io::remote
