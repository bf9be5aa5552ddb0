#include "air/tensor/npy.h"

#include "test/support/failure.h"

namespace air {
namespace {

HOST_TENSOR Parsed(const std::string& file) {
  const auto bytes = std::as_bytes(std::span(file));
  return Parse_npy(BLOB({bytes.begin(), bytes.end()}));
}

std::string Npy(std::string_view descr, std::string_view shape, std::string_view data, bool is_fortran = false,
                char version = 1) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", descr,
                                         is_fortran ? "True" : "False", shape);
  return "\x93NUMPY" + std::string{version, 0, static_cast<char>(header.size())} +
         std::string(version == 1 ? 1 : 3, '\0') + header + std::string(data);
}

TEST(Npy, ReadsEveryVersionByteOrderAndAxisOrder) {
  for (const char version : {'\1', '\2', '\3'})
    EXPECT_EQ(Parsed(Npy("<i2", "(2,)", "abcd", false, version)).bytes.Text(), "abcd");
  EXPECT_EQ(Parsed(Npy(">i2", "(2L,)", "abcd")).bytes.Text(), "badc");
  EXPECT_EQ(Parsed(Npy("|u1", "(2, 3, 2)", "abcdefghijkl", true)).bytes.Text(), "agciekbhdjfl");
  EXPECT_EQ(Parsed(Npy("<f2", "()", "ab")).Type_text(), "f16[]");
  EXPECT_EQ(Parsed(Npy("|b1", "(0, 3)", "", true)).Type_text(), "bool[0, 3]");
}

TEST(Npy, WritesAnAlignedVersionOneHeader) {
  const test::INPUT_FOLDER folder;
  Write_npy(Parsed(Npy("<i2", "(2,)", "abcd")), folder.Path("a.npy"));
  std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(BLOB::Map_file(folder.Path("a.npy")).Text(), std::string("\x93NUMPY\1\0\x76\0", 10) + header + "\nabcd");
}

TEST(Npy, EveryDtypeReadsBackAndBf16BecomesF32) {
  const test::INPUT_FOLDER folder;
  for (int i = 0; i <= static_cast<int>(DTYPE::F64); ++i) {
    const auto dtype = static_cast<DTYPE>(i);
    const std::vector<NUMBER> values = {Convert(DTYPE::I64, dtype, {.integer = 0}),
                                        Convert(DTYPE::I64, dtype, {.integer = 1})};
    Write_npy(HOST_TENSOR::Of(dtype, {1, 2}, values), folder.Path("a.npy"));
    const HOST_TENSOR read = Parse_npy(BLOB::Map_file(folder.Path("a.npy")));
    EXPECT_EQ(read.Type_text(), fmt::format("{}[1, 2]", dtype == DTYPE::BF16 ? "f32" : Name_of(dtype)));
    EXPECT_TRUE(read.Real_at(0) == 0 && read.Real_at(1) == 1) << Name_of(dtype);
  }
}

TEST(Npy, BadFilesAreRefusedWithTheCause) {
  EXPECT_FAILS_WITH(Parsed("PK"), "not a .npy file");
  EXPECT_FAILS_WITH(Parsed(Npy("<f4", "()", "abcd", false, 4)), "version 4 is not supported");
  EXPECT_FAILS_WITH(Parsed(Npy("|O", "()", "")), "type '|O' is not supported");
  EXPECT_FAILS_WITH(Parsed(Npy("<f4", "(x,)", "")), "malformed shape");
  EXPECT_FAILS_WITH(Parsed(Npy("<f4", "(-1,)", "")), "not a valid shape");
  EXPECT_FAILS_WITH(Parsed(Npy("<f4", "(4294967296, 4294967296)", "")), "past the limit");
  const std::string whole = Npy("<f4", "(1,)", "abcd");
  for (size_t size = 6; size < whole.size(); ++size) EXPECT_FAILS_WITH(Parsed(whole.substr(0, size)), "truncated");
}

}  // namespace
}  // namespace air
