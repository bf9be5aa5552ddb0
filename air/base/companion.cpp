#include <algorithm>
#include <filesystem>

#include "air/base/diagnostic.h"
#include "air/base/file.h"

namespace air {
namespace {

namespace fs = std::filesystem;

bool Is_under(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

bool Is_hub_repository(const std::string& name) {
  return name.starts_with("models--") || name.starts_with("datasets--") || name.starts_with("spaces--");
}

// Whether a Hugging Face cache holds both. In a cache, REPOSITORY/snapshots/COMMIT/NAME links to REPOSITORY/blobs/HASH,
// which for a large file links on to blobs/XX/HASH. A cache may be any folder, so its other entries do not count.
bool Are_in_one_hub_cache(const fs::path& folder, const fs::path& file) {
  for (fs::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    const fs::path parent = at.parent_path();
    const std::string name = at.filename();
    const bool is_in_repository = (name == "snapshots" || name == "blobs") && Is_hub_repository(parent.filename());
    const bool is_in_shared_store = at == folder && name.size() == 2 && parent.filename() == "blobs";
    if (!is_in_repository && !is_in_shared_store) continue;
    const std::string entry = *file.lexically_relative(parent.parent_path()).begin();
    if (entry == "blobs" || Is_hub_repository(entry)) return true;
  }
  return false;
}

}  // namespace

BLOB Map_companion(const std::string& referrer, const std::string& location) {
  const auto resolved = [](const fs::path& path) {
    std::error_code error;
    fs::path result = fs::weakly_canonical(path, error);
    if (error) Fail("cannot open the file: {}", error.message());
    return result;
  };
  const fs::path model = fs::absolute(referrer);
  const fs::path named = location;
  const fs::path file = resolved(model.parent_path() / named);
  // Only the cache's own links may lead elsewhere in it: a model must not name another's files.
  const bool climbs = std::find(named.begin(), named.end(), "..") != named.end();
  const auto admits = [&](const fs::path& folder) {
    return Is_under(file, folder) || (!climbs && Are_in_one_hub_cache(folder, file));
  };
  if (named.is_absolute() || !(admits(resolved(model.parent_path())) || admits(resolved(model).parent_path())))
    Fail("the path is absolute or leads outside the model's folder");
  return BLOB::Map_file(file);
}

}  // namespace air
