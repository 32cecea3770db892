#include "loader/bad_samples.h"

#include <fmt/core.h>

#include <string_view>

#include "feedline/core/errors.h"

namespace feedline::loading {
namespace {

constexpr const char* kMissingFieldRemedy =
    "Ask for a field that the samples have. If they name it differently, as a WebDataset of .jpg "
    "and .png files does, give it one name first: "
    ".map(lambda s: {\"image\": s.get(\"jpg\") or s[\"png\"], ...}). If some lack it, give those "
    "a default in a map, or filter them out.";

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
    if (!missing_field_in(bad.problem()).empty()) throw bad.advise(kMissingFieldRemedy);
    // Only an error about a whole batch names no sample.
    if (bad.where().empty() || !bad.skippable()) throw;
    throw bad.advise("Pass on_error=\"skip\" to DataLoader to leave such samples out.");
  }
}

void SkipLog::add(const std::exception_ptr& error) {
  if (++count_ > most_) {
    throw DataError::verbatim(
        fmt::format("more than max_errors={} samples were bad in this epoch. The last: {}", most_,
                    message_of(error)));
  }
  messages_.push_back(message_of(error));
}

}  // namespace feedline::loading
