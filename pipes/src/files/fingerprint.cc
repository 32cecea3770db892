#include "files/fingerprint.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/overlap.h"
#include "files/checks.h"
#include "files/file_names.h"

namespace feedline::engine {
namespace {

/// Every rank and worker reads this much of each end of every file, so it is a small share.
std::uint64_t sample_size(std::uint64_t file_size) {
  return std::min(file_size, std::clamp<std::uint64_t>(file_size / 256, 256, 4096));
}

std::array<std::string, 2> ends_of(const io::FileInfo& info) {
  std::string head(sample_size(info.size), '\0');
  std::string tail = head;
  inspect(info, [&](const io::File& file) {
    file.read_at(0, std::as_writable_bytes(std::span(head)));
    file.read_at(info.size - tail.size(), std::as_writable_bytes(std::span(tail)));
  });
  return {std::move(head), std::move(tail)};
}

}  // namespace

Digest digest_listing(const std::vector<io::FileInfo>& files, Digest digest) {
  const FileNames names = names_of(files);
  for (std::size_t i = 0; i < files.size(); ++i) {
    digest.add_text(names.location(i).substr(names.folder.size())).add_number(files[i].size);
  }
  return digest;
}

std::string fingerprint(const std::vector<io::FileInfo>& files, Digest digest,
                        const EndsObserver& observer) {
  std::uint64_t bytes = 0;
  const auto read = [&](std::size_t i) {
    io::check_interrupt();
    return io::is_url(files[i].path) ? std::array<std::string, 2>() : ends_of(files[i]);
  };
  io::for_each_overlapped(files.size(), read, [&](std::size_t i, const auto& ends) {
    const io::FileInfo& file = files[i];
    if (file.size != io::FileInfo::kUnknownSize) bytes += file.size;
    if (io::is_url(file.path)) {
      digest.add_text(file.version);
    } else {
      digest.add_text(ends[0]).add_text(ends[1]);
      if (observer) observer(i, ends[0], ends[1]);
    }
  });
  return fmt::format("{} file{} of {} bytes, {}", files.size(), files.size() == 1 ? "" : "s", bytes,
                     digest_listing(files, digest).hex());
}

}  // namespace feedline::engine
