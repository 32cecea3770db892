#include "remote/object_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "feedline/core/errors.h"
#include "remote/reactor.h"

namespace feedline::io::remote {
namespace {

bool may_name_an_object(const std::string& path) {
  return !ObjectPath::parse(path).key.empty() && !path.ends_with('/');
}

bool is_denial(const Reply& reply) { return reply.status == 401 || reply.status == 403; }

}  // namespace

ObjectPath ObjectPath::parse(std::string_view path) {
  const std::string_view scheme = path.substr(0, path.find("://") + 3);
  const std::string_view rest = path.substr(scheme.size());
  const std::size_t slash = rest.find('/');
  ObjectPath parts{std::string(rest.substr(0, slash)),
                   std::string(slash == rest.npos ? "" : rest.substr(slash + 1))};
  if (parts.bucket.empty() || percent_encode(parts.bucket) != parts.bucket) {
    throw std::invalid_argument(fmt::format(
        "{} names no bucket. Write {}bucket/key, with credentials in the {}_* variables.",
        without_secrets(path), scheme, scheme == "s3://" ? "AWS" : "GOOGLE"));
  }
  return parts;
}

std::vector<std::optional<FileInfo>> ObjectStore::look_up(
    std::span<const std::string> paths) const {
  const auto connections = Reactor::shared();
  std::vector<std::string> objects;
  std::ranges::copy_if(paths, std::back_inserter(objects), may_name_an_object);
  std::vector<Response> responses = ask_about(objects);
  auto next = responses.begin();
  std::vector<std::optional<FileInfo>> found;
  for (const std::string& path : paths) {
    const Response response = may_name_an_object(path) ? std::move(*next++) : Response{};
    const Reply& reply = response.reply;
    const bool no_object = reply.status == 0 || reply.status == 404 || is_denial(reply);
    found.push_back(no_object ? find_folder(path, reply) : object_in(response, path));
  }
  return found;
}

std::optional<FileInfo> ObjectStore::find_folder(const std::string& path,
                                                 const Reply& as_object) const {
  const auto [bucket, key] = ObjectPath::parse(path);
  const Response response =
      fetch({locate_page({.bucket = bucket, .prefix = join_path(key, ""), .brief = true}), path});
  const bool denied = is_denial(response.reply) && as_object.status != 0;
  if (response.reply.status != 404 && !denied) {
    if (!response.reply.ok()) throw DataError(response.reply.complaint(), path);
    const Page page = page_in(response, path);
    if (!page.entries.empty() || !page.token.empty()) return FileInfo{{}, {}, 0, {}, true};
  }
  // Those who may list only some prefixes are told 403 for what is not there, such as a glob.
  const bool is_glob = path.find_first_of("*?[") != std::string::npos;
  if (is_denial(as_object) && !is_glob) throw DataError(as_object.complaint(), path);
  return std::nullopt;
}

std::vector<FileInfo> ObjectStore::entries_of(const FileInfo& folder, bool recursive) const {
  const auto connections = Reactor::shared();
  const auto [bucket, key] = ObjectPath::parse(folder.path);
  PageRequest request{bucket, join_path(key, ""), recursive};
  std::vector<FileInfo> entries;
  do {
    const Response response = fetch({locate_page(request), folder.name});
    if (!response.reply.ok()) throw DataError(response.reply.complaint(), folder.name);
    Page page = page_in(response, folder.name);
    for (FileInfo& entry : page.entries) {
      // Consoles mark a folder with an empty object whose key ends in a slash.
      if (!entry.path.starts_with(request.prefix) || entry.path.ends_with('/') != entry.folder) {
        continue;
      }
      entry.path.erase(0, request.prefix.size());
      if (entry.folder && !entry.path.empty()) entry.path.pop_back();
      if (!entry.path.empty()) entries.push_back(std::move(entry));
    }
    if (!request.token.empty() && page.token == request.token) {
      throw DataError("the server repeats one page of its listing", folder.name);
    }
    request.token = page.token;
  } while (!request.token.empty());
  return entries;
}

}  // namespace feedline::io::remote
