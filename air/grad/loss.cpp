#include "air/grad/loss.h"

#include <cfloat>

#include "air/base/lists.h"
#include "air/grad/normalise.h"
#include "air/grad/rules.h"
#include "air/ir/section.h"

namespace air::grad {
namespace {

SCALAR Count_of(BODY_BUILDER& body, EXPR count, DTYPE dtype) { return Cast(Value_of(body, count), dtype); }

LOSS_TERMS Squared_error(TENSOR_BUILDER& build, NODE_PTR output, NODE_PTR y) {
  const DTYPE dtype = Wide(y.Dtype());
  const NODE_PTR labels = build.Param(Free_name(build.Func(), LABELS), build.Glob().Tensor_type(dtype, y.Shape()));
  const auto error = [=](BODY_BUILDER& body, const EXPRS& at) {
    return Widen(body.Load(y, at)) - body.Load(labels, at);
  };
  const NODE_PTR value = build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
    const SCALAR sum =
        body.Fold(OPCODE::SUM, y.Shape(), [&](const EXPRS& at) { return error(body, at) * error(body, at); });
    return Cast(sum / Count_of(body, y.Type().Elements(), dtype), DTYPE::F32);
  });
  return {value, output, [=, &build] {
            return build.Compute(y.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
              return error(body, at) * (2 / Count_of(body, y.Type().Elements(), dtype));
            });
          }};
}

// A row is the classes of one sample, or of one position in it.
class CROSS_ENTROPY {
 public:
  CROSS_ENTROPY(TENSOR_BUILDER& build, NODE_PTR scores, size_t axis, bool has_logits, bool has_soft_labels)
      : _build(build), _scores(scores), _dtype(Wide(scores.Dtype())), _axis(axis), _rows(Row_of(scores.Shape())) {
    GLOB_SCOPE& glob = build.Glob();
    _labels = build.Param(Free_name(build.Func(), LABELS), has_soft_labels ? glob.Tensor_type(_dtype, scores.Shape())
                                                                           : glob.Tensor_type(DTYPE::I64, _rows));
    _count = build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
      if (has_soft_labels) return Count_of(body, glob.Product(_rows), _dtype);
      return body.Fold(OPCODE::SUM, _rows, [&](const EXPRS& row) { return Cast(Not(Is_ignored(body, row)), _dtype); });
    });
    if (!has_logits) return;
    _peaks = build.Compute(_rows, [&](BODY_BUILDER& body, const EXPRS& row) {
      return Over_classes(body, OPCODE::GREATEST, row, [&](const EXPRS& at) { return body.Load(_scores, at); });
    });
    _log_sums = build.Compute(_rows, [&](BODY_BUILDER& body, const EXPRS& row) {
      return Log(Over_classes(body, OPCODE::SUM, row, [&](const EXPRS& at) { return Exp(Shifted(body, at)); }));
    });
  }

  NODE_PTR Value() const {
    const NODE_PTR likelihoods = _build.Compute(_rows, [&](BODY_BUILDER& body, const EXPRS& row) {
      if (Has_soft_labels()) {
        return Over_classes(body, OPCODE::SUM, row, [&](const EXPRS& at) {
          const SCALAR share = body.Load(_labels, at);
          return Select(Equal(share, 0), share, share * Log_probability(body, at));
        });
      }
      const SCALAR label = body.Load(_labels, row);
      const EXPR checked = body.Checked(Select(Is_ignored(body, row), label.Like(0), label), _scores.Shape()[_axis]);
      return Select(Is_ignored(body, row), Literal(body, _dtype, 0), Log_probability(body, Element_of(row, checked)));
    });
    return _build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
      const SCALAR sum = body.Fold(OPCODE::SUM, _rows, [&](const EXPRS& row) { return body.Load(likelihoods, row); });
      return Cast(-sum / body.Load(_count, {}), DTYPE::F32);
    });
  }

  NODE_PTR Cotangent() const {
    return _build.Compute(_scores.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPRS row = Row_of(at);
      const SCALAR target =
          Has_soft_labels()
              ? body.Load(_labels, at)
              : Cast(Equal(Cast(body.Load(_labels, row), DTYPE::I32), Count_of(body, at[_axis], DTYPE::I32)), _dtype);
      // A batch whose labels are all ignored has a loss of NaN, and changes nothing.
      const SCALAR scale = 1 / Max(body.Load(_count, {}), 1);
      if (!_peaks) return -target / Probability(body, at) * scale;
      const SCALAR total = Has_soft_labels() ? Over_classes(body, OPCODE::SUM, row,
                                                            [&](const EXPRS& own) { return body.Load(_labels, own); })
                                             : Cast(Not(Is_ignored(body, row)), _dtype);
      return (Exp(Log_probability(body, at)) * total - target) * scale;
    });
  }

 private:
  bool Has_soft_labels() const { return Is_float(_labels.Dtype()); }
  SCALAR Is_ignored(BODY_BUILDER& body, const EXPRS& row) const {
    return Equal(body.Load(_labels, row), IGNORED_LABEL);
  }

  EXPRS Row_of(EXPRS element) const {
    element.erase(element.begin() + static_cast<ptrdiff_t>(_axis));
    return element;
  }
  EXPRS Element_of(EXPRS row, EXPR label) const {
    row.insert(row.begin() + static_cast<ptrdiff_t>(_axis), label);
    return row;
  }
  SCALAR Over_classes(BODY_BUILDER& body, OPCODE fold, const EXPRS& row,
                      const std::function<SCALAR(const EXPRS&)>& term) const {
    return body.Fold(fold, EXPRS{_scores.Shape()[_axis]},
                     [&](const EXPRS& label) { return term(Element_of(row, label[0])); });
  }

  SCALAR Shifted(BODY_BUILDER& body, const EXPRS& at) const {
    return Widen(body.Load(_scores, at)) - body.Load(_peaks, Row_of(at));
  }
  SCALAR Probability(BODY_BUILDER& body, const EXPRS& at) const { return Max(Widen(body.Load(_scores, at)), FLT_MIN); }
  SCALAR Log_probability(BODY_BUILDER& body, const EXPRS& at) const {
    return _peaks ? Shifted(body, at) - body.Load(_log_sums, Row_of(at)) : Log(Probability(body, at));
  }

  TENSOR_BUILDER& _build;
  NODE_PTR _scores;
  DTYPE _dtype;
  size_t _axis;
  EXPRS _rows;
  NODE_PTR _labels, _count;
  NODE_PTR _peaks, _log_sums;  // Only of logits.
};

