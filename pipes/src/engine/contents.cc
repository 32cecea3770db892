#include "engine/contents.h"

#include <algorithm>
#include <bit>

#include "feedline/core/internal/digest.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/trail.h"
#include "operators/integers.h"

namespace feedline::engine {
namespace {

/// A list of more items is one field, and so is any list of numbers inside an item.
constexpr std::size_t kMostFields = 8;
constexpr std::size_t kMostItems = 8192;
constexpr int kDeepest = 12;

/// Of long ones, only evenly spaced stretches.
std::uint64_t hash_bytes(std::string_view bytes) {
  constexpr std::size_t kStretch = 2048;
  constexpr std::size_t kStretches = 32;
  Digest digest;
  if (bytes.size() <= kStretches * kStretch) return digest.add_text(bytes).value();
  for (std::size_t i = 0; i < kStretches; ++i) {
    digest.add_text(bytes.substr((bytes.size() - kStretch) / (kStretches - 1) * i, kStretch));
  }
  return digest.add_number(bytes.size()).value();
}

std::uint64_t hash_elements(const Tensor& tensor) {
  constexpr std::size_t kMostElements = 64;
  const std::size_t size = tensor.size();
  if (tensor.device() || size == 0) return size;
  const auto* data = reinterpret_cast<const char*>(tensor.storage().data());
  if (tensor.is_contiguous()) return hash_bytes({data, tensor.nbytes()});
  const Shape strides = tensor.strides();
  const std::size_t width = item_size(tensor.dtype());
  Digest digest;
  for (std::size_t index = 0; index < size; index += size / kMostElements + 1) {
    std::int64_t offset = 0;
    auto rest = static_cast<std::int64_t>(index);
    for (std::size_t axis = strides.size(); axis-- > 0; rest /= tensor.shape()[axis]) {
      offset += rest % tensor.shape()[axis] * strides[axis];
    }
    digest.add_text({data + offset * static_cast<std::int64_t>(width), width});
  }
  return digest.value();
}

/// Deals an item's fields to the slots, in turn.
class FieldHasher {
 public:
  explicit FieldHasher(bool identify) : identify_(identify) {}

  void add(const Value& value, int depth) {
    using Kind = Value::Kind;
    switch (value.kind()) {
      case Kind::kNone:
        return put(0, true);
      case Kind::kBool:
        return put(value.as_bool() ? 1 : 0, true);
      case Kind::kInt:
        return put(static_cast<std::uint64_t>(value.as_int()), true);
      case Kind::kFloat:
        return put(std::bit_cast<std::uint64_t>(value.as_float()), false);
      case Kind::kStr:
        return put(hash_bytes(value.as_str()), true);
      case Kind::kBytes:
        return put(hash_bytes(value.as_bytes().view()), true);
      case Kind::kTensor: {
        const Tensor& tensor = value.as_tensor();
        return put(hash_elements(tensor), tensor.ndim() == 0 && is_whole(tensor.dtype()));
      }
      case Kind::kObject:
        return depth < kDeepest ? add_object(*value.as_object(), depth) : void();
      case Kind::kDict:
        return depth < kDeepest ? add_dict(value.as_dict(), depth + 1) : void();
      default:
        return depth < kDeepest
                   ? add_list(value.as_list(), value.is(Kind::kList) && depth > 0, depth + 1)
                   : void();
    }
  }

  Makeup::Contents contents{};
  std::uint64_t sketch = 0;

 private:
  void put(std::uint64_t hash, bool discrete) {
    const std::size_t slot = discrete
                                 ? std::min(discrete_++, kDiscreteSlots - 1)
                                 : kDiscreteSlots + others_++ % (contents.size() - kDiscreteSlots);
    hash = scramble(hash + 1);
    blend(contents[slot], static_cast<std::uint8_t>(hash % 255 + 1));
    sketch = sketch * 31 + hash;
  }

  void add_object(const Object& object, int depth) {
    if (const auto inner = object.unpacks_slowly() ? std::nullopt : object.unpack()) {
      return add(*inner, depth);
    }
    if (identify_) add(object.likeness(), depth + 1);
  }

  /// In the order of their names, since equal dicts may list their fields differently.
  void add_dict(const Dict& dict, int depth) {
    using Named = std::pair<std::string_view, const Value*>;
    std::vector<Named, block_cache::Allocator<Named>> fields;
    fields.reserve(dict.size());
    bool all_named = true;
    for (const auto& [name, value] : dict) {
      all_named &= name.is(Value::Kind::kStr);
      fields.emplace_back(all_named ? name.as_str() : "", &value);
    }
    if (all_named) std::ranges::sort(fields, {}, &Named::first);
    for (const Named& field : fields) add(*field.second, depth);
  }

  void add_list(const List& items, bool may_be_numbers, int depth) {
    const auto is_int = [](const Value& item) { return item.is(Value::Kind::kInt); };
    if (items.size() <= kMostFields && !(may_be_numbers && std::ranges::all_of(items, is_int))) {
      for (const Value& item : items) add(item, depth);
      return;
    }
    FieldHasher all(identify_);
    for (std::size_t i = 0, stride = items.size() / kMostItems + 1; i < items.size(); i += stride) {
      if (is_int(items[i])) {
        all.sketch =
            all.sketch * 0x9e3779b97f4a7c15ULL + static_cast<std::uint64_t>(items[i].as_int());
      } else {
        all.add(items[i], depth);
      }
    }
    put(derive(all.sketch, items.size()), false);
  }

  bool identify_;
  std::size_t discrete_ = 0;
  std::size_t others_ = 0;
};

}  // namespace

Makeup::Contents contents_of(const Value& item, bool identify) {
  FieldHasher hasher(identify);
  hasher.add(item, 0);
  return hasher.contents;
}

std::uint64_t likeness_of(const Value& item) {
  FieldHasher hasher(true);
  hasher.add(item, 0);
  return hasher.sketch;
}

std::uint64_t sketch_of(const Value& item) {
  FieldHasher hasher(false);
  hasher.add(item, 0);
  return hasher.sketch;
}

}  // namespace feedline::engine
