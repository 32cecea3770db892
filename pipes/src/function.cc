#include "feedline/pipes/function.h"

#include <stdexcept>

#include "feedline/core/errors.h"
#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/internal/draws.h"

namespace feedline {
namespace {

thread_local Call* current_call = nullptr;
thread_local std::uint64_t draws = 0;

class UserFunction final : public Function {
 public:
  UserFunction(std::string name, std::function<Value(Value)> function)
      : Function({.name = std::move(name)}), function_(std::move(function)) {}

  Value apply(Value input, Call& /*call*/) const override { return function_(std::move(input)); }

 private:
  std::function<Value(Value)> function_;
};

}  // namespace

std::uint64_t engine::draws_so_far() noexcept { return draws; }

Call::Call(const Setting& setting, std::uint64_t occurrence,
           std::span<const OutputSlot> slots) noexcept
    : setting_(setting),
      occurrence_(occurrence),
      slots_(slots),
      outer_(std::exchange(current_call, this)) {}

Call::~Call() { current_call = outer_; }

Call* Call::current() noexcept { return current_call; }

std::uint64_t Call::key(std::uint32_t index) const noexcept {
  return derive(derive(setting_.key, setting_.first_stream + index), occurrence_);
}

Rng& Call::rng() {
  ++draws;
  if (setting_.cached) {
    throw Error(
        "a function before in_memory_cache() drew random numbers, which the cache would freeze. "
        "Move the random stage after the cache.");
  }
  if (!rng_) rng_.emplace(key());
  return *rng_;
}

Tensor Call::output(TensorSpec spec, const Value& column) const {
  for (const OutputSlot& slot : slots_) {
    if (slot.column == column && slot.tensor.spec() == spec) return slot.tensor;
  }
  return Tensor::empty(spec.dtype, std::move(spec.shape),
                       setting_.allocator != nullptr ? *setting_.allocator : BufferPool::global());
}

Rng& rng() {
  if (current_call == nullptr) {
    throw Error("rng() belongs to a sample: call it inside a function that a pipe is running");
  }
  return current_call->rng();
}

FunctionPtr named(std::string name, std::function<Value(Value)> function) {
  if (!function) throw std::invalid_argument("the function is empty");
  return std::make_shared<UserFunction>(std::move(name), std::move(function));
}

const FunctionPtr& Callable::get() const {
  if (!function_) throw std::invalid_argument("a function is needed here");
  return function_;
}

Value call_directly(const Function& function, Value input) {
  if (const auto parts = function.parts(); !parts.empty()) {
    for (const FunctionPtr& part : parts) input = call_directly(*part, std::move(input));
    return input;
  }
  Call::Setting setting;
  if (current_call != nullptr) setting.tensors = current_call->tensors();
  if (function.traits().randomness != Randomness::kNone) {
    setting.key = current_call != nullptr ? current_call->rng()() : Rng::from_entropy()();
  }
  Call call(setting, 0);
  return function.apply(std::move(input), call);
}

}  // namespace feedline
