#include "tar/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <stdexcept>

#include "tar/members.h"
#include "text/strings.h"

namespace feedline::io {
namespace {

/// Takes the first of "jpg;png" off it.
std::string_view take_choice(std::string_view& choices) {
  const std::string_view first = choices.substr(0, choices.find(';'));
  choices.remove_prefix(std::min(first.size() + 1, choices.size()));
  return first;
}

/// Which of `extensions` is the earliest of `choices`.
template <class Text>
std::optional<std::size_t> choose(std::string_view choices, std::span<const Text> extensions,
                                  const WebDatasetOptions& options) {
  while (!choices.empty()) {
    const std::string_view choice = take_choice(choices);
    for (std::size_t i = 0; i < extensions.size(); ++i) {
      if (extensions[i] == choice || unpacked_extension(extensions[i], options) == choice) return i;
    }
  }
  return std::nullopt;
}

std::string all_members(const MemberNames& names) {
  return fmt::format("{}.{}", names.key, fmt::join(names.extensions, ", " + names.key + "."));
}

}  // namespace

WebDatasetOptions with_checked_fields(WebDatasetOptions options) {
  std::vector<std::string> taken{"__key__"};
  for (auto& [name, choices] : options.fields) {
    if (std::ranges::count(taken, name) > 0) {
      throw std::invalid_argument(
          fmt::format("fields cannot have '{}': a sample has it already", name));
    }
    taken.push_back(name);
    std::vector<std::string> plain;
    for (std::string_view rest = choices; plain.empty() || !rest.empty();) {
      plain.push_back(lower_case(trim(take_choice(rest), " .")));
      if (!plain.back().empty() && plain.back().find_first_of(",/*") == std::string::npos) continue;
      throw std::invalid_argument(
          fmt::format("fields['{}'] must be extensions with semicolons between them, as in "
                      "'jpg;png', but got '{}'",
                      name, choices));
    }
    choices = fmt::format("{}", fmt::join(plain, ";"));
  }
  return options;
}

bool may_give_a_field(std::string_view extension, const WebDatasetOptions& options) {
  return options.fields.empty() || std::ranges::any_of(options.fields, [&](const auto& field) {
           return choose<std::string_view>(field.second, {&extension, 1}, options).has_value();
         });
}

std::vector<std::size_t> members_of_fields(const FileInfo& file, const MemberNames& names,
                                           const WebDatasetOptions& options) {
  std::vector<std::size_t> places;
  for (const auto& [name, choices] : options.fields) {
    const auto place = choose<std::string>(choices, names.extensions, options);
    if (!place) {
      throw DataError(fmt::format("the field '{}' needs a member with one of the extensions {}, "
                                  "but the sample has only {}",
                                  name, choices, all_members(names)),
                      sample_place(file, names.key));
    }
    const std::string& extension = names.extensions[*place];
    if (std::ranges::count(names.extensions, extension) > 1) {
      throw second_member(name).at(member_place(file, names.key, extension));
    }
    places.push_back(*place);
  }
  return places;
}

std::string describe_member(const FileInfo& file, const MemberNames& names,
                            std::optional<std::string_view> field,
                            const WebDatasetOptions& options) {
  if (!field && options.fields.empty()) return sample_place(file, names.key);
  std::string_view choices = options.fields.empty() ? *field : "";
  for (const auto& [name, own] : options.fields) {
    if (name == field) choices = own;
  }
  const auto place = choose<std::string>(choices, names.extensions, options);
  if (place) return member_place(file, names.key, names.extensions[*place]);
  return fmt::format("{}, of the members {}", sample_place(file, names.key), all_members(names));
}

}  // namespace feedline::io