LOSS_TERMS Cross_entropy(TENSOR_BUILDER& build, const FORWARD& forward, NODE_PTR output, const TRAINING& training) {
  const auto rank = static_cast<int64_t>(output.Rank());
  const bool is_softmax = output.Is(OPCODE::SOFTMAX) && output.Ints().size() == 1;
  const int64_t given = training.class_axis.value_or(is_softmax ? output.Ints()[0] : rank > 3 ? 1 : -1);
  const int64_t axis = given < 0 ? given + rank : given;
  if (axis < 0 || axis >= rank)
    Fail("the output {} has no axis {} for the classes", output.Type().Bare().Text(), given);
  if (output.Shape()[static_cast<size_t>(axis)] == 1)
    Fail("cross-entropy needs several classes, but axis {} of the output {} has one", axis,
         output.Type().Bare().Text());

  // The gradient through a softmax's own result would vanish for a sample that the model has badly wrong.
  const NODE_PTR scores = is_softmax && output.Ints()[0] == axis ? output.Operand(0) : output;
  NODE_PTR viewed = output;
  while (viewed.Is(OPCODE::MAP) && Unconverted(BODY(viewed.Func()).Value()).Is(OPCODE::LOAD) &&
         viewed.Operand_count() == 1)
    viewed = viewed.Operand(0);
  const bool has_logits = scores != output || !viewed.Is(OPCODE::SOFTMAX);
  const CROSS_ENTROPY loss(build, forward.Image(scores), static_cast<size_t>(axis), has_logits,
                           training.has_soft_labels);
  return {loss.Value(), scores, [loss] { return loss.Cotangent(); }};
}

}  // namespace

LOSS_TERMS Build_loss(TENSOR_BUILDER& build, const FORWARD& forward, NODE_PTR output, const TRAINING& training) {
  while (output.Is(OPCODE::TRANSFER)) output = output.Operand(0);
  return training.loss == LOSS::MSE ? Squared_error(build, output, forward.Image(output))
                                    : Cross_entropy(build, forward, output, training);
}

}  // namespace air::grad
