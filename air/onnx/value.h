#pragma once

#include <memory>

#include "air/onnx/sequence_value.h"
#include "air/onnx/small_types.h"

namespace air::onnx {

// What a name in a graph stands for. The IR has only tensors, so the rest exists only during the import.
struct VALUE {
  VALUE() = default;
  VALUE(NODE_PTR plain, const SMALL_TYPE* type = nullptr)  // NOLINT(google-explicit-constructor)
  : tensor(plain), small_type(type) {}
  explicit VALUE(SEQUENCE items) : sequence(std::make_shared<const SEQUENCE>(std::move(items))) {}

  explicit operator bool() const { return tensor || sequence || is_present; }

  NODE_PTR tensor;
  const SMALL_TYPE* small_type = nullptr;  // If the tensor holds its codes.
  std::shared_ptr<const SEQUENCE> sequence;
  NODE_PTR is_present;  // Of an optional, one bool. Where that is known to be false, there may be no content.
  NODE_PTR labels;      // Of a ZipMap's result: the key for each column of the tensor.
};
using VALUES = std::vector<VALUE>;

// How a value is taken apart into tensors, to pass through a branch or a loop.
class FORM {
 public:
  explicit FORM(const VALUE& value);

  // Makes room for the other's values too, whose sizes may name dimensions from `inner` on that this one's users
  // cannot. Says whether that changed anything. Fails if their types differ.
  bool Widen(const FORM& other, DIM_ID inner);
  // Whether both hold tensors, but of different ranks.
  bool Differs_in_rank(const FORM& other) const;

  NODES Tensors_of(TENSOR_BUILDER& build, const VALUE& value) const;
  // Takes as many as Tensors_of gives from the front of `tensors`.
  VALUE Value_of(std::span<const NODE_PTR>& tensors) const;

 private:
  enum class KIND : uint8_t { ABSENT, TENSOR, LIST, BUFFER };

  KIND _kind = KIND::ABSENT;
  bool _is_optional;
  DTYPE _dtype = DTYPE::F32;
  const SMALL_TYPE* _small_type;
  std::vector<EXPRS> _shapes;  // Of the tensor, or of each item of a list.
  std::optional<ITEM_SHAPE> _items;
};

std::vector<FORM> Forms_of(const VALUES& values);
NODES Tensors_of(TENSOR_BUILDER& build, const std::vector<FORM>& forms, const VALUES& values);
VALUES Values_of(const std::vector<FORM>& forms, std::span<const NODE_PTR> tensors);

}  // namespace air::onnx
