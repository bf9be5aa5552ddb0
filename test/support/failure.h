#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "air/base/diagnostic.h"

namespace air::test {

// The message of the DIAGNOSTIC that `work` throws.
template <typename WORK>
std::string Failure_of(const WORK& work) {
  try {
    work();
  } catch (const DIAGNOSTIC& error) {
    return error.what();
  }
  return "(it did not fail)";
}

// A new folder for good and bad input files, removed with all that it holds.
class INPUT_FOLDER {
 public:
  INPUT_FOLDER() : _path(std::filesystem::temp_directory_path() / "airc-test-XXXXXX") {
    if (mkdtemp(_path.data()) == nullptr) Fail("cannot make {}", _path);
  }
  INPUT_FOLDER(const INPUT_FOLDER&) = delete;
  INPUT_FOLDER& operator=(const INPUT_FOLDER&) = delete;
  ~INPUT_FOLDER() {
    std::error_code ignored;
    std::filesystem::remove_all(_path, ignored);
  }

  std::string Path(const std::string& name = ".") const { return _path + "/" + name; }
  std::string Write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories(std::filesystem::path(Path(name)).parent_path());
    std::ofstream(Path(name), std::ios::binary) << text;
    return Path(name);
  }

 private:
  std::string _path;
};

}  // namespace air::test

#define EXPECT_FAILS_WITH(statement, cause) \
  EXPECT_THAT(::air::test::Failure_of([&] { statement; }), ::testing::HasSubstr(cause))
