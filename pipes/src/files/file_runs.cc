#include "files/file_runs.h"

#include <algorithm>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"
#include "files/file_names.h"

namespace feedline::engine {
namespace {

/// A file whose reads are left for its owner to verify.
class Unverified final : public io::File {
 public:
  explicit Unverified(const io::File& file) : file_(file) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    file_.read_unverified(offset, out);
  }

  void visit(std::uint64_t offset, std::size_t size, const Look& look) const override {
    file_.visit(offset, size, look);
  }

  void expect(std::uint64_t offset, std::size_t size) const override { file_.expect(offset, size); }

 private:
  const io::File& file_;
};

/// If `file` has changed, those of `samples` fail that come from it, the file at `place`.
void verify(const TaskContext& context, const io::File& file, std::uint32_t place,
            std::span<Sample> samples) {
  try {
    file.verify();
  } catch (const DataError&) {
    // The change also explains any other error.
    for (Sample& sample : samples) {
      if (sample.origin.file != place) continue;
      sample.value = {};
      sample.error = context.blame(std::current_exception(), sample.origin, {});
    }
  }
}

}  // namespace

kind::Source reading(const std::vector<io::FileInfo>& files, std::optional<TensorSpec> output) {
  return {.output = std::move(output),
          .fetches = std::ranges::any_of(files, io::is_url, &io::FileInfo::path),
          .names = names_of(files)};
}

void read_from_files(const TaskContext& context, Samples& samples,
                     const std::function<std::unique_ptr<io::File>(std::uint32_t file)>& open,
                     const std::function<Value(std::size_t index, const io::File& file)>& read) {
  const io::InterruptScope scope([&] { context.check_cancelled(); });
  for (std::size_t begin = 0, end = 0; begin < samples.size(); begin = end) {
    while (end < samples.size() && samples[end].origin.file == samples[begin].origin.file) ++end;
    const auto run = std::span(samples).subspan(begin, end - begin);
    std::unique_ptr<io::File> file;
    context.each(run, {}, [&](Sample& sample, std::size_t i) {
      if (!file) file = open(sample.origin.file);
      sample.value = read(begin + i, Unverified(*file));
    });
    if (file) verify(context, *file, run.front().origin.file, run);
  }
}

void read_from_files(const TaskContext& context, Samples& samples, const io::KeptFiles& files,
                     const std::function<Value(std::size_t index, const io::File& file)>& read) {
  std::vector<bool> seen(files.files().size());
  std::vector<std::pair<std::uint32_t, const io::File*>> used;
  context.each(samples, {}, [&](Sample& sample, std::size_t i) {
    const std::uint32_t place = sample.origin.file;
    const io::File* const kept = files.get(place);
    if (kept == nullptr) {
      sample.value = read(i, *io::open_file(files.files()[place]));
      return;
    }
    if (!seen[place]) used.emplace_back(place, kept);
    seen[place] = true;
    sample.value = read(i, Unverified(*kept));
  });
  for (const auto& [place, file] : used) verify(context, *file, place, samples);
}

}  // namespace feedline::engine
