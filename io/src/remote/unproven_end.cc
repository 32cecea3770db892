#include "remote/unproven_end.h"

#include <fmt/core.h>

#include <mutex>
#include <set>

#include "feedline/core/internal/fork.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/compression.h"
#include "remote/process_wide.h"
#include "tar/tar_header.h"

namespace feedline::io::remote {
namespace {

bool marks_its_end(std::string_view start) {
  const bool is_tar = start.size() == kFormatSignatureSize && TarHeader(start).has_valid_checksum();
  // TFRecords may be packed with bare zlib. No UTF-8 text starts like this.
  const bool is_zlib = start.starts_with("\x78\x9c") || start.starts_with("\x78\xda");
  return is_tar || is_zlib || compression_of(start) != Compression::kNone;
}

bool is_first_from_its_server(const std::string& name) {
  struct Servers {
    ForkSafeMutex mutex;  // guards seen
    std::set<std::string> seen;
  };
  auto& servers = process_wide<Servers>();
  const std::lock_guard lock(servers.mutex);
  return servers.seen.insert(name.substr(0, name.find('/', name.find("//") + 2))).second;
}

}  // namespace

void warn_of_unproven_end(const std::string& name, std::string_view start) {
  if (marks_its_end(start) || !is_first_from_its_server(name)) return;
  warn(fmt::format(
      "{}: the server did not state the file's length, so a download that was cut looks whole, and "
      "would lose samples unnoticed. Have the server send Content-Length or chunked encoding, or "
      "compress its files with gzip or zstd, whose end shows a cut.",
      name));
}

}  // namespace feedline::io::remote
