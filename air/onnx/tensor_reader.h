#pragma once

#include <map>

#include "air/onnx/proto.h"
#include "air/tensor/host_tensor.h"

namespace air::onnx {

// Fails, naming the type, if airc has no such dtype.
DTYPE Dtype_of(int64_t data_type);

// The same, but a type of small_types.h gives that of its codes.
DTYPE Stored_dtype_of(int64_t data_type);

// The reverse.
int Data_type_of(DTYPE dtype);

// Finds a tensor's elements, wherever the file keeps them. Raw and external data are not copied.
class TENSOR_READER {
 public:
  TENSOR_READER(BLOB file, std::string path) : _file(std::move(file)), _path(std::move(path)) {}

  // A type of small_types.h gives its codes.
  HOST_TENSOR Read(const TENSOR_PROTO& proto);
  HOST_TENSOR Read(const SPARSE_PROTO& proto);
  // The bytes of a tensor whose elements have fewer than 8 bits.
  HOST_TENSOR Packed(const TENSOR_PROTO& proto);

  // Whatever the element type, provided that the tensor states its length.
  BLOB External_bytes(const TENSOR_PROTO& proto);

 private:
  HOST_TENSOR Read_as(const TENSOR_PROTO& proto, DTYPE dtype, const std::vector<int64_t>& shape);

  BLOB _file;
  std::string _path;
  std::map<std::string, BLOB> _external_files;
};

}  // namespace air::onnx
