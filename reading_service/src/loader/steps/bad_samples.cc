#include "loader/steps/bad_samples.h"

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"

namespace feedline::loading {
namespace {

/// `missing` is what `missing_field_in` gives, and lists the fields that the sample has.
std::string remedy_for(std::string_view missing) {
  const bool is_from_tar = missing.find("'__key__'") != missing.npos;
  return fmt::format(
      "Ask for a field that the samples have. If they name it differently, {}. If some lack it, "
      "give those a default in a map, or filter them out.",
      is_from_tar ? "as a WebDataset of .jpg and .png files does, give it one name first: "
                    ".map(lambda s: {\"image\": s.get(\"jpg\") or s[\"png\"], ...})"
                  : "give it one name in a map first");
}

/// No map can supply a column that a file lacks, and such a message has a remedy of its own.
bool is_about_a_file(std::string_view message) {
  return message.find("the file has no column ") != message.npos;
}

/// The rest of `message` from where it says that a field is missing, if it does. Such a sample is
/// more likely sound than not. Only the text of an error survives every way that it travels.
std::string_view missing_field_in(std::string_view message) {
  for (const char* words : {"has no field ", "has no item ", "has no column "}) {
    if (const std::size_t at = message.find(words); at != message.npos) return message.substr(at);
  }
  return {};
}

}  // namespace

void raise_bad_sample(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const DataError& bad) {
    if (is_about_a_file(bad.problem())) throw;
    if (const std::string_view missing = missing_field_in(bad.problem()); !missing.empty()) {
      throw bad.advise(remedy_for(missing));
    }
    // Only an error about a whole batch names no sample.
    if (bad.where().empty() || !bad.skippable()) throw;
    throw bad.advise("Pass on_error=\"skip\" to DataLoader to leave such samples out.");
  }
}

void SkipLog::add(const std::exception_ptr& error, std::uint64_t read) {
  constexpr std::uint64_t kBadLuck = 100;
  constexpr std::size_t kMostHeld = 1000;
  last_ = message_of(error);
  if (++count_ > max_count_ && !max_share_) {
    throw DataError::verbatim(fmt::format(
        "more than max_errors={} samples were bad in this epoch. The last: {}", max_count_, last_));
  }
  const std::string_view missing = missing_field_in(last_);
  if (!missing.empty() && !std::exchange(warned_of_field_, true)) {
    warn(fmt::format("on_error=\"skip\" leaves out samples that may be sound: one only {}. {}",
                     missing, is_about_a_file(last_) ? "" : remedy_for(missing)));
  }
  if (count_ > kBadLuck) check_share(read);
  if (messages_.size() == kMostHeld) {
    for (const std::string& message : std::exchange(messages_, {})) log(Notice::kSkipped, message);
  }
  messages_.push_back("skipped " + last_);
}

void SkipLog::check_share(std::uint64_t read) const {
  if (!max_share_ || static_cast<double>(count_) <= *max_share_ * static_cast<double>(read) + 1e-9)
    return;
  throw DataError::verbatim(
      fmt::format("{} of {} samples were bad in this epoch, which is more than the share "
                  "max_errors={}. The last: {}",
                  count_, read, *max_share_, last_));
}

std::pair<std::uint64_t, std::vector<std::string>> SkipLog::take() {
  return {count_ - std::exchange(taken_, count_), std::exchange(messages_, {})};
}

}  // namespace feedline::loading
