#include <algorithm>
#include <map>
#include <tuple>

#include "engine/group.h"
#include "operators/block_cursor.h"
#include "provenance/value_tracer.h"

namespace feedline {
namespace {

using namespace engine;

/// How many samples of one lane a batch takes. Where the batches are the steps, a rank's lanes fill
/// them together, and each lane's share is the same at any world size.
std::uint64_t lane_share(const Context& context, std::uint64_t batch_size) {
  const Plan& plan = context.plan();
  const bool cuts_steps = plan.batch() != kNoStage && plan.body() == context.stage();
  return cuts_steps ? (batch_size - 1) / context.run().lanes_here + 1 : batch_size;
}

/// Puts samples in such an order that the `batch` after it cuts out the buckets' batches.
class BucketCursor final : public BlockCursor {
 public:
  BucketCursor(const Context& context, std::uint64_t batch_size, const BucketBatchOptions& options)
      : BlockCursor(context, lane_share(context, batch_size),
                    static_cast<std::uint64_t>(options.batch_num * options.bucket_num),
                    "Lower its batch_num or bucket_num."),
        options_(options) {}

 private:
  void arrange(Samples& pool, Rng& rng) override {
    if (options_.bucket_num > 1 || !options_.sort_key) rng.shuffle(std::span(pool));
    if (!options_.sort_key) return;
    // All lanes take their batches in one order, so a step's samples are alike across lanes too.
    Rng order(derive(scramble(context().key()), block_number()));
    const std::size_t bucket_size = unit() * static_cast<std::size_t>(options_.batch_num);
    for (std::size_t first = 0; first < pool.size(); first += bucket_size) {
      const auto bucket =
          std::span(pool).subspan(first, std::min(bucket_size, pool.size() - first));
      sort(bucket);
      if (options_.use_in_batch_shuffle) shuffle_batches(bucket, order);
    }
    if (!options_.use_in_batch_shuffle) shuffle_batches(pool, order);
  }

  /// The function returns bare values, so each is traced back to its sample: a resume must notice
  /// another order, and `stats()` counts by origin. Equal values stay in their order.
  void sort(std::span<Sample> bucket) const {
    std::multimap<std::uint64_t, std::pair<Provenance, Makeup>> traces;
    bool has_twins = false;
    for (const Sample& sample : bucket) {
      const std::uint64_t sketch = sketch_of(sample.value);
      has_twins |= traces.contains(sketch);
      add_part(traces.emplace(sketch, std::pair(sample.provenance(), Makeup{}))->second.second,
               sample);
    }
    // A sketch does not look into objects.
    ValueTracer twins;
    for (std::size_t i = 0; has_twins && i < bucket.size(); ++i) twins.add(bucket[i]);
    Sample unsorted = group(bucket, Lineage::Kind::kBlend);
    const auto sorted = context().apply(*options_.sort_key.get(), unsorted);
    if (sorted && (!sorted->is_sequence() || sorted->as_list().size() != bucket.size())) {
      throw TypeError("bucketbatch's sort_key must take a list of samples and return them sorted");
    }
    const List& values = sorted ? sorted->as_list() : unsorted.value.as_list();
    for (std::size_t i = 0; i < bucket.size(); ++i) {
      bucket[i] = {values[i], bucket[i].occurrence};
      Provenance from = unsorted.provenance();
      const auto [first, end] = traces.equal_range(sketch_of(values[i]));
      if (first != end) std::tie(from, bucket[i].makeup) = traces.extract(first).mapped();
      bucket[i].set_provenance(has_twins ? twins.take(values[i], false).value_or(from) : from);
      bucket[i].weigh();
    }
  }

  /// A short batch stays last, where it does not shift the others' boundaries.
  void shuffle_batches(std::span<Sample> samples, Rng& rng) const {
    const auto batch = [&](std::uint64_t index) { return samples.subspan(index * unit(), unit()); };
    for (std::uint64_t left = samples.size() / unit(); left > 1; --left) {
      const std::uint64_t other = rng.below(left);
      if (other != left - 1) std::ranges::swap_ranges(batch(other), batch(left - 1));
    }
  }

  BucketBatchOptions options_;
};

}  // namespace

Pipe Pipe::bucketbatch(std::int64_t batch_size, const BucketBatchOptions& options) const {
  const std::uint64_t size = at_least(1, batch_size, "batch_size");
  Length::of(size)
      .times(at_least(1, options.batch_num, "batch_num"))
      .times(at_least(1, options.bucket_num, "bucket_num"));
  const Pipe sorted =
      make_stream({.name = name_with("bucketbatch", options.sort_key),
                   .relation = Relation::kSelects,
                   .signature = fmt::format("bucketbatch({} x {}{}{})", options.bucket_num,
                                            options.batch_num, options.sort_key ? ", sorted" : "",
                                            options.use_in_batch_shuffle ? "" : ", across buckets"),
                   .length = node_->length(),
                   .randomness = Randomness::kOrder,
                   .user_code = options.sort_key ? UserCode::kFunction : UserCode::kNone},
                  {node_}, [size, options](const Context& context) {
                    return std::make_unique<BucketCursor>(context, size, options);
                  });
  return sorted.batch(batch_size, options.drop_last);
}

}  // namespace feedline
