// A zip's directory and members.

#include <fstream>
#include <iterator>

#include "fuzz/files.h"
#include "fuzz/target.h"
#include "zip/archive.h"

namespace feedline::fuzz {
namespace {

bool run_zip(std::string_view input) {
  try {
    const io::ZipArchive archive(file_of(input, "input.zip"));
    for (std::uint64_t index = 0; index < archive.size(); ++index) {
      const io::ZipMember member = archive[index];
      require(archive.read(member.name, 1U << 16U).size() == member.size,
              "a member has the size that the directory gives");
    }
    return archive.size() > 0;
  } catch (const DataError&) {
    return false;
  }
}

Seeds zip_seeds() {
  std::ifstream stream(FEEDLINE_FIXTURES "/data/images.zip", std::ios::binary);
  return {std::string(std::istreambuf_iterator<char>(stream), {})};
}

const Target kZip("zip", run_zip, zip_seeds);

}  // namespace
}  // namespace feedline::fuzz
