#include "tar/link_targets.h"

namespace feedline::io {

const Buffer* LinkTargets::kept(const std::string& name) const {
  const auto known = kept_.find(name);
  return known == kept_.end() ? nullptr : &known->second;
}

std::optional<TarMember> LinkTargets::find(const TarMember& link) {
  // Targets tend to come in order, so it starts again only if going on does not help.
  std::optional<TarMember> target = reader_ ? scan(link) : std::nullopt;
  if (!target) {
    reader_.emplace(BufferedInput(file_, {}));
    target = scan(link);
  }
  return target && target->kind == TarMember::Kind::kHardLink ? find(*target) : target;
}

std::optional<TarMember> LinkTargets::scan(const TarMember& link) {
  for (auto member = reader_->next(); member && member->header_offset < link.header_offset;
       member = reader_->next()) {
    if (member->name == link.link) return member;
  }
  return std::nullopt;
}

Buffer LinkTargets::read(const std::string& name) {
  constexpr std::size_t kMostKept = std::size_t{16} << 20U;
  Buffer contents = reader_->read();
  kept_bytes_ += contents.size() + kTarBlock;
  if (kept_bytes_ > kMostKept) {
    kept_.clear();
    kept_bytes_ = 0;
  } else {
    kept_.emplace(name, Buffer::copy_of(contents.view()));
  }
  return contents;
}

}  // namespace feedline::io
