// How a loader delivers steps, and gathers their outputs.

#include <fmt/core.h>

#include <algorithm>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "loader/loader.h"
#include "loader/peers/gather.h"

namespace feedline {
namespace {

using namespace loading;

/// The ticket of an iterator that has ended by itself.
constexpr std::uint64_t kEnded = ~std::uint64_t{0};

Value mask_of(const StepFacts& facts) {
  const Tensor valid = Tensor::empty(DType::kBool, {static_cast<std::int64_t>(facts.size)});
  for (std::uint64_t i = 0; i < facts.size; ++i) valid.data<bool>()[i] = i < facts.valid;
  return valid;
}

/// Collated tuples are a list, which `gather` would misread if it has a column for each sample.
std::vector<TensorSpec> doubtful_columns(const engine::Plan& plan, const Delivery& delivery) {
  if (!delivery.batch.is(Value::Kind::kList)) return {};
  const std::size_t length = delivery.batch.as_list().size();
  const bool doubtful = length == delivery.facts.size || length == delivery.facts.valid;
  return doubtful && plan.any(&engine::Traits::collates) ? specs_in(delivery.batch)
                                                         : std::vector<TensorSpec>();
}

Delivery next_from(Feeder& feeder) {
  Delivery delivery = feeder.next();
  for (const std::string& message : delivery.facts.skip_messages) log(Notice::kSkipped, message);
  return delivery;
}

}  // namespace

std::optional<Value> Loader::next(std::uint64_t& ticket, Reading reading) {
  if (ticket == kEnded) return std::nullopt;
  const double asked = engine::steady_seconds();
  const bool goes_on = ticket != 0;
  if (!goes_on) ticket = bind();
  std::optional<Value> batch;
  try {
    batch = step(ticket, reading);
  } catch (...) {
    if (in_forked_child()) throw;
    fail(std::exchange(ticket, kEnded), std::current_exception());
  }
  recorder_.add_step(asked, goes_on);
  if (!batch && reading == Reading::kTake) ticket = kEnded;
  return batch;
}

std::uint64_t Loader::bind() {
  follow_buffers();
  const Lock held = lock();
  if (closed_) throw_invalidated(true);
  leave_early(held);
  current_ = std::exchange(coming_, coming_.start_of(coming_.epoch + 1));
  needs_start_ = true;
  unwanted_ = 0;
  last_step_ = {};
  return running_ = ++tickets_;
}

std::optional<Value> Loader::step(std::uint64_t ticket, Reading reading) {
  for (;;) {
    Lock held = lock();
    if (skipped_out_ == ticket) return std::nullopt;
    if (running_ != ticket) throw_invalidated(closed_);
    if (needs_start_) {
      const Position position = current_;
      held.unlock();
      start(ticket, position);
      continue;
    }
    const std::shared_ptr<Feeder> feeder = feeder_;
    if (runtime_->channel) runtime_->channel->check(run_, current_.batches);
    std::optional<Delivery> peeked = std::exchange(peeked_, std::nullopt);
    held.unlock();

    Delivery delivery = peeked ? std::move(*peeked) : next_from(*feeder);
    recorder_.add(std::exchange(delivery.measurements, {}));

    held.lock();
    if (running_ != ticket) throw_invalidated(closed_);
    // set_epoch() with the running epoch was meant for this loop, since it has gone on.
    if (coming_.epoch == current_.epoch) coming_ = current_.start_of(current_.epoch + 1);
    if (needs_start_ || pass_over(delivery.facts)) continue;
    const bool is_step = delivery.facts.size > 0;
    const bool goes_on = !is_step && carry_skip(delivery.facts.after);
    const bool takes = goes_on || reading == Reading::kTake;
    if (takes) {
      count(delivery.facts);
    } else {
      peeked_ = delivery;
    }
    if (is_step) {
      const Value valid = options_.uneven == Uneven::kMask ? mask_of(delivery.facts) : Value();
      if (takes) {
        current_ = delivery.facts.after;
        last_columns_ = doubtful_columns(*course_.plan, delivery);
        last_step_ = std::move(delivery.facts);
      }
      if (valid.is_none()) return std::move(delivery.batch);
      held.unlock();
      return Value::tuple({std::move(delivery.batch), feeder->place(valid)});
    }
    if (goes_on) continue;
    if (takes) {
      stop(held, fmt::format("has finished epoch {}", current_.epoch));
      current_ = coming_;
    }
    return std::nullopt;
  }
}

/// Whether `skip` has asked to leave this step out. What an epoch lacks is left out of the next.
bool Loader::pass_over(const StepFacts& facts) {
  if (unwanted_ == 0) return false;
  const bool is_step = facts.size > 0;
  if (is_step) current_ = facts.after;
  Position& behind = is_step ? current_ : coming_;
  behind.skip_steps = is_step ? --unwanted_ : std::exchange(unwanted_, 0);
  behind.skip_size = layout_.rule.full();
  return is_step;
}

/// Takes what a stream has left to skip at its end into the next epoch.
bool Loader::carry_skip(const Position& end) {
  if (end.skip_steps == 0 || end.samples == 0) return false;
  current_ = end.start_of(end.epoch + 1);
  current_.skip_steps = end.skip_steps;
  current_.skip_size = end.skip_size;
  coming_ = end.start_of(end.epoch + 2);
  return needs_start_ = true;
}

void Loader::count(const StepFacts& facts) {
  stats_.steps += facts.size > 0 ? 1 : 0;
  stats_.samples += facts.valid;
  stats_.padded += facts.size - facts.valid;
  stats_.skipped += facts.skipped;
  stats_.dropped += facts.dropped;
  stats_.moved += facts.moved;
  for (std::size_t i = 0; i < facts.sources.size(); ++i) *sources_[i] += facts.sources[i];
}

Value Loader::gather(const Value& outputs) {
  Lock held = lock();
  if (closed_) throw_invalidated(true);
  if (last_step_.size == 0)
    throw Error("gather() takes the outputs of a step, and none was delivered yet");
  const Layout layout = layout_;
  const std::shared_ptr<PeerChannel> channel = runtime_->channel;
  const PeerChannel::Tag tag{run_, PeerChannel::Topic::kGather, gathers_++};
  const auto rank = static_cast<int>(layout.rank);
  std::vector<Contribution> all{
      {rank, last_step_.number - layout.rank, last_step_.size, last_step_.places(), outputs}};
  all[0].has_columns = !last_columns_.empty() && specs_in(outputs) == last_columns_;
  // After the loop every rank has left, and under "allow" some leave before others.
  const auto if_left = running_ == 0                          ? PeerChannel::IfLeft::kKeepWaiting
                       : layout.rule.uneven == Uneven::kAllow ? PeerChannel::IfLeft::kDoWithout
                                                              : PeerChannel::IfLeft::kFail;
  KnownStructures known = structures_;
  const double timeout = ranks_->timeout;
  const bool batched = course_.plan->batch() != engine::kNoStage;
  held.unlock();

  if (layout.rule.world > 1) {
    if (!channel) throw DistributedError("gather() needs ranks that communicate, and these cannot");
    channel->send_to_all(tag, all[0].encode());
    const auto messages =
        channel->receive(channel->peers(), tag, waiter("call gather()", timeout), if_left);
    for (std::size_t i = 0; i < messages.size(); ++i) {
      if (!messages[i]) continue;
      all.push_back(Contribution::decode(channel->peers()[i], *messages[i]));
      if (all.back().step != all[0].step) {
        throw DistributedError(fmt::format("rank {} called gather() at another step than rank {}",
                                           all.back().rank, rank));
      }
    }
    std::ranges::sort(all, {}, &Contribution::rank);
  }
  Value combined = combine(all, batched, known);
  held.lock();
  structures_.merge(known);
  return combined;
}

}  // namespace feedline
