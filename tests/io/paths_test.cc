#include "feedline/io/internal/paths.h"

#include <gtest/gtest.h>

#include "feedline/core/errors.h"
#include "feedline/io/internal/interrupt.h"
#include "support/scratch_folder.h"

namespace feedline::io {
namespace {

using Strings = std::vector<std::string>;

class Paths : public ::testing::Test {
 protected:
  void make(const Strings& names) const {
    for (const std::string& name : names) folder.write(name);
  }

  Strings find(const std::string& pattern, const std::vector<std::string_view>& extensions = {}) {
    Strings names;
    for (const FileInfo& file : find_files({folder / pattern}, extensions)) {
      names.push_back(file.name.substr(folder.path().size() + 1));
    }
    return names;
  }

  testing::ScratchFolder folder;
};

TEST(Braces, ExpandAsInAShell) {
  EXPECT_EQ(expand_braces("a{08..10}"), (Strings{"a08", "a09", "a10"}));
  EXPECT_EQ(expand_braces("{10..8}"), (Strings{"10", "9", "8"}));
  EXPECT_EQ(expand_braces("{0..5..2}"), (Strings{"0", "2", "4"}));
  EXPECT_EQ(expand_braces("{a,b{1,2}}-{x,}"), (Strings{"a-x", "a-", "b1-x", "b1-", "b2-x", "b2-"}));
  EXPECT_EQ(expand_braces("{a}{b{0..1}"), (Strings{"{a}{b0", "{a}{b1"}));
  EXPECT_THROW(expand_braces("{0..99999999999}"), std::invalid_argument);
}

TEST(Urls, AreShownWithoutSecrets) {
  EXPECT_EQ(without_secrets("https://me:word@host/a@b.tar?sig=1"), "https://host/a@b.tar");
  EXPECT_EQ(without_secrets("https://me:w/o?rd@host/a@b.tar?sig=1"), "https://host/a@b.tar");
  EXPECT_EQ(without_secrets("https://host:80/a@b.tar"), "https://host:80/a@b.tar");
  EXPECT_EQ(without_secrets("folder/what?.txt"), "folder/what?.txt");
}

TEST_F(Paths, GlobsAreSortedByBytesAndSkipHiddenFiles) {
  make({"b.x", "B.x", "a10.x", "a9.x", ".c.x", "d/e.x", "d/f/g.x", "h.y"});
  EXPECT_EQ(find("*.x"), (Strings{"B.x", "a10.x", "a9.x", "b.x"}));
  EXPECT_EQ(find("*/?.x"), (Strings{"d/e.x"}));
  EXPECT_EQ(find("d/**/*.x"), (Strings{"d/e.x", "d/f/g.x"}));
  EXPECT_EQ(find("{h,b}.*"), (Strings{"h.y", "b.x"}));
}

TEST_F(Paths, AGlobGivesEachFileOnce) {
  make({"a.x", "d/b.x", "d/e/c.x"});
  for (const char* pattern : {"**", "**/*", "**/**/*.x"}) {
    EXPECT_EQ(find(pattern), (Strings{"a.x", "d/b.x", "d/e/c.x"})) << pattern;
  }
}

TEST_F(Paths, ThatExistAreNotTakenForPatterns) {
  make({"a[1].x", "a1.x", "{0..1}.x", "set [v2]/b.x"});
  EXPECT_EQ(find("a[1].x"), (Strings{"a[1].x"}));
  EXPECT_EQ(find("{0..1}.x"), (Strings{"{0..1}.x"}));
  EXPECT_EQ(find("set [v2]/*.x"), (Strings{"set [v2]/b.x"}));
}

TEST_F(Paths, AFolderStandsForItsDataFiles) {
  make({"a.CSV", "deep/b.csv.gz", "README.md", "_SUCCESS", ".git/c.csv", "._a.CSV",
        "deep/_temporary/0/b.csv"});
  EXPECT_EQ(find("", {"csv"}), (Strings{"a.CSV", "deep/b.csv.gz"}));
  EXPECT_EQ(find("", {"tar"}), (Strings{"a.CSV", "deep/b.csv.gz"}));
}

TEST_F(Paths, LinksAreFollowedButNotInACircle) {
  make({"real/a.x"});
  std::filesystem::create_directory_symlink(folder / "real", folder / "link");
  std::filesystem::create_directory_symlink(folder.path(), folder / "real/up");
  EXPECT_EQ(find(""), (Strings{"link/a.x", "real/a.x"}));
}

TEST_F(Paths, ThatMatchNothingAreErrors) {
  EXPECT_THROW(find(""), std::invalid_argument);
  make({"0.x", "2.x"});
  EXPECT_THROW(find("*.y"), std::invalid_argument);
  EXPECT_THROW(find("{0..2}.x"), std::invalid_argument);
  EXPECT_THROW(find("missing/*.x"), std::invalid_argument);
  EXPECT_THROW(find_files({}), std::invalid_argument);
}

TEST_F(Paths, AFileThatChangedAfterItWasFoundCannotBeRead) {
  const FileInfo file = find_files({folder.write("a", "12345")}).front();
  std::byte bytes[2];
  open_file(file)->read_at(3, bytes);
  EXPECT_EQ(bytes[0], std::byte{'4'});
  folder.write("a", "123456");
  EXPECT_THROW(open_file(file)->read_at(3, bytes), DataError);
  EXPECT_THROW(open_stream(file)->read(bytes), DataError);
}

TEST_F(Paths, SearchingCanBeInterrupted) {
  make({"a"});
  const InterruptScope scope([] { throw std::domain_error("stop"); });
  EXPECT_THROW(find(""), std::domain_error);
}

}  // namespace
}  // namespace feedline::io
