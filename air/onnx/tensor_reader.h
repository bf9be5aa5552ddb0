#pragma once

#include <map>

#include "air/onnx/proto.h"
#include "air/tensor/host_tensor.h"

namespace air::onnx {

// Fails, naming the type, if airc has no such dtype.
DTYPE Dtype_of(int64_t data_type);

// The reverse.
int Data_type_of(DTYPE dtype);

// Finds a tensor's elements, wherever the file keeps them. Raw and external data are not copied.
class TENSOR_READER {
 public:
  TENSOR_READER(BLOB file, std::string path) : _file(std::move(file)), _path(std::move(path)) {}

  HOST_TENSOR Read(const TENSOR_PROTO& proto);
  HOST_TENSOR Read(const SPARSE_PROTO& proto);

  // Whatever the element type, provided that the tensor states its length.
  BLOB External_bytes(const TENSOR_PROTO& proto);

 private:
  BLOB _file;
  std::string _path;
  std::map<std::string, BLOB> _external_files;
};

}  // namespace air::onnx
