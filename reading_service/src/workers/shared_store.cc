#include "workers/shared_store.h"

#include "feedline/core/internal/wire.h"
#include "feedline/io/internal/lasting_listing.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline::workers {
namespace {

constexpr std::size_t kTableWords = std::size_t{1} << 20U;

Buffer map_table(SharedFile& file) {
  constexpr std::uint64_t kSize = kTableWords * sizeof(io::SharedMap::Word);
  file.grow(kSize);
  return file.map({0, kSize});
}

}  // namespace

SharedStore::SharedStore(Descriptor file)
    : file_(std::move(file)),
      table_(map_table(file_)),
      map_(file_.descriptor(), {reinterpret_cast<io::SharedMap::Word*>(table_.data()), kTableWords},
           table_.size()) {}

void SharedStore::share_listings() { io::LastingListing::share_through(map_, file_.descriptor()); }

bool SharedStore::has(Key key) const { return SampleStore::has(key) || map_.find(key); }

std::size_t SharedStore::bytes() const { return SampleStore::bytes() + map_.bytes(); }

void SharedStore::put(Key key, engine::Sample sample) {
  WireWriter out;
  engine::ProvenanceWriter(out).write(sample.origin, sample.lineage);
  try {
    // The copy has the layout that a cache in the rank's own process gives.
    out.value(deep_copy(sample.value));
  } catch (const std::exception&) {
    return SampleStore::put(key, std::move(sample));
  }
  if (!map_.put(key, std::move(out).finish())) fail_to("use the workers' in_memory_cache");
}

engine::Sample SharedStore::get(Key key) const {
  if (SampleStore::has(key)) return SampleStore::get(key);
  const io::SharedMap::Entry entry = map_.find(key).value();
  const Buffer bytes = Buffer::allocate(entry.size);
  if (!map_.read(entry, bytes.data())) fail_to("use the workers' in_memory_cache");
  WireReader in(bytes.view());
  engine::Sample sample{.occurrence = key.second};
  sample.set_provenance(engine::ProvenanceReader(in).read());
  sample.value = in.value();
  sample.weigh();
  return sample;
}

}  // namespace feedline::workers
