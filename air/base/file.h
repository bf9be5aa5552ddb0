#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "air/base/blob.h"
#include "air/base/scratch_folder.h"

namespace air {

// The message for errno.
std::string System_error();

// A file being written. Every failure throws.
class OUTPUT_FILE {
 public:
  explicit OUTPUT_FILE(std::string path);

  void Write(std::span<const std::byte> bytes);
  void Write(std::string_view text) { Write(std::as_bytes(std::span(text))); }
  void Rewind();
  void Close();

 private:
  void Check(bool succeeded) const;

  std::string _path;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> _file;
};

// Gathers files in a hidden folder and moves them into place together, so that outputs appear whole or not at all.
// Other files in the destination are left alone.
class STAGING {
 public:
  explicit STAGING(std::string destination);

  const std::string& Folder() const { return _folder.Path(); }
  // Where to write the file that Commit will move to `name`.
  std::string Add(const std::string& name);
  void Write(const std::string& name, std::string_view text);
  void Commit();

 private:
  std::string _destination;
  SCRATCH_FOLDER _folder;
  std::vector<std::string> _names;
};

// Writes one file, whole or not at all.
void Write_file(const std::string& path, std::string_view text);

// Maps a file that `referrer` names by a relative path. Once links are followed it must lie under the referrer's
// folder, under the folder of the referrer's own target, or in the Hugging Face cache that holds the referrer.
BLOB Map_companion(const std::string& referrer, const std::string& location);

}  // namespace air
