#pragma once

#include "codegen/product/matrix_form.h"

namespace air::codegen {

// How a product's right operand is to be laid out. The depth keeps the order that the PRODUCT gives it.
struct PACKING {
  // [batch..., panel, depth..., column in panel], and for bytes a last axis of four steps. The left operand becomes a
  // plain load. Without a width: [batch..., depth..., column].
  int64_t panel_width = 0;
  // Instead, an encoded [batch, column, depth]. Only for weights.
  ENCODING encoding = ENCODING::NONE;
  // Instead, the panels of this form. Only for weights.
  std::optional<MATRIX_FORM> form = {};
  // Weights are packed at compile time, and stay 16 bits wide if they are. Anything else is packed by a launch.
  bool has_weights = true;
  // Whether to copy a left operand of floats whose depth would step through many pages.
  bool has_cache = false;
  // Without a width: [batch..., column, depth...] instead.
  bool is_depth_last = false;
};

// The packer: builds the matched node again, on its right operand in that layout.
NODE_PTR Pack_product(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, PRODUCT product,
                      const PACKING& packing);

}  // namespace air::codegen
