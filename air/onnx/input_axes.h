#pragma once

#include <set>

#include "air/onnx/import.h"
#include "air/onnx/proto.h"

// The names and sizes of a model's input axes, from what the file declares and what the options say.
namespace air::onnx {

// That of a dimension which the file gives no name.
std::string Axis_name(std::string_view input, size_t axis);
std::string Dim_name(const VALUE_PROTO& input, size_t axis);

// What options may name.
struct INTERFACE_NAMES {
  explicit INTERFACE_NAMES(std::span<const VALUE_PROTO> declared);
  // Fails if one names something else.
  void Check(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) const;

  std::set<std::string> inputs;
  std::set<std::string> dims;
  std::set<std::string> axes;  // Each symbolic axis can also be named as if it had no name.
};

// Fixes and renames the axes as the options say. A size for a name also holds wherever else that appears, and is added
// to `options.dims`, unless the name gets several. With `splits_placeholders`, a name such as "None" ties no axes.
// Says whether one stands on several.
bool Apply_shapes(const MODEL_PROTO& model, std::vector<VALUE_PROTO>& inputs, IMPORT_OPTIONS& options,
                  bool splits_placeholders);

}  // namespace air::onnx
