#include "air/onnx/tensor_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/base/text.h"
#include "air/onnx/import.h"
#include "air/onnx/small_types.h"

namespace air::onnx {
namespace {

// In the order of TensorProto.DataType. The later ones are small types.
constexpr std::array<std::string_view, 17> TYPE_NAMES = {"undefined", "f32", "u8",        "i8",         "u16", "i16",
                                                         "i32",       "i64", "string",    "bool",       "f16", "f64",
                                                         "u32",       "u64", "complex64", "complex128", "bf16"};

size_t Size_entry(const PAIRS& entries, std::string_view key, size_t absent) {
  const auto text = Find(entries, key);
  if (!text) return absent;
  size_t value = 0;
  const auto [end, error] = std::from_chars(text->begin(), text->end(), value);
  if (error != std::errc() || end != text->end()) Fail("its {} {} is not a number", key, Quote(*text));
  return value;
}

HOST_TENSOR From_typed_fields(const TENSOR_PROTO& proto, DTYPE dtype, const std::vector<int64_t>& shape) {
  std::vector<NUMBER> values;
  if (dtype == DTYPE::F32 || dtype == DTYPE::F64) {
    for (const double real : proto.reals) values.push_back({.real = real});
  } else {
    for (const int64_t integer : proto.integers) values.push_back({.integer = integer});
  }
  // The 16-bit floats are stored as their bit patterns.
  HOST_TENSOR tensor = HOST_TENSOR::Of(Is_half(dtype) ? DTYPE::U16 : dtype, shape, values);
  tensor.dtype = dtype;
  return tensor;
}

size_t Stored_bytes(const TENSOR_PROTO& proto) {
  const SMALL_TYPE* small = SMALL_TYPE::Of(proto.data_type);
  const size_t bytes = Byte_size(Stored_dtype_of(proto.data_type), proto.dims);
  return small == nullptr ? bytes : (bytes * static_cast<size_t>(small->bits) + 7) / 8;
}

}  // namespace

DTYPE Dtype_of(int64_t data_type) {
  if (const SMALL_TYPE* small = SMALL_TYPE::Of(data_type))
    Fail("the element type {} is not supported here", small->name);
  if (data_type < 0 || data_type >= std::ssize(TYPE_NAMES)) Fail("the element type number {} is unknown", data_type);
  const std::string_view name = TYPE_NAMES[static_cast<size_t>(data_type)];
  const auto dtype = Find_dtype(name);
  if (!dtype) Fail("the element type {} is not supported", name);
  return *dtype;
}

DTYPE Stored_dtype_of(int64_t data_type) {
  const SMALL_TYPE* small = SMALL_TYPE::Of(data_type);
  return small != nullptr ? small->Code_type() : Dtype_of(data_type);
}

int Data_type_of(DTYPE dtype) {
  return static_cast<int>(std::ranges::find(TYPE_NAMES, Name_of(dtype)) - TYPE_NAMES.begin());
}

HOST_TENSOR TENSOR_READER::Read(const TENSOR_PROTO& proto) {
  const SMALL_TYPE* small = SMALL_TYPE::Of(proto.data_type);
  if (small == nullptr || small->bits == 8) return Read_as(proto, Stored_dtype_of(proto.data_type), proto.dims);
  const HOST_TENSOR packed = Packed(proto);
  std::vector<NUMBER> codes(Byte_size(DTYPE::U8, proto.dims));
  const auto bits = static_cast<size_t>(small->bits);
  const int64_t offset = small->Code_type() == DTYPE::I8 ? -small->Lowest() : 0;
  for (size_t i = 0; i < codes.size(); ++i)
    codes[i].integer = ((packed.At(i * bits / 8).integer >> (i * bits % 8)) + offset) % (1 << bits) - offset;
  return HOST_TENSOR::Of(small->Code_type(), proto.dims, codes);
}

HOST_TENSOR TENSOR_READER::Packed(const TENSOR_PROTO& proto) {
  return Read_as(proto, DTYPE::U8, {static_cast<int64_t>(Stored_bytes(proto))});
}

HOST_TENSOR TENSOR_READER::Read_as(const TENSOR_PROTO& proto, DTYPE dtype, const std::vector<int64_t>& shape) {
  const size_t size = Byte_size(dtype, shape);
  if (!proto.is_external && !proto.raw_data) return From_typed_fields(proto, dtype, shape);
  const BLOB bytes = proto.is_external ? External_bytes(proto)
                                       : _file.Slice(static_cast<size_t>(proto.raw_data->data() - _file.Text().data()),
                                                     proto.raw_data->size());
  HOST_TENSOR tensor{dtype, shape, bytes};
  if (bytes.Size() != size) Fail("it has {} bytes of data, but {} needs {}", bytes.Size(), tensor.Type_text(), size);
  return tensor;
}

BLOB TENSOR_READER::External_bytes(const TENSOR_PROTO& proto) {
  const size_t size = Find(proto.external_data, "length") ? 0 : Stored_bytes(proto);
  const std::string location(Find(proto.external_data, "location").value_or(""));
  if (location.empty()) Fail("its external data has no location");
  return Within([&] { return "external data " + Quote(location); },
                [&] {
                  if (!_external_files.contains(location))
                    _external_files.emplace(location, Map_companion(_path, location));
                  const BLOB& file = _external_files.at(location);
                  if (file.Text().starts_with("version https://git-lfs"))
                    Fail("this is a Git LFS pointer; fetch the data with `git lfs pull`");
                  return file.Slice(Size_entry(proto.external_data, "offset", 0),
                                    Size_entry(proto.external_data, "length", size));
                });
}

HOST_TENSOR TENSOR_READER::Read(const SPARSE_PROTO& proto) {
  constexpr size_t MAX_DENSE_BYTES = size_t{1} << 30U;
  Dtype_of(proto.values.data_type);  // Refuses a small type.
  const HOST_TENSOR values = Read(proto.values);
  const HOST_TENSOR indices = Read(proto.indices);
  const size_t total = Byte_size(values.dtype, proto.dims);
  if (total > MAX_DENSE_BYTES) Fail("the sparse tensor would take {} bytes, past the limit of 1 GiB", total);
  // An index is a flat position, or a coordinate on each axis.
  const size_t width = indices.shape.size() == 2 ? proto.dims.size() : 1;
  if (indices.dtype != DTYPE::I64 || indices.Elements() != values.Elements() * width)
    Fail("its indices do not match its values");

  const auto size = static_cast<size_t>(Size_of(values.dtype));
  std::vector<std::byte> dense(total);
  for (size_t i = 0; i < values.Elements(); ++i) {
    size_t flat = 0;
    for (size_t axis = 0; axis < width; ++axis) {
      const size_t extent = width == 1 ? total / size : static_cast<size_t>(proto.dims[axis]);
      const auto at = static_cast<size_t>(indices.At(i * width + axis).integer);
      if (at >= extent) Fail("one of its indices is out of range");
      flat = flat * extent + at;
    }
    std::memcpy(&dense[flat * size], &values.bytes.Bytes()[i * size], size);
  }
  return {values.dtype, proto.dims, BLOB(std::move(dense))};
}

HOST_TENSOR Parse_tensor_file(const BLOB& file, const std::string& path) {
  return TENSOR_READER(file, path).Read(Parse_tensor_message(file.Text()));
}

}  // namespace air::onnx
