#include "feedline/pipes/internal/task_context.h"

#include <fmt/core.h>

#include <new>
#include <string_view>
#include <typeinfo>

#include "feedline/core/errors.h"

namespace feedline::engine {

Call::Setting call_setting(const Plan& plan, StageId stage, std::uint64_t key, std::uint64_t epoch,
                           Allocator& allocator) {
  return {.key = derive(key, static_cast<std::uint64_t>(plan[stage].traits().randomness)),
          .first_stream = plan[stage].first_stream,
          .allocator = &allocator,
          .tensors = plan.options().tensors,
          .cached = plan[stage].cached,
          .epoch = epoch};
}

std::exception_ptr blame(const std::exception_ptr& error, const Plan& plan, StageId stage, int rank,
                         const Origin& origin, const Column& column) {
  const std::string place = fmt::format("stage {}, rank {}", plan[stage].traits().name, rank);
  const auto sample_and_place = [&] {
    const std::string sample = plan.describe(origin, column);
    return sample.empty() ? place : fmt::format("{} ({})", sample, place);
  };
  try {
    std::rethrow_exception(error);
  } catch (const DataError& bad) {
    return std::make_exception_ptr(bad.place(plan.describe(origin, column), place));
  } catch (const ForeignError& foreign) {
    if (!foreign.skippable()) throw;
    if (!foreign.context().empty()) return error;
    ForeignError placed = foreign;
    placed.set_context(sample_and_place());
    return std::make_exception_ptr(placed);
  } catch (const TypeError& wrong) {
    // A user's own subclass keeps its type, and the first stage to be named is the right one.
    constexpr std::string_view kLead = "\nRaised for ";
    const std::string_view message = wrong.what();
    if (typeid(wrong) != typeid(TypeError) || message.find(kLead) != std::string_view::npos)
      return error;
    return std::make_exception_ptr(
        TypeError(fmt::format("{}{}{}.", message, kLead, sample_and_place())));
  } catch (const Error&) {
    throw;
  } catch (const Cancelled&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {
    return error;
  }
}

TaskContext::TaskContext(const Plan& plan, StageId stage, const Task& task, Allocator& allocator,
                         Progress* progress, TaskMemory* load)
    : plan_(plan),
      stage_(stage),
      task_(task),
      progress_(progress),
      memory_(load),
      setting_(engine::call_setting(plan, stage, task.key, task.epoch, allocator)) {}

std::uint64_t TaskContext::key(std::uint64_t pass) const noexcept {
  if (plan_[stage_].fixed_order && plan_[stage_].traits().randomness == Randomness::kOrder) {
    const Call::Setting first =
        engine::call_setting(plan_, stage_, epoch_key(0, 0), 0, allocator());
    return derive(derive(first.key, first.first_stream), 0);
  }
  return derive(derive(setting_.key, setting_.first_stream), pass);
}

std::exception_ptr TaskContext::blame(const std::exception_ptr& error, const Origin& origin,
                                      const Column& column) const {
  return engine::blame(error, plan_, stage_, task_.rank, origin, column);
}

const std::exception_ptr& TaskMemory::put_off() {
  static const std::exception_ptr marker = std::make_exception_ptr(Cancelled());
  return marker;
}

bool TaskContext::must_wait() const noexcept {
  const Allowance& allowance = task_.allowance;
  return memory_ != nullptr &&
         (memory_->paused || (allowance.can_wait && allowance.budget->is_spent()));
}

bool TaskContext::weigh(Sample& sample) const {
  const auto before = static_cast<std::int64_t>(sample.bytes());
  sample.weigh();
  if (memory_ == nullptr) return false;
  const Allowance& allowance = task_.allowance;
  const std::int64_t change = static_cast<std::int64_t>(sample.bytes()) - before;
  memory_->grown += change;
  const std::int64_t added = memory_->grown - memory_->base;
  if (memory_->divisible && !memory_->paused) {
    memory_->paused = std::cmp_greater(added, allowance.pause_at);
    if (memory_->paused) memory_->base = memory_->grown - change;
    return memory_->paused;
  }
  const std::int64_t step = allowance.shared ? * allowance.shared += change : added;
  if (std::cmp_less_equal(step, allowance.limit)) return false;
  if (allowance.budget && !allowance.budget->is_confirmed()) return false;
  throw OverBudget(
      allowance.limit,
      fmt::format("Stage {} has made {} for one step of rank {} so far. Use a smaller "
                  "batch_size, or smaller samples.",
                  plan_[stage_].traits().name, in_units(static_cast<double>(step)), task_.rank));
}

std::size_t TaskContext::end_of_step(std::size_t index, std::size_t count) const noexcept {
  if (task_.steps.size() == count) return index + 1;
  std::size_t end = 0;
  for (const StepSpec& step : task_.steps) {
    end += step.size;
    if (end > index) break;
  }
  return std::clamp(end, index + 1, count);
}

void TaskContext::put_off(std::span<Sample> samples) const {
  memory_->paused = true;
  for (Sample& sample : samples) {
    if (sample.good()) sample.error = TaskMemory::put_off();
  }
}

std::vector<OutputSlot> TaskContext::slots(std::size_t count) const {
  std::vector<OutputSlot> slots;
  const auto& placement = plan_.placement();
  if (!placement || placement->stage != stage_) return slots;
  const auto add_rows = [&](const std::vector<OutputSlot>& batch) {
    for (std::int64_t row = 0; row < batch[0].tensor.shape()[0]; ++row) {
      for (const auto& [tensor, column] : batch) slots.push_back({tensor.row(row), column});
    }
  };
  if (!task_.destination.empty()) add_rows(task_.destination);
  for (const StepSpec& step : task_.steps)
    add_rows(placement->allocate(step.size, batch_allocator()));
  if (slots.size() != count * placement->outputs.size()) slots.clear();
  return slots;
}

}  // namespace feedline::engine
