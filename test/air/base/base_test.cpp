#include "air/base/file.h"
#include "air/base/intern.h"
#include "air/base/text.h"
#include "test/support/failure.h"

namespace air {
namespace {

namespace fs = std::filesystem;
using test::INPUT_FOLDER;

std::string Text_of(const std::string& path) { return std::string(BLOB::Map_file(path).Text()); }
ptrdiff_t Entries_in(const std::string& path) { return std::distance(fs::directory_iterator(path), {}); }

TEST(Intern, EqualArraysShareAnIdAndBytesNeverMove) {
  INTERN_TAB<ID<char>, char> tab;
  std::vector<const char*> places;
  places.reserve(2000);
  for (size_t i = 0; i < 2000; ++i) places.push_back(tab[tab.Intern(std::to_string(i))].data());
  for (size_t i = 0; i < places.size(); ++i) {
    const ID<char> id = tab.Intern(std::to_string(i));
    ASSERT_EQ(id.Value(), i);
    ASSERT_TRUE(tab[id].data() == places[i] && reinterpret_cast<uintptr_t>(places[i]) % 8 == 0);
    ASSERT_EQ(std::string(places[i], tab[id].size()), std::to_string(i));
  }
  EXPECT_TRUE(tab[tab.Intern({})].empty());
}

TEST(Intern, ValuesWithOneHashStayApart) {
  HASH_INDEX index;
  for (uint32_t i = 0; i < 50; ++i) ASSERT_EQ(index.Find_or_add(7, i, [](uint32_t) { return false; }), i);
  EXPECT_EQ(index.Find_or_add(7, 50, [](uint32_t value) { return value == 31; }), 31U);
}

TEST(IdMap, KeysThatWereNeverWrittenHoldTheDefault) {
  ID_MAP<ID<char>, int> map;
  map[ID<char>(5)] = 9;
  EXPECT_EQ(map[ID<char>(5)], 9);
  for (const ID<char> id : {ID<char>(4), ID<char>(6), ID<char>()}) EXPECT_EQ(std::as_const(map)[id], 0);
}

TEST(Blob, ASliceOutlivesItsFileAndStaysInside) {
  const BLOB slice = BLOB::Map_file(INPUT_FOLDER().Write("f", "abcdef")).Slice(2, 3);
  EXPECT_EQ(slice.Text(), "cde");
  EXPECT_EQ(slice.Slice(3, 0).Size(), 0U);
  EXPECT_FAILS_WITH(slice.Slice(2, 2), "2 bytes at offset 2 lie past the end (3 bytes)");
  EXPECT_FAILS_WITH(slice.Slice(2, SIZE_MAX), "past the end");
}

TEST(Blob, MapsEmptyFilesButNotFoldersOrMissingFiles) {
  const INPUT_FOLDER folder;
  EXPECT_EQ(Text_of(folder.Write("empty", "")), "");
  EXPECT_FAILS_WITH(Text_of(folder.Path()), "a folder, not a file");
  EXPECT_FAILS_WITH(Text_of(folder.Path("missing")), "No such file");
}

TEST(Staging, FilesAppearOnlyOnCommitAndOthersStay) {
  const INPUT_FOLDER folder;
  folder.Write("a", "old");
  folder.Write("other", "kept");
  {
    STAGING staging(folder.Path());
    staging.Write("a", "new");
    staging.Write("b", "!");
    EXPECT_EQ(Text_of(folder.Path("a")), "old");
    staging.Commit();
  }
  EXPECT_EQ(Text_of(folder.Path("a")) + Text_of(folder.Path("b")) + Text_of(folder.Path("other")), "new!kept");
  EXPECT_EQ(Entries_in(folder.Path()), 3);
}

TEST(Staging, WithoutACommitNothingIsLeft) {
  const INPUT_FOLDER folder;
  STAGING(folder.Path("new/deep")).Write("a", "text");
  EXPECT_EQ(Entries_in(folder.Path()), 0);
}

TEST(Staging, OneBlockedNameKeepsAllFilesOut) {
  const INPUT_FOLDER folder;
  folder.Write("b/inner", "");
  STAGING staging(folder.Path());
  staging.Write("a", "");
  staging.Write("b", "");
  EXPECT_FAILS_WITH(staging.Commit(), "it is a folder");
  EXPECT_FALSE(fs::exists(folder.Path("a")));
}

TEST(Staging, AnImpossibleDestinationIsADiagnostic) {
  const INPUT_FOLDER folder;
  EXPECT_FAILS_WITH(STAGING(folder.Write("file", "") + "/out").Commit(), "cannot write to");
  EXPECT_FAILS_WITH(STAGING(folder.Path(std::string(300, 'x'))).Commit(), "cannot write");
}

TEST(Companion, LiesUnderTheReferrersFolder) {
  const INPUT_FOLDER folder;
  const std::string model = folder.Write("m/model", "");
  const std::string inside = folder.Write("m/sub/data", "inside");
  fs::create_symlink(folder.Write("m2/data", "outside"), folder.Path("m/link"));
  EXPECT_EQ(Map_companion(model, "sub/data").Text(), "inside");
  for (const char* location : {"../m2/data", "link", inside.c_str()})
    EXPECT_FAILS_WITH(Map_companion(model, location), "absolute or leads outside") << location;
}

TEST(Companion, MayBeALinkIntoTheSameStoreAsTheReferrer) {
  const INPUT_FOLDER folder;
  fs::create_symlink(folder.Write("blobs/1", ""), folder.Path("model"));
  fs::create_symlink(folder.Write("blobs/2", "weights"), folder.Path("data"));
  fs::create_directory(folder.Path("snapshot"));
  for (const std::string name : {"model", "data"}) fs::rename(folder.Path(name), folder.Path("snapshot/" + name));
  EXPECT_EQ(Map_companion(folder.Path("snapshot/model"), "data").Text(), "weights");
}

TEST(Companion, IsConfinedEvenIfTheReferrerIsOnlyAName) {
  const INPUT_FOLDER folder;
  folder.Write("outside", "text");
  const fs::path before = fs::current_path();
  fs::current_path(fs::path(folder.Write("m/other", "")).parent_path());
  EXPECT_FAILS_WITH(Map_companion("unsaved.air", "../outside"), "leads outside");
  fs::current_path(before);
}

TEST(Quote, EscapesMarksBackslashesAndControlCharacters) {
  EXPECT_EQ(Quote("a'\"\\\n\x7fé"), R"('a\'"\\\x0a\x7fé')");
  EXPECT_EQ(Quote(std::string("'\"\0", 3), '"'), R"("'\"\x00")");
  EXPECT_EQ(Printable("\\\t"), R"(\\x09)");
}

}  // namespace
}  // namespace air
