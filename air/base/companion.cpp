#include "air/base/companion.h"

#include <algorithm>
#include <filesystem>

#include "air/base/diagnostic.h"

namespace air {
namespace {

namespace fs = std::filesystem;

bool Is_under(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

}  // namespace

BLOB Map_companion(const std::string& referrer, const std::string& location) {
  const fs::path folder = fs::absolute(referrer).parent_path();
  std::error_code error;
  const fs::path file = fs::weakly_canonical(folder / location, error);
  if (error) Fail("cannot open the file: {}", error.message());
  const bool is_near = Is_under(file, fs::weakly_canonical(folder, error)) ||
                       Is_under(file, fs::weakly_canonical(fs::absolute(referrer), error).parent_path());
  if (error || fs::path(location).is_absolute() || !is_near)
    Fail("the path is absolute or leads outside the model's folder");
  return BLOB::Map_file(file);
}

}  // namespace air
