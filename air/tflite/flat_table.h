#pragma once

#include <flatbuffers/flatbuffers.h>

#include <memory>

#include "air/base/blob.h"
#include "air/base/diagnostic.h"

namespace air::tflite {

// A table of a FlatBuffer, whose fields go by their numbers in the schema. Each is verified as it is read. A table
// that is absent has only absent fields.
class FLAT_TABLE {
 public:
  FLAT_TABLE() = default;
  static FLAT_TABLE Root(const BLOB& file);

  explicit operator bool() const { return _table != nullptr; }

  template <typename T>
  T Scalar(int field, T absent = {}) const {
    if (_table == nullptr) return absent;
    Check(_table->VerifyField<T>(_file->verifier, Slot(field), sizeof(T)));
    return _table->GetField<T>(Slot(field), absent);
  }
  template <typename T>
  std::vector<T> List(int field) const {
    const BLOB bytes = Charged(Bytes(field, sizeof(T)));
    std::vector<T> list(bytes.Size() / sizeof(T));
    std::ranges::copy(bytes.Bytes(), reinterpret_cast<std::byte*>(list.data()));
    return list;
  }
  // A vector's elements, where they lie in the file.
  BLOB Bytes(int field, size_t element_size = 1) const;
  std::string Text(int field) const { return std::string(Charged(Bytes(field)).Text()); }
  FLAT_TABLE Table(int field) const { return {_file, Target(field)}; }
  std::vector<FLAT_TABLE> Tables(int field) const;

 private:
  struct FILE_DATA {
    explicit FILE_DATA(BLOB whole);
    const uint8_t* Start() const { return reinterpret_cast<const uint8_t*>(bytes.Bytes().data()); }

    BLOB bytes;
    flatbuffers::Verifier verifier;
    size_t budget;  // Tables may share a vector, so a small file could ask for any number of copies.
  };

  FLAT_TABLE(std::shared_ptr<FILE_DATA> file, const uint8_t* start);
  static flatbuffers::voffset_t Slot(int field) {
    return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
  }
  static void Check(bool is_sound);
  const uint8_t* Target(int field) const;
  const uint8_t* Follow(const uint8_t* offset) const;
  BLOB Charged(BLOB bytes) const;

  std::shared_ptr<FILE_DATA> _file;
  const flatbuffers::Table* _table = nullptr;
};

}  // namespace air::tflite
