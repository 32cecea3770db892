#include "files/file_runs.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "engine/read_each.h"
#include "feedline/core/errors.h"
#include "feedline/io/internal/overlap.h"
#include "files/file_names.h"

namespace feedline::engine {
namespace {

/// A file whose reads are left for its owner to verify.
class Unverified final : public io::File {
 public:
  /// Without `hints`, a server is not asked for bytes that a helper will ask for too.
  Unverified(const io::File& file, bool hints) : file_(file), hints_(hints) {}

  void read_at(std::uint64_t offset, std::span<std::byte> out) const override {
    file_.read_unverified(offset, out);
  }

  void visit(std::uint64_t offset, std::size_t size, const Look& look) const override {
    file_.visit(offset, size, look);
  }

  void expect(std::uint64_t offset, std::size_t size) const override {
    if (hints_) file_.expect(offset, size);
  }

 private:
  const io::File& file_;
  bool hints_;
};

/// Null unless `file` has changed.
std::exception_ptr change_of(const io::File& file) {
  try {
    file.verify();
    return nullptr;
  } catch (const DataError&) {
    return std::current_exception();
  }
}

/// One task's reads from a source's files.
class FileReads {
 public:
  using Open = std::function<io::OpenFile(std::uint32_t)>;
  using Read = std::function<Value(std::size_t, const io::File&)>;

  FileReads(const TaskContext& context, Samples& samples, const Open& open, const Read& read)
      : context_(context), samples_(samples), open_(open), read_(read), kept_(samples.size()) {}

  /// For the task's own thread, in order.
  Value read(std::size_t index) {
    if (!run_ || file_of(index) != file_of(run_begin_)) {
      end_run();
      run_ = open_(file_of(index));
      run_begin_ = index;
      kept_[index] = run_.kept();
    }
    run_end_ = index + 1;
    return read_(index, Unverified(*run_, run_.kept() != nullptr || !has_helpers_));
  }

  /// For any thread.
  Value read_early(std::size_t index) {
    const io::OpenFile file = open_(file_of(index));
    kept_[index] = file.kept();
    if (file.kept() != nullptr) return read_(index, Unverified(*file, false));
    Value value;
    try {
      value = read_(index, Unverified(*file, false));
    } catch (const DataError&) {
      file->verify();
      throw;
    }
    file->verify();
    return value;
  }

  /// Checks the files that have not been, once all is read.
  void finish() {
    end_run();
    std::vector<bool> seen;
    std::vector<std::size_t> firsts;
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      if (kept_[i] == nullptr) continue;
      if (file_of(i) >= seen.size()) seen.resize(2 * std::size_t{file_of(i)} + 1);
      if (!seen[file_of(i)]) firsts.push_back(i);
      seen[file_of(i)] = true;
    }
    std::vector<std::exception_ptr> changes(firsts.size());
    io::call_overlapped(firsts.size(),
                        [&](std::size_t i) { changes[i] = change_of(*kept_[firsts[i]]); });
    for (std::size_t i = 0; i < firsts.size(); ++i) fail(changes[i], file_of(firsts[i]), samples_);
  }

 private:
  std::uint32_t file_of(std::size_t index) const { return samples_[index].origin.file; }

  void end_run() {
    const io::OpenFile file = std::exchange(run_, {});
    if (!file || file.kept() != nullptr) return;
    fail(change_of(*file), file_of(run_begin_),
         std::span(samples_).subspan(run_begin_, run_end_ - run_begin_));
  }

  /// Gives `change`, if any, to those of `samples` that come from `file`. It also explains any
  /// other error.
  void fail(const std::exception_ptr& change, std::uint32_t file, std::span<Sample> samples) const {
    if (!change) return;
    for (Sample& sample : samples) {
      if (sample.origin.file != file) continue;
      sample.value = {};
      sample.error = context_.blame(change, sample.origin, {});
    }
  }

  const TaskContext& context_;
  Samples& samples_;
  const Open& open_;
  const Read& read_;
  bool has_helpers_ = io::Helpers::current() != nullptr;
  /// By sample: the kept file that was opened for it, if any.
  std::vector<const io::File*> kept_;
  /// The file that the task's own thread is in, and the samples that it has read there.
  io::OpenFile run_;
  std::size_t run_begin_ = 0;
  std::size_t run_end_ = 0;
};

}  // namespace

kind::Source reading(const std::vector<io::FileInfo>& files, std::optional<TensorSpec> output) {
  return {.output = std::move(output),
          .fetches = std::ranges::any_of(files, io::is_url, &io::FileInfo::path),
          .names = names_of(files)};
}

void read_from_files(const TaskContext& context, Samples& samples, const FileReads::Open& open,
                     const FileReads::Read& read) {
  FileReads reads(context, samples, open, read);
  read_each(
      context, samples, {}, [&](std::size_t i) { return reads.read(i); },
      [&](std::size_t i) { return reads.read_early(i); });
  reads.finish();
}

}  // namespace feedline::engine
