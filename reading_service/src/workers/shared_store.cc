#include "workers/shared_store.h"

#include <array>

#include "feedline/core/internal/wire.h"
#include "feedline/core/random.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline::workers {
namespace {

/// Repeats `transfer`, which is `pread` or `pwrite`, until all is done.
template <class Transfer>
void transfer_all(Transfer transfer, int file, void* memory, std::size_t size, std::uint64_t at) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(transfer(file, static_cast<char*>(memory) + done,
                                                      size - done, static_cast<off_t>(at + done)));
    if (count <= 0) fail_to("use the workers' in_memory_cache");
    done += static_cast<std::size_t>(count);
  }
}

}  // namespace

/// The start of the file: a hash table of chains, each the offset of its newest entry or 0.
struct SharedStore::Table {
  std::atomic<std::uint64_t> used;
  std::array<std::atomic<std::uint64_t>, std::size_t{1} << 20U> chains;
};

/// It follows its value's bytes.
struct SharedStore::Entry {
  Key key;
  std::uint64_t start;
  std::uint64_t size;
  std::uint64_t older;
};

SharedStore::SharedStore(Descriptor file) : file_(std::move(file)) {
  const std::uint64_t size = whole_pages(sizeof(Table));
  file_.grow(size);
  table_ = file_.map({0, size});
}

std::atomic<std::uint64_t>& SharedStore::chain_of(Key key) const {
  auto& chains = reinterpret_cast<Table*>(table_.data())->chains;
  // Neighbours share a page, so that a small cache touches few.
  return chains[(derive(0, key.first) + key.second) % chains.size()];
}

std::optional<SharedStore::Entry> SharedStore::find(Key key) const {
  Entry entry{};
  for (std::uint64_t at = chain_of(key); at != 0; at = entry.older) {
    transfer_all(pread, file_.descriptor(), &entry, sizeof entry, at);
    if (entry.key == key) return entry;
  }
  return std::nullopt;
}

bool SharedStore::has(Key key) const { return SampleStore::has(key) || find(key); }

std::size_t SharedStore::bytes() const {
  return SampleStore::bytes() + reinterpret_cast<Table*>(table_.data())->used;
}

void SharedStore::put(Key key, engine::Sample sample) {
  WireWriter out;
  engine::ProvenanceWriter(out).write(sample.origin, sample.lineage);
  try {
    // The copy has the layout that a cache in the rank's own process gives.
    out.value(deep_copy(sample.value));
  } catch (const std::exception&) {
    return SampleStore::put(key, std::move(sample));
  }
  std::string bytes = std::move(out).finish();
  auto& used = reinterpret_cast<Table*>(table_.data())->used;
  const std::uint64_t start = table_.size() + used.fetch_add(bytes.size() + sizeof(Entry));
  transfer_all(pwrite, file_.descriptor(), bytes.data(), bytes.size(), start);

  std::atomic<std::uint64_t>& chain = chain_of(key);
  Entry entry{key, start, bytes.size(), chain};
  const std::uint64_t at = start + bytes.size();
  do {
    transfer_all(pwrite, file_.descriptor(), &entry, sizeof entry, at);
  } while (!chain.compare_exchange_strong(entry.older, at));
}

engine::Sample SharedStore::get(Key key) const {
  if (SampleStore::has(key)) return SampleStore::get(key);
  const Entry entry = find(key).value();
  const Buffer bytes = Buffer::allocate(entry.size);
  transfer_all(pread, file_.descriptor(), bytes.data(), bytes.size(), entry.start);
  WireReader in(bytes.view());
  engine::Sample sample{.occurrence = key.second};
  sample.set_provenance(engine::ProvenanceReader(in).read());
  sample.value = in.value();
  sample.weigh();
  return sample;
}

}  // namespace feedline::workers
