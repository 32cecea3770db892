// Saved indexes whose checksum is right, whatever else is wrong with them.

#include <fmt/core.h>

#include <filesystem>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/folder_index.h"
#include "feedline/io/internal/parquet.h"
#include "feedline/io/internal/text_index.h"
#include "feedline/io/internal/webdataset.h"
#include "fuzz/files.h"
#include "fuzz/target.h"
#include "index/index_cache.h"
#include "zip/archive.h"

namespace feedline::fuzz {
namespace {

enum IndexKind : std::uint8_t {
  kBareTable,
  kOfTar,
  kOfFolder,
  kOfText,
  kOfZip,
  kOfParquet,
  kIndexKinds
};

/// A file of each kind, and a folder of images.
struct Indexed {
  Indexed() {
    std::string members = tar_member("a.cls", "7") + tar_member("a.txt", "text") +
                          tar_member("b.bin", "", '1', "a.txt") + tar_end();
    tar = file_of(members, "indexed.tar");
    csv = file_of("x,y\n1,2\n", "indexed.csv");
    // It has one member and no directory or footer, so only a saved index opens it.
    bare = file_of("PK\3\4" + std::string(26, '\0') + "data", "indexed.bin");
    for (const char* key : {"cat/1.jpg", "cat/2.jpg", "dog/1.png"}) {
      folder().write(fmt::format("images/{}", key), key);
    }
    root = {.path = folder() / "images", .name = "images", .folder = true};
  }

  static std::string saved(const io::FileInfo& file, std::string_view format) {
    const std::string real = std::filesystem::canonical(file.path);
    return fmt::format("feedline/indexes/{}.{}", Digest().add_text(real).hex(), format);
  }

  io::FileInfo tar;
  io::FileInfo csv;
  io::FileInfo bare;
  io::FileInfo root;
};

const Indexed& indexed() {
  static const Indexed files;
  return files;
}

std::string with_checksum(std::string block) {
  const std::uint64_t checksum = Digest().add_text(block).value();
  return block.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

/// The pieces are the rows, and the last is the summary after `stamp`.
std::string table_of(std::string_view input, std::string_view stamp) {
  const auto rows = split(input);
  std::string block;
  std::vector<std::uint64_t> words;
  for (const std::string_view& row : rows) {
    if (&row == &rows.back()) block += stamp;
    words.push_back(block.append(row).size());
  }
  words.push_back(rows.size() - 1);
  block.append(reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]);
  return with_checksum(block);
}

bool open_table(std::string_view input) {
  const auto table = io::Table::from_block(Buffer::copy_of(with_checksum(std::string(input))));
  for (std::uint64_t i = 0; table && i <= table->size(); ++i) {
    for (io::RowReader row = (*table)[i]; !row.at_end();) row.text();
  }
  return table != nullptr;
}

io::FileInfo with_index(io::FileInfo file, std::string_view format, std::string_view input) {
  folder().write(Indexed::saved(file, format),
                 table_of(input, io::RowWriter().text(io::stamp_of(file.path)).bytes()));
  return file;
}

bool open_tar_index(std::string_view input) {
  const io::FileInfo tar = with_index(indexed().tar, "tar1", input);
  const io::TarIndex index = io::TarIndex::open({tar}).front();
  const auto file = io::open_file(tar);
  for (std::uint64_t sample = 0; sample < index.size(); ++sample) {
    index.names(sample);
    index.read(sample, tar, *file, {.max_record_bytes = 1U << 16U});
  }
  return index.digest() == 1;
}

bool open_folder_index(std::string_view input) {
  folder().write(Indexed::saved(indexed().root, "folder1"), table_of(input, ""));
  const io::FolderIndex index(indexed().root);
  for (std::uint64_t i = 0; i < index.size(); ++i) {
    require(static_cast<std::uint64_t>(index[i].label) < index.classes().size(),
            "a label is a place in the list of classes");
  }
  return index.digest() == 1;
}

bool open_text_index(std::string_view input) {
  // The name starts with the hash of the default options.
  const io::FileInfo csv = with_index(indexed().csv, "4ce80a235b86bc37.text1", input);
  const io::TextIndex index = io::TextIndex::open({csv}, io::text_format(io::CsvOptions{})).front();
  const auto file = io::open_file(csv);
  for (std::uint64_t record = 0; record < index.size(); ++record) {
    index.expect(record);
    index.read(index.locate(record), *file);
  }
  return index.digest() == 1;
}

bool open_zip_index(std::string_view input) {
  const io::ZipArchive archive(with_index(indexed().bare, "zip1", input));
  for (std::uint64_t i = 0; i < archive.size(); ++i) archive.read(archive[i].name, 1U << 16U);
  return true;
}

bool open_parquet_index(std::string_view input) {
  const io::FileInfo file = with_index(indexed().bare, "parquet1", input);
  const io::ParquetIndex index = io::ParquetIndex::open({file}).front();
  if (index.damage()) return false;
  index.schema();
  for (std::size_t number = 0, count = index.rows().size(); number < count; ++number) {
    io::RowGroup group(index, file, number, {});
    std::vector<std::byte> bytes(group.size());
    group.read_at(0, bytes);
  }
  return true;
}

/// An input is taken if its index is used, and not built again. The seeds' digest tells.
bool run_index(std::string_view input) {
  const int kind = take_byte(input) % kIndexKinds;
  try {
    if (kind == kBareTable) return open_table(input);
    if (kind == kOfText) return open_text_index(input);
    if (kind == kOfZip) return open_zip_index(input);
    if (kind == kOfParquet) return open_parquet_index(input);
    return kind == kOfTar ? open_tar_index(input) : open_folder_index(input);
  } catch (const DataError&) {
    return false;
  }
}

Seeds index_seeds() {
  using Row = io::RowWriter;
  const auto seed = [](IndexKind kind, const std::vector<std::string>& pieces) {
    return static_cast<char>(kind) + join(pieces);
  };
  std::string bare = table_of(join({Row().text("a").bytes(), "", Row().text("bc").bytes()}), "");
  bare.resize(bare.size() - sizeof(std::uint64_t));
  // A file that is missing counts as empty and dated 1970.
  const std::string image = Row().text("cat/0.jpg").number(1).number(0).text("0.0").bytes();
  const std::string layout = Row().number(',').number(0).number(2).text("x,y").bytes();
  // A row group of one chunk, which has 4 bytes from byte 30 on.
  const std::string group("\x19\x1c\x3c\x66\x08\x16\x08\x26\x3c\0\0\0", 12);
  const Row member =
      Row().text("a").number(0).number(0).number(0).number(4).number(4).number(0xadf3f363);
  return {
      seed(kBareTable, {bare}),
      seed(kOfZip, {member.bytes(), ""}),
      seed(kOfParquet,
           {Row().number(3).text(group).bytes(), Row().text(std::string(1, '\0')).bytes()}),
      seed(kOfText, {Row().number(7).number(8).number(2).bytes(),
                     Row().number(1).number(1).text(layout).text("").text("").text("").bytes()}),
      seed(kOfTar, {Row().text("a").text("cls").number(0).number(512).number(1).bytes(),
                    Row().text("b").text("txt").number(1).number(1024).number(4).bytes(),
                    Row().number(1).text("").text("").bytes()}),
      seed(kOfFolder,
           {image, image,
            Row().number(1).number(2).text("cat").text("dog").text("gone").text("").bytes()})};
}

const Target kIndex("index", run_index, index_seeds);

}  // namespace
}  // namespace feedline::fuzz
