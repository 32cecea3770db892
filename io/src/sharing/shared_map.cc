#include "feedline/io/internal/shared_map.h"

#include <unistd.h>

#include <cerrno>

#include "feedline/core/random.h"

namespace feedline::io {
namespace {

/// Repeats `transfer`, which is `pread` or `pwrite`, until all is done.
template <class Transfer, class Byte>
bool transfer_all(Transfer transfer, int file, Byte* memory, std::size_t size, std::uint64_t at) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        transfer(file, memory + done, size - done, static_cast<off_t>(at + done)));
    if (count == 0) errno = EIO;
    if (count <= 0) return false;
    done += static_cast<std::size_t>(count);
  }
  return true;
}

}  // namespace

SharedMap::Word& SharedMap::chain_of(Key key) const noexcept {
  // Neighbours share a page, so that a small map of indexes touches few.
  return chains_[(derive(0, key.first) + key.second) % chains_.size()];
}

std::optional<SharedMap::Entry> SharedMap::find(Key key) const noexcept {
  Entry entry{};
  for (std::uint64_t at = chain_of(key); at != 0; at = entry.older) {
    if (!transfer_all(pread, file_, reinterpret_cast<char*>(&entry), sizeof entry, at)) break;
    if (entry.key == key) return entry;
  }
  return std::nullopt;
}

bool SharedMap::read(const Entry& entry, void* value) const noexcept {
  return transfer_all(pread, file_, static_cast<char*>(value), entry.size, entry.start);
}

bool SharedMap::put(Key key, std::string_view value) noexcept {
  const std::uint64_t start = first_offset_ + used_.fetch_add(value.size() + sizeof(Entry));
  if (!transfer_all(pwrite, file_, value.data(), value.size(), start)) return false;

  Word& chain = chain_of(key);
  Entry entry{key, start, value.size(), chain};
  const std::uint64_t at = start + value.size();
  do {
    if (!transfer_all(pwrite, file_, reinterpret_cast<char*>(&entry), sizeof entry, at)) {
      return false;
    }
  } while (!chain.compare_exchange_strong(entry.older, at));
  return true;
}

}  // namespace feedline::io
