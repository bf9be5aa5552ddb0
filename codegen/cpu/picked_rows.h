#pragma once

#include "codegen/loop/lowering.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {

// The rows of a product with an encoded matrix. From a stack, each row's data picks the matrix, and the rows that pick
// the same one are multiplied together.
class PICKED_ROWS {
 public:
  // The batch's too.
  static NODES Axes(const BODY& body, const PRODUCT& product);
  // The scratch memory for the list of one matrix's rows.
  static EXPR List_words(const BODY& body, const PRODUCT& product);

  // The list is `list_at` words past `scratch`.
  PICKED_ROWS(LOOP_BUILDER& loop, const BODY& body, const PRODUCT& product, NODE_PTR scratch, EXPR list_at);

  // `multiply` must store the results of `count` rows. Rows that pick no matrix get those of a zero sum.
  void For_each_matrix(const std::function<void(EXPR matrix, EXPR count)>& multiply) const;
  // One of the current matrix's rows.
  LOWERING Row(EXPR position) const;
  NODE_PTR Panel(EXPR matrix, EXPR panel) const;

 private:
  LOOP_BUILDER& _loop;
  const BODY& _body;
  const PRODUCT& _product;
  NODES _axes;
  EXPR _count;
  EXPR _picked;  // Unset if there is only one matrix.
  NODE_PTR _list;
};

}  // namespace air::codegen::cpu
