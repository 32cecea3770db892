#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>

#include <algorithm>
#include <sstream>

#include "feedline/core/errors.h"
#include "remote/aws_profile.h"
#include "remote/fetch.h"
#include "remote/reactor.h"
#include "remote/remote.h"
#include "remote/s3_request.h"

namespace feedline::io::remote {
namespace {

namespace xml = boost::property_tree;
using Query = std::map<std::string, std::string>;

/// One page of a listing. Paths are keys.
struct Page {
  std::vector<FileInfo> entries;
  /// How to ask for the next page. Empty after the last.
  std::string token;
};

/// Throws `xml::ptree_error`.
Page parse_page(const std::string& text) {
  std::istringstream stream(text);
  xml::ptree document;
  xml::read_xml(stream, document);
  const xml::ptree& result = document.get_child("ListBucketResult");
  const auto key_in = [&](const xml::ptree& node, const char* name) {
    const auto key = node.get<std::string>(name);
    return result.get("EncodingType", "") == "url" ? form_decode(key) : key;
  };
  Page page;
  for (const auto& [tag, node] : result) {
    if (tag == "Contents") {
      page.entries.push_back(
          {key_in(node, "Key"), {}, node.get<std::uint64_t>("Size"), node.get("ETag", "")});
    } else if (tag == "CommonPrefixes") {
      page.entries.push_back({key_in(node, "Prefix"), {}, 0, {}, true});
    }
  }
  if (result.get("IsTruncated", "") == "true") {
    page.token = result.get<std::string>("NextContinuationToken");
    if (page.token.empty()) throw xml::ptree_error("no token");
  }
  return page;
}

DataError refusal(const Reply& reply, const std::string& path) {
  DataError error(reply.complaint(), path);
  if (reply.status != 403 || !AwsProfile::load().key_id.empty()) return error;
  return error.advise(
      "No credentials were found in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or in "
      "~/.aws/credentials, so the request was anonymous.");
}

std::string prefix_of(const std::string& folder) {
  return join_path(S3Path::parse(folder).key, "");
}

Response ask_for_page(const std::string& folder, Query query) {
  query.insert({{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix_of(folder)}});
  return fetch({s3_resource({S3Path::parse(folder).bucket, ""}, query), folder});
}

Page page_in(const Response& response, const std::string& folder) {
  if (!response.reply.ok()) throw refusal(response.reply, folder);
  try {
    return parse_page(response.body);
  } catch (const xml::ptree_error&) {
    throw DataError("the server's answer is no S3 listing. Check AWS_ENDPOINT_URL", folder);
  }
}

bool names_only_a_folder(const std::string& path) {
  return path.ends_with('/') || S3Path::parse(path).key.empty();
}

/// A folder is a prefix that some key has. `as_object` is what a probe said about the same path.
std::optional<FileInfo> find_folder(const std::string& path, const Reply& as_object) {
  const Response response = ask_for_page(path, {{"max-keys", "1"}});
  const bool denied = response.reply.status == 403 && as_object.status != 0;
  if (response.reply.status != 404 && !denied) {
    const Page page = page_in(response, path);
    if (!page.entries.empty() || !page.token.empty()) return FileInfo{path, path, 0, {}, true};
  }
  // Those who may list only some prefixes are told 403 for what is not there, such as a glob.
  const bool is_glob = path.find_first_of("*?[") != std::string::npos;
  if (as_object.status == 403 && !is_glob) throw refusal(as_object, path);
  return std::nullopt;
}

class S3FileSystem final : public RemoteFileSystem {
 public:
  std::vector<std::optional<FileInfo>> stat(std::span<const std::string> paths) const override {
    const auto connections = Reactor::shared();
    std::vector<NamedResource> targets;
    for (const std::string& path : paths) {
      if (!names_only_a_folder(path)) targets.push_back({locate(path), path});
    }
    const std::vector<Reply> replies = probe(targets);
    auto next_reply = replies.begin();
    std::vector<std::optional<FileInfo>> found;
    for (const std::string& path : paths) {
      const Reply reply = names_only_a_folder(path) ? Reply{} : *next_reply++;
      const bool no_object = reply.status == 0 || reply.status == 403 || reply.status == 404;
      found.push_back(no_object ? find_folder(path, reply) : file_in(reply, path));
    }
    return found;
  }

  std::vector<FileInfo> list(const FileInfo& folder, bool recursive) const override {
    const auto connections = Reactor::shared();
    const std::string prefix = prefix_of(folder.path);
    std::vector<FileInfo> entries;
    Query query{{"delimiter", recursive ? "" : "/"}};
    std::string& token = query["continuation-token"];
    do {
      Page page = page_in(ask_for_page(folder.path, query), folder.name);
      for (FileInfo& entry : page.entries) {
        // Consoles mark a folder with an empty object whose key ends in a slash.
        if (!entry.path.starts_with(prefix) || entry.path.ends_with('/') != entry.folder) continue;
        std::string relative = entry.path.substr(prefix.size());
        if (entry.folder && !relative.empty()) relative.pop_back();
        if (relative.empty()) continue;
        entry.name = entry.path = join_path(folder.path, relative);
        entries.push_back(std::move(entry));
      }
      if (!token.empty() && page.token == token) {
        throw DataError("the server repeats one page of its listing", folder.name);
      }
      token = page.token;
    } while (!token.empty());
    return entries;
  }

 private:
  Resource locate(const std::string& path) const override {
    return s3_resource(S3Path::parse(path));
  }
};

}  // namespace

const FileSystem& s3_file_system() {
  // Never destroyed, as threads may still read while the process exits.
  static const auto* const instance = new S3FileSystem;
  return *instance;
}

}  // namespace feedline::io::remote
