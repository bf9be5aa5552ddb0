#pragma once

#include "codegen/loop/lowering.h"
#include "codegen/product/matrix_form.h"

namespace air::codegen::cpu {

// Writes the operands of a product into tiles and panels, as a MATRIX_FORM lays them out. Those are arrays of words.
// Rows and columns that an operand lacks are left as they are, since they reach only sums that nobody reads.
class STAGER {
 public:
  // A value of a body, as a matrix.
  struct OPERAND {
    NODE_PTR value;
    NODES across;  // Its columns.
    NODES along;   // Its depth.
  };

  // The words of spare memory that Row and Panel need.
  static EXPR Row_spare(EXPR depth) { return Round_up(depth, MATRIX_FORM::LINE_WORDS); }
  static EXPR Panel_spare(const BODY& body, const MATRIX_FORM& form, const OPERAND& operand);

  STAGER(LOOP_BUILDER& loop, const BODY& body, const MATRIX_FORM& form, NODE_PTR spare)
      : _loop(loop), _body(body), _form(form), _spare(spare) {}

  // One row of a tile. `at` binds all axes of the value but the depth.
  void Row(NODE_PTR tile, EXPR row, const LOWERING& at, NODE_PTR value, const NODES& depth) const {
    Row(tile, row, at, value, depth, _form.left_parts);
  }
  // The same for some steps, from an array of floats that has whole ones.
  void Row(NODE_PTR tile, EXPR row, NODE_PTR floats, EXPR from_step, EXPR to_step) const;

  // One panel of floats. With a `span`, only the steps that hold that part of the depth, and zeros outside it.
  void Panel(NODE_PTR panel, EXPR number, const LOWERING& at, const OPERAND& operand,
             std::optional<std::pair<EXPR, EXPR>> span = {}) const;
  // Four floats along the depth from `k` on, for a whole vector of the panel's columns.
  void Quad(NODE_PTR panel, EXPR k, EXPR column, const SCALARS& quad) const;
  // Clears the last step of a panel, if the depth does not fill it.
  void Clear_last_step(NODE_PTR panel, EXPR depth) const;

 private:
  static bool Transposes(const BODY& body, const OPERAND& operand);

  void Row(NODE_PTR tile, EXPR row, LOWERING at, NODE_PTR value, const NODES& depth, int64_t parts) const;
  // Whether the value is a load of the instruction's own type, with each run in whole words.
  bool Lies_in_words(NODE_PTR value, const NODES& run) const;
  void Copy_words(NODE_PTR line, LOWERING at, NODE_PTR load, EXPR first, EXPR length) const;
  void Write(NODE_PTR line, EXPR k, SCALAR value, int64_t parts) const;
  void Clear(NODE_PTR words, EXPR at, int64_t count) const;
  void Transpose(NODE_PTR panel, NODE_PTR tile, EXPR blocks) const;

  LOOP_BUILDER& _loop;
  const BODY& _body;
  MATRIX_FORM _form;
  NODE_PTR _spare;
};

}  // namespace air::codegen::cpu
