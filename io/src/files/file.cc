#include "feedline/io/internal/file.h"

#include <algorithm>
#include <cctype>

#include "feedline/io/internal/scratch.h"
#include "files/local.h"
#include "remote/reactor.h"
#include "remote/remote.h"

namespace feedline::io {

void File::visit(std::uint64_t offset, std::size_t size, const Look& look) const {
  const Scratch bytes(size);
  read_unverified(offset, {bytes.as<std::byte>(), size});
  look(bytes.as<std::byte>());
}

const FileSystem& file_system_for(std::string_view path) {
  if (!is_url(path) || path.starts_with("file://")) return local_file_system();
  return remote::file_system_of(path);
}

std::shared_ptr<void> keep_connections() { return remote::Reactor::shared(); }

bool is_url(std::string_view path) {
  const std::size_t end = path.find("://");
  // fsspec has schemes such as "arrow_hdfs" and "simplecache::s3".
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == ':'; };
  return end != std::string_view::npos && end > 0 && std::ranges::all_of(path.substr(0, end), fits);
}

std::string without_secrets(std::string_view path) {
  if (!is_url(path)) return std::string(path);
  const bool has_no_query =
      path.starts_with("s3://") || path.starts_with("gs://") || path.starts_with("hf://");
  const std::size_t host = path.find("://") + 3;
  std::string_view rest = path.substr(host);
  // A colon that no port follows starts a password, in which "/" and "?" may not have been encoded.
  const std::string_view start = rest.substr(0, rest.find_first_of("/?"));
  const std::size_t before_port =
      has_no_query ? start.size() : start.find_last_not_of("0123456789");
  if (start.find(':') < before_port && start.find_first_of("@[") == start.npos) {
    rest.remove_prefix(rest.find('@') + 1);
  }
  if (!has_no_query) rest = rest.substr(0, rest.find('?'));
  rest.remove_prefix(rest.rfind('@', rest.find('/')) + 1);
  std::string shown(path.substr(0, host));
  shown += rest;
  return shown;
}

std::string join_path(std::string_view folder, std::string_view relative) {
  std::string path(folder);
  if (!path.empty() && path.back() != '/') path += '/';
  return path.append(relative);
}

std::size_t read_fully(Stream& stream, std::span<std::byte> out) {
  std::size_t filled = 0;
  while (filled < out.size()) {
    const std::size_t count = stream.read(out.subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

}  // namespace feedline::io
