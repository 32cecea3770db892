#include "index/table.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include <algorithm>

#include "feedline/core/internal/digest.h"
#include "formats/bytes.h"
#include "index/varint.h"

namespace feedline::io {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

/// The number that starts `words` words before the end of `block`.
std::uint64_t word_from_end(std::string_view block, std::uint64_t words) {
  return number_at<std::uint64_t>(block, block.size() - words * kWord);
}

}  // namespace

DataError damaged_index() {
  return DataError("a saved index is damaged; delete the folder feedline/indexes in your cache");
}

RowWriter& RowWriter::number(std::uint64_t number) {
  protozero::add_varint_to_buffer(&bytes_, number);
  return *this;
}

RowWriter& RowWriter::text(std::string_view text) {
  number(text.size()).bytes_.append(text);
  return *this;
}

std::uint64_t RowReader::number() {
  if (const auto number = take_varint(rest_)) return *number;
  throw damaged_index();
}

std::string_view RowReader::text() {
  const std::uint64_t size = number();
  if (size > rest_.size()) throw damaged_index();
  const std::string_view text = rest_.substr(0, size);
  rest_.remove_prefix(text.size());
  return text;
}

void Table::Builder::add(const RowWriter& row) {
  bytes_ += row.bytes();
  ends_.push_back(bytes_.size());
}

TablePtr Table::Builder::finish(const RowWriter& summary) && {
  add(summary);
  ends_.push_back(ends_.size() - 1);
  bytes_.append(reinterpret_cast<const char*>(ends_.data()), ends_.size() * kWord);
  const std::uint64_t checksum = Digest().add_text(bytes_).value();
  bytes_.append(reinterpret_cast<const char*>(&checksum), kWord);
  bytes_.shrink_to_fit();
  const auto owner = std::make_shared<std::string>(std::move(bytes_));
  return TablePtr(new Table({owner, reinterpret_cast<std::byte*>(owner->data()), owner->size()}));
}

Table::Table(Buffer block) : block_(std::move(block)), size_(word_from_end(block_.view(), 2)) {}

TablePtr Table::from_block(Buffer block) {
  const std::string_view bytes = block.view();
  if (bytes.size() < 3 * kWord || word_from_end(bytes, 2) > bytes.size() / kWord - 3)
    return nullptr;
  const std::uint64_t checksum = Digest().add_text(bytes.substr(0, bytes.size() - kWord)).value();
  return checksum == word_from_end(bytes, 1) ? TablePtr(new Table(std::move(block))) : nullptr;
}

void Table::expect(std::uint64_t row) const {
  if (row == 0 || row >= size_) return;
  const std::string_view rest =
      block().substr(std::min(word_from_end(block(), size_ + 4 - row), block().size()));
  __builtin_prefetch(rest.data());
}

RowReader Table::operator[](std::uint64_t row) const {
  const std::uint64_t begin = row == 0 ? 0 : word_from_end(block(), size_ + 4 - row);
  const std::uint64_t end = word_from_end(block(), size_ + 3 - row);
  if (begin > end || end > block_.size()) throw damaged_index();
  return RowReader(block().substr(begin, end - begin));
}

}  // namespace feedline::io
