// A zip's directory and members.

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

const Target kZip("zip", run_zip, [] { return fixtures_in("", "images.zip"); });

}  // namespace
}  // namespace feedline::fuzz
