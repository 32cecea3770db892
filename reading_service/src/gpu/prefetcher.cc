#include "gpu/prefetcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/core/object.h"
#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/internal/channels_last.h"
#include "pages.h"
#include "ranks/launcher.h"

namespace feedline::gpu {
namespace {

/// The pool has room for this many batches that the consumer holds, beside those being made.
constexpr std::size_t kHeldBatches = 8;
constexpr std::size_t kSmallestPool = std::size_t{16} << 20U;

/// How many steps the host may run ahead of the consumer's stream.
constexpr std::size_t kMostAhead = 8;

/// Work on any other stream might read a dropped batch too, and so holds back its memory. The
/// loader takes new memory meanwhile, up to this part of the GPU's, and at least the smallest
/// amount.
constexpr std::size_t kHeldBackPart = 16;
constexpr std::size_t kSmallestHeldBack = std::size_t{256} << 20U;

/// Returns a tensor's replacement, or nothing to leave it.
using TensorMap = std::function<std::optional<Value>(const Tensor&)>;

/// `value` with `change` applied to each of its tensors, or nothing if none was replaced.
std::optional<Value> map_tensors(const Value& value, const TensorMap& change) {
  bool changed = false;
  const auto visit = [&](Value& part) {
    if (auto result = map_tensors(part, change)) {
      part = std::move(*result);
      changed = true;
    }
  };
  switch (value.kind()) {
    case Value::Kind::kTensor:
      return change(value.as_tensor());
    case Value::Kind::kList:
    case Value::Kind::kTuple: {
      List items = value.as_list();
      std::ranges::for_each(items, visit);
      if (!changed) return std::nullopt;
      return value.is(Value::Kind::kList) ? Value(std::move(items))
                                          : Value::tuple(std::move(items));
    }
    case Value::Kind::kDict: {
      Dict fields = value.as_dict();
      for (auto& [key, field] : fields) visit(field);
      return changed ? std::optional<Value>(std::move(fields)) : std::nullopt;
    }
    case Value::Kind::kObject: {
      std::optional<Value> contents = value.as_object()->unpack();
      if (contents) visit(*contents);
      return changed ? std::optional(value.as_object()->repack(std::move(*contents)))
                     : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

Value with_tensors(const Value& value, Framework tensors, const TensorMap& change) {
  // An object that is repacked learns from the call which library shows its tensors.
  const Call::Setting setting{.tensors = tensors};
  const Call call(setting, 0);
  return map_tensors(value, change).value_or(value);
}

/// A batch whose copies to the device are queued.
struct PendingUpload final : Object {
  std::string type_name() const override { return "a batch on its way to a GPU"; }

  Value pinned;
  /// One for each tensor, in the order of `map_tensors`.
  std::vector<Buffer> targets;
  Event copied;
};

struct NoRoomAhead {};

const PendingUpload* as_upload(const Value& value) {
  if (!value.is(Value::Kind::kObject)) return nullptr;
  return dynamic_cast<const PendingUpload*>(value.as_object().get());
}

}  // namespace

Destination Destination::parse(const LoaderOptions& options) {
  const std::optional<std::string>& device = options.device;
  if (!device || *device == "cpu") return {.pinned = options.pin_memory};
  if (*device == "cuda") return {.pinned = true, .on_device = true};
  if (constexpr std::string_view kPrefix = "cuda:"; device->starts_with(kPrefix)) {
    int ordinal = -1;
    const char* end = device->data() + device->size();
    if (std::from_chars(device->data() + kPrefix.size(), end, ordinal).ptr == end && ordinal >= 0) {
      return {.pinned = true, .on_device = true, .ordinal = ordinal};
    }
  }
  throw std::invalid_argument(
      fmt::format(R"(device must be "cpu", "cuda" or like "cuda:1", not "{}")", *device));
}

std::shared_ptr<Prefetcher> Prefetcher::make(const LoaderOptions& options) {
  const Destination destination = Destination::parse(options);
  if (!destination.pinned) return nullptr;
  try {
    return std::make_shared<Prefetcher>(Device::open(destination.ordinal, ranks::local_rank()),
                                        destination.on_device, options);
  } catch (const Error& error) {
    if (destination.on_device) {
      throw Error(
          fmt::format("batches cannot go to a CUDA device: {}. Leave out `device` to keep "
                      "them on the host.",
                      error.what()));
    }
    warn(
        fmt::format("pin_memory needs CUDA, so batches stay in ordinary memory: {}", error.what()));
    return nullptr;
  }
}

Prefetcher::Prefetcher(const std::shared_ptr<Device>& device, bool on_device,
                       const LoaderOptions& options)
    : device_(device),
      tensors_(options.tensors),
      consumer_stream_(options.consumer_stream ? options.consumer_stream
                                               : [](int) { return nullptr; }),
      free_device_memory_(options.free_device_memory),
      poll_(options.poll),
      timeout_(options.timeout),
      patience_(options.patience),
      pinned_(device),
      device_memory_([device](std::size_t size) { return device->allocate(size); }),
      stream_(on_device ? device->make_stream() : nullptr),
      pending_frees_(std::make_shared<PendingFrees>(device, !on_device)),
      most_held_back_(std::max(device->total_bytes() / kHeldBackPart, kSmallestHeldBack)) {}

Prefetcher::~Prefetcher() { pending_frees_->close(); }

bool Prefetcher::is_exhausted() const {
  const std::size_t batch = largest_batch_;
  return batch > 0 &&
         pending_frees_->lent_bytes() > std::max(kSmallestPool, (steps_ + kHeldBatches) * batch);
}

Buffer Prefetcher::allocate(std::size_t size) {
  return is_exhausted() ? Buffer::allocate(size)
                        : pending_frees_->lend(pinned_.pool().allocate(size));
}

Buffer Prefetcher::adopt(const Buffer& bytes, const Buffer& block, std::uint64_t generation) {
  const Buffer pinned = pinned_.pin_block(block, generation, !is_exhausted());
  if (pinned.empty()) return bytes;
  // Members are destroyed in reverse order, so the worker gets its block back last.
  struct PinnedBytes {
    Buffer borrowed;
    Buffer pinned;
  };
  return pending_frees_->lend(
      {std::make_shared<PinnedBytes>(PinnedBytes{bytes, pinned}), bytes.data(), bytes.size()});
}

Value Prefetcher::pin(const Value& batch) {
  // A copy to the device needs pinned memory, but only for a moment.
  const bool may_copy = stream_ || !is_exhausted();
  std::size_t bytes = 1;
  Value result = with_tensors(batch, tensors_, [&](const Tensor& tensor) -> std::optional<Value> {
    bytes += whole_pages(tensor.nbytes());
    const std::optional<Tensor> interleaved = chosen_channels_last(tensor);
    const Tensor& stored = interleaved ? *interleaved : tensor;
    if (!may_copy || (stored.is_contiguous() && pinned_.holds(stored.storage())))
      return std::nullopt;
    Tensor copy(pending_frees_->lend(pinned_.pool().allocate(stored.nbytes())), stored.dtype(),
                stored.shape());
    stored.copy_to(copy.storage().data());
    copy.set_origin(tensor.framework());
    return interleaved ? as_channels_last(copy) : copy;
  });
  if (bytes > largest_batch_) largest_batch_ = bytes;
  return result;
}

void Prefetcher::wait_until(const std::function<bool()>& done, std::string_view cause) const {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (bool warned = false; !done(); std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    if (poll_) poll_();
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (timeout_ && seconds > *timeout_) {
      throw StepTimeoutError(
          fmt::format("no step could go to GPU {} within the timeout of {} s: {}",
                      device_->ordinal(), *timeout_, cause));
    }
    if (seconds > patience_ && !std::exchange(warned, true)) {
      warn(fmt::format("the loader has waited {:.0f} s for GPU {}: {}.", seconds,
                       device_->ordinal(), cause));
    }
  }
}

void Prefetcher::reclaim() {
  CudaStream consumer = consumer_stream_(device_->ordinal());
  pending_frees_->collect(consumer);
  pending_frees_->release_passed();
  pinned_.age();
  if (!stream_) return;
  if (device_->is_capturing(consumer)) {
    throw Error(
        "a batch cannot go to the GPU while a CUDA graph is being captured, as each replay would "
        "read the same memory. Take the batch before the capture, and copy it into the graph's "
        "input.");
  }
  paces_.push_back(device_->record(consumer));
  if (paces_.size() <= kMostAhead) return;
  wait_until([&] { return device_->reached(paces_.front()); },
             "it has not finished the work that was queued for earlier steps");
  paces_.pop_front();
  wait_until(
      [&] {
        const PendingFrees::Backlog backlog = pending_frees_->release_passed();
        return backlog.steps <= kMostAhead || backlog.device_bytes <= most_held_back_;
      },
      "another stream has not finished its work, which may still read earlier batches");
}

Buffer Prefetcher::device_buffer(std::size_t size, Need need) {
  try {
    return device_memory_.allocate(size);
  } catch (const Error&) {
    if (need == Need::kAhead) throw NoRoomAhead();
  }
  wait_until([&] { return pending_frees_->release_passed().empty(); },
             "its memory is full, and it has not finished the work that holds some back");
  if (free_device_memory_) free_device_memory_();
  return device_memory_.allocate(size);
}

Value Prefetcher::send(const Value& pinned) {
  try {
    return start_upload(pinned, Need::kAhead);
  } catch (const NoRoomAhead&) {
    return pinned;
  }
}

Value Prefetcher::start_upload(const Value& pinned, Need need) {
  if (!stream_ || as_upload(pinned) != nullptr) return pinned;
  const auto upload = std::make_shared<PendingUpload>();
  upload->pinned = pinned;
  std::vector<Buffer>& targets = upload->targets;
  std::vector<Buffer> sources;
  // All memory is found first, so that running out of it leaves no copy under way.
  map_tensors(pinned, [&](const Tensor& tensor) {
    sources.push_back(tensor.storage());
    targets.push_back(device_buffer(tensor.nbytes(), need));
    return std::nullopt;
  });
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!sources[i].empty()) device_->upload(targets[i], sources[i], stream_.get());
  }
  upload->copied = device_->record(stream_.get());
  sources.insert(sources.end(), targets.begin(), targets.end());
  pending_frees_->keep(std::move(sources), upload->copied);
  return ObjectPtr(upload);
}

Value Prefetcher::deliver(const Value& batch) {
  if (!stream_) return batch;
  const Value sent = start_upload(batch, Need::kNow);
  const PendingUpload& upload = *as_upload(sent);
  device_->wait_on_stream(consumer_stream_(device_->ordinal()), upload.copied);
  std::size_t next = 0;
  return with_tensors(upload.pinned, tensors_, [&](const Tensor& tensor) {
    Tensor copy(pending_frees_->lend(upload.targets.at(next++), upload.copied), tensor.dtype(),
                tensor.shape(), tensor.strides());
    copy.set_device(device_->ordinal());
    return copy;
  });
}

}  // namespace feedline::gpu
