#include "fuzz/target.h"

#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>

namespace feedline::fuzz {
namespace {

constexpr std::string_view kSeparator = "\xfa<>\xfb";

std::vector<const Target*>& registry() {
  static std::vector<const Target*> all;
  return all;
}

}  // namespace

Target::Target(const char* name, bool (*run)(std::string_view), Seeds (*seeds)()) noexcept
    : name(name), run(run), seeds(seeds) {
  registry().push_back(this);
}

const std::vector<const Target*>& targets() { return registry(); }

Seeds fixtures_in(std::string_view folder, std::string_view prefix) {
  namespace fs = std::filesystem;
  const fs::directory_iterator entries(fs::path(FEEDLINE_FIXTURES) / "data" / folder);
  Seeds seeds;
  for (const fs::path& path : std::set<fs::path>(begin(entries), end(entries))) {
    if (!path.filename().native().starts_with(prefix)) continue;
    std::ifstream stream(path, std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(stream), std::istreambuf_iterator<char>());
  }
  return seeds;
}

std::uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<std::uint8_t>(input.front());
  input.remove_prefix(1);
  return byte;
}

std::vector<std::string_view> split(std::string_view input) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0; (end = input.find(kSeparator)) != input.npos;) {
    pieces.push_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  pieces.push_back(input);
  return pieces;
}

std::string join(const std::vector<std::string>& pieces) {
  std::string input;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) input += kSeparator;
    input += piece;
  }
  return input;
}

}  // namespace feedline::fuzz
