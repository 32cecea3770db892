// The indexes that earlier releases saved are still used as they are, and still mean the same.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstring>
#include <iterator>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/folder_index.h"
#include "feedline/io/internal/parquet.h"
#include "feedline/io/internal/paths.h"
#include "feedline/io/internal/text_index.h"
#include "feedline/io/internal/webdataset.h"
#include "index/index_cache.h"
#include "support/scratch_folder.h"

namespace feedline::io {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// A saved index holds the times at which its files last changed, which no copy can keep. This
/// gives it those of the copy, and leaves it alone otherwise.
class EarlierIndex : public ::testing::Test {
 protected:
  void SetUp() override {
    fs::copy(FEEDLINE_FIXTURES "/data", folder / "data", fs::copy_options::recursive);
    const timespec times[] = {{1, 0}, {1, 0}};
    for (const auto& entry : fs::recursive_directory_iterator(folder / "data")) {
      ASSERT_EQ(utimensat(AT_FDCWD, entry.path().c_str(), times, 0), 0);
    }
    setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);
  }
  void TearDown() override { unsetenv("XDG_CACHE_HOME"); }

  RowReader load(const std::string& format) {
    format_ = format;
    block_ = contents_of(FEEDLINE_FIXTURES "/indexes/" + format);
    table_ = Table::from_block(Buffer::copy_of(block_));
    if (!table_) throw std::runtime_error("the fixture is taken to be damaged");
    return table_->summary();
  }

  void restamp(std::string_view stamp, const std::string& path) {
    const std::string before = RowWriter().text(stamp).bytes();
    const std::string after = RowWriter().text(stamp_of(path)).bytes();
    block_.replace(block_.find(before), before.size(), after);
    // The last three words are the summary's end, the number of rows, and the checksum.
    std::uint64_t words[3];
    char* const tail = block_.data() + block_.size() - sizeof words;
    std::memcpy(words, tail, sizeof words);
    words[0] += after.size() - before.size();
    std::memcpy(tail, words, sizeof words);
    words[2] = Digest().add_text({block_.data(), block_.size() - sizeof words[2]}).value();
    std::memcpy(tail, words, sizeof words);
  }

  /// Returns a second name for the index, which a new one would not have.
  std::string install(const FileInfo& file, const std::string& variant = "") const {
    const std::string name = Digest().add_text(fs::canonical(file.path).native()).hex() + variant;
    fs::create_hard_link(folder.write("feedline/indexes/" + name + "." + format_, block_),
                         folder / "installed");
    return folder / "installed";
  }

  testing::ScratchFolder folder;

 private:
  std::string format_;
  std::string block_;
  TablePtr table_;
};

TEST_F(EarlierIndex, ATarIndexOfVersion1IsUsed) {
  const FileInfo tar = find_paths({folder / "data/samples.tar"}).front();
  restamp(load("tar1").text(), tar.path);
  const std::string installed = install(tar);

  const TarIndex index = TarIndex::open({tar}).front();
  EXPECT_EQ(fs::hard_link_count(installed), 2U);
  ASSERT_EQ(index.size(), 6U);
  for (int n = 0; n < 6; ++n) {
    const Value expected = Dict{{"__key__", std::to_string(n)}, {"cls", n}, {"txt", "shared"}};
    EXPECT_EQ(index.read(n, tar, *open_file(tar), {}), expected);
  }
}

TEST_F(EarlierIndex, ATextIndexOfVersion1IsUsed) {
  const FileInfo csv = find_paths({folder / "data/table.csv"}).front();
  restamp(load("text1").text(), csv.path);
  // The name also has a hash of the options.
  const std::string installed = install(csv, ".4ce80a235b86bc37");

  const TextIndex index = TextIndex::open({csv}, text_format(CsvOptions{})).front();
  EXPECT_EQ(fs::hard_link_count(installed), 2U);
  const RecordReaderPtr stream = read_csv(csv, {});
  ASSERT_EQ(index.size(), 6U);
  for (std::uint64_t n = 0; n < 6; ++n) {
    const Record record = stream->next().value();
    EXPECT_EQ(index.read(index.locate(n), *open_file(csv)), stream->parse(record));
    EXPECT_EQ(index.locate(n).line, record.number);
  }
}

TEST_F(EarlierIndex, AParquetIndexOfVersion1IsUsed) {
  const FileInfo file = find_paths({folder / "data/table.parquet"}).front();
  restamp(load("parquet1").text(), file.path);
  const std::string installed = install(file);

  const ParquetIndex index = ParquetIndex::open({file}).front();
  EXPECT_EQ(fs::hard_link_count(installed), 2U);
  fs::remove_all(folder / "feedline");
  const ParquetIndex fresh = ParquetIndex::open({file}).front();
  EXPECT_EQ(index.rows(), fresh.rows());
  EXPECT_EQ(RowGroup(index, file, 1, {}).footer(), RowGroup(fresh, file, 1, {}).footer());
}

TEST_F(EarlierIndex, AZipIndexOfVersion1IsUsed) {
  const FileInfo zip = find_paths({folder / "data/images.zip"}).front();
  restamp(load("zip1").text(), zip.path);
  const std::string installed = install(zip);

  const FileTree tree(zip.path);
  EXPECT_EQ(fs::hard_link_count(installed), 2U);
  for (const char* name : {"cat/0.pgm", "dog/1.pgm"}) {
    EXPECT_EQ(tree.read(name, 1000).view(), contents_of(folder / "data/images/" + name));
  }
}

TEST_F(EarlierIndex, AFolderIndexOfVersion1IsUsed) {
  const FileInfo root = find_paths({folder / "data/images"}).front();
  RowReader summary = load("folder1");
  summary.number();
  for (std::uint64_t classes = summary.number(); classes > 0; --classes) summary.text();
  while (!summary.at_end()) {
    const std::string path = join_path(root.path, summary.text());
    restamp(summary.text(), path);
  }
  const std::string installed = install(root);

  const FolderIndex index(root);
  EXPECT_EQ(fs::hard_link_count(installed), 2U);
  EXPECT_EQ(index.classes(), (std::vector<std::string>{"cat", "dog"}));
  ASSERT_EQ(index.size(), 4U);
  EXPECT_EQ(index[2].key, "dog/0.pgm");
  EXPECT_EQ(index[2].label, 1);
}

}  // namespace
}  // namespace feedline::io
