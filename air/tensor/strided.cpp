#include "air/tensor/strided.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/tensor/evaluate.h"

namespace air {
namespace {

// Calls `visit` with each element's byte position in row-major order, and in the storage.
template <typename VISIT>
void For_each_element(TYPE_PTR type, std::span<const int64_t> dims, const VISIT& visit) {
  const std::vector<int64_t> shape = Concrete_shape(type, dims);
  const auto strides = Mapped(type.Strides(), [&](EXPR stride) { return stride.Evaluate(dims); });
  const int64_t start = type.Offset(EXPRS(shape.size(), type.Elements().Lift(0))).Evaluate(dims);
  const int64_t size = Size_of(type.Dtype());
  const int64_t count = type.Elements().Evaluate(dims);
  for (int64_t flat = 0; flat < count; ++flat) {
    int64_t position = start;
    int64_t rest = flat;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) position += rest % shape[axis] * strides[axis];
    visit(static_cast<size_t>(flat * size), static_cast<size_t>(position * size), static_cast<size_t>(size));
  }
}

}  // namespace

EXPRS Largest_shape(TYPE_PTR type) {
  return Mapped(type.Shape(), [](EXPR size) { return size.Is_measured() ? Max(size.Upper_bound(), 0) : size; });
}

TYPE_PTR Largest_type(TYPE_PTR type) {
  const EXPRS shape = Largest_shape(type);
  if (shape == type.Shape()) return type;
  if (!type.Is_plain()) Fail("{} has a size that depends on data, so it cannot have strides", type.Text());
  return type.Glob().Tensor_type(type.Dtype(), shape);
}

size_t Storage_bytes(TYPE_PTR type, std::span<const int64_t> dims) {
  if (Byte_size(type.Dtype(), Concrete_shape(type, dims)) == 0) return 0;
  return Byte_size(type.Dtype(), std::vector{type.Storage_elements().Evaluate(dims)});
}

BLOB To_storage(const BLOB& elements, TYPE_PTR type, std::span<const int64_t> dims, const BLOB& storage) {
  if (type.Is_plain() && storage.Size() <= elements.Size()) return elements;
  std::vector<std::byte> bytes(std::max(Storage_bytes(type, dims), storage.Size()));
  std::ranges::copy(storage.Bytes(), bytes.begin());
  For_each_element(
      type, dims, [&](size_t from, size_t to, size_t size) { std::copy_n(&elements.Bytes()[from], size, &bytes[to]); });
  return BLOB(std::move(bytes));
}

HOST_TENSOR From_storage(const BLOB& storage, TYPE_PTR type, std::span<const int64_t> dims) {
  const BLOB needed = storage.Slice(0, Storage_bytes(type, dims));
  HOST_TENSOR tensor{type.Dtype(), Concrete_shape(type, dims), needed};
  if (type.Is_plain()) return tensor;
  std::vector<std::byte> bytes(Byte_size(tensor.dtype, tensor.shape));
  For_each_element(type, dims,
                   [&](size_t to, size_t from, size_t size) { std::copy_n(&needed.Bytes()[from], size, &bytes[to]); });
  tensor.bytes = BLOB(std::move(bytes));
  return tensor;
}

}  // namespace air
