#include <algorithm>
#include <memory>
#include <utility>

#include "feedline/pipes/internal/call.h"
#include "feedline/pipes/vision.h"
#include "vision/arguments.h"
#include "vision/transform.h"

namespace feedline::vision {
namespace {

/// Functions that do not fuse. `map` takes them apart, so `apply` serves direct calls only.
class Sequence final : public Function {
 public:
  explicit Sequence(std::vector<FunctionPtr> parts)
      : Function({.name = "Compose"}), parts_(std::move(parts)) {}

  Value apply(Value input, Call& /*call*/) const override {
    for (const FunctionPtr& part : parts_) input = call_directly(*part, std::move(input));
    return input;
  }

  std::vector<FunctionPtr> parts() const override { return parts_; }

 private:
  std::vector<FunctionPtr> parts_;
};

void require_can_follow(const Function& first, const Function& next) {
  const auto* transform = dynamic_cast<const Transform*>(&first);
  const auto* second = dynamic_cast<const Transform*>(&next);
  if (transform == nullptr || second == nullptr) return;
  require(transform->can_precede(*second), next.traits().name,
          "it takes uint8 images, but follows Normalize, which gives floats. Put Normalize last");
}

void append(std::vector<FunctionPtr>& parts, const FunctionPtr& next) {
  if (const std::vector<FunctionPtr> inner = next->parts(); !inner.empty()) {
    for (const FunctionPtr& part : inner) append(parts, part);
  } else if (FunctionPtr fused = parts.empty() ? nullptr : parts.back()->fuse(*next)) {
    parts.back() = std::move(fused);
  } else {
    if (!parts.empty()) require_can_follow(*parts.back(), *next);
    parts.push_back(next);
  }
}

}  // namespace

bool any_interpreted(const std::vector<FunctionPtr>& functions) {
  return std::ranges::any_of(functions, [](const FunctionPtr& function) {
    return function && (function->traits().interpreted || any_interpreted(function->parts()));
  });
}

FunctionPtr compose(const std::vector<Callable>& transforms) {
  require(!transforms.empty(), "Compose", "give at least one transform");
  std::vector<FunctionPtr> parts;
  for (const Callable& next : transforms) append(parts, next.get());
  return parts.size() == 1 ? parts.front() : std::make_shared<Sequence>(std::move(parts));
}

}  // namespace feedline::vision
