#include "air/tflite/flat_table.h"

namespace air::tflite {

// What lies past 2 GiB is data, which the tables refer to by position.
FLAT_TABLE::FILE_DATA::FILE_DATA(BLOB whole)
    : bytes(std::move(whole)),
      verifier(Start(), std::min<size_t>(bytes.Size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)),
      budget(16 * bytes.Size()) {}

FLAT_TABLE FLAT_TABLE::Root(const BLOB& file) {
  FLAT_TABLE none;
  none._file = std::make_shared<FILE_DATA>(file);
  return {none._file, none.Follow(none._file->Start())};
}

FLAT_TABLE::FLAT_TABLE(std::shared_ptr<FILE_DATA> file, const uint8_t* start)
    : _file(std::move(file)), _table(reinterpret_cast<const flatbuffers::Table*>(start)) {
  if (_table != nullptr) Check(_table->VerifyTableStart(_file->verifier) && _file->verifier.EndTable());
}

void FLAT_TABLE::Check(bool is_sound) {
  if (!is_sound) Fail("the file is cut short or damaged: one of its offsets leads to no valid data");
}

const uint8_t* FLAT_TABLE::Follow(const uint8_t* offset) const {
  const flatbuffers::uoffset_t distance = _file->verifier.VerifyOffset(static_cast<size_t>(offset - _file->Start()));
  Check(distance != 0);
  return offset + distance;
}

const uint8_t* FLAT_TABLE::Target(int field) const {
  if (_table == nullptr) return nullptr;
  Check(_table->VerifyOffset(_file->verifier, Slot(field)));
  return _table->GetPointer<const uint8_t*>(Slot(field));
}

BLOB FLAT_TABLE::Bytes(int field, size_t element_size) const {
  const uint8_t* vector = Target(field);
  if (vector == nullptr) return {};
  size_t end = 0;
  Check(_file->verifier.VerifyVectorOrString(vector, element_size, &end));
  const size_t start = static_cast<size_t>(vector - _file->Start()) + sizeof(flatbuffers::uoffset_t);
  return _file->bytes.Slice(start, end - start);
}

BLOB FLAT_TABLE::Charged(BLOB bytes) const {
  if (bytes.Size() == 0) return bytes;
  if (bytes.Size() > _file->budget) Fail("its tables share so much that they would take over 16 times the file's size");
  _file->budget -= bytes.Size();
  return bytes;
}

std::vector<FLAT_TABLE> FLAT_TABLE::Tables(int field) const {
  const BLOB offsets = Charged(Bytes(field, sizeof(flatbuffers::uoffset_t)));
  std::vector<FLAT_TABLE> tables;
  for (size_t at = 0; at < offsets.Size(); at += sizeof(flatbuffers::uoffset_t))
    tables.push_back({_file, Follow(reinterpret_cast<const uint8_t*>(&offsets.Bytes()[at]))});
  return tables;
}

}  // namespace air::tflite
