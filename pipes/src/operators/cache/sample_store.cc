#include "feedline/pipes/internal/sample_store.h"

namespace feedline::engine {

bool SampleStore::has(Key key) const {
  const std::lock_guard lock(mutex_);
  return samples_.contains(key);
}

void SampleStore::put(Key key, Sample sample) {
  const std::lock_guard lock(mutex_);
  const std::size_t bytes = sample.bytes();
  if (samples_.emplace(key, std::move(sample)).second) bytes_ += bytes;
}

std::size_t SampleStore::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

Sample SampleStore::get(Key key) const {
  std::unique_lock lock(mutex_);
  Sample copy = samples_.at(key);
  lock.unlock();
  copy.value = deep_copy(copy.value);
  return copy;
}

}  // namespace feedline::engine
