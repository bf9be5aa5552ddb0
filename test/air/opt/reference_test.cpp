#include "air/opt/reference.h"

#include <gtest/gtest.h>

#include "air/ir/verify.h"
#include "air/tensor/evaluate.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

TEST(Reference, EverySumIsWidenedAndKeepsItsValue) {
  const PROGRAM program = After("match-attention,decompose", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n"), 4});
    const NODE_PTR weights = b.Softmax(b.Matmul(x, b.Input({4, 5})), {1});
    return {b.Matmul(weights, b.Input({5, 2})), b.Layer_norm(x, {1}, 1e-5), b.Matmul(x, b.Weights({4, 3}))};
  });
  const TENSORS inputs = Random_inputs(*program);
  const FUNC_SCOPE widened = opt::Widen_sums(program->Entry());
  Verify(widened);
  Expect_close(Evaluate(widened, inputs), Evaluate(program->Entry(), inputs));
  std::vector<DTYPE> sums;
  for (const NODE_PTR node : widened.Nodes()) {
    for (const NODE_PTR fold : node.Meta().Has(PROP_BODY) ? BODY(node.Func()).Folds() : NODES())
      sums.push_back(fold.Dtype());
  }
  EXPECT_EQ(sums, std::vector(6, DTYPE::F64));
  EXPECT_FALSE(opt::Rounds_values(widened));
}

TEST(Reference, ANudgeMovesOnlyTheValuesNearATie) {
  const auto tensor = [](std::vector<int64_t> shape, const std::vector<NUMBER>& values) {
    return HOST_TENSOR::Of(DTYPE::F32, std::move(shape), values);
  };
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES { return {b.Op(ROUND, {b.Input({2})})}; });
  EXPECT_TRUE(opt::Rounds_values(program->Entry()));
  const FUNC_SCOPE nudged = opt::Nudge_rounding(program->Entry());
  Verify(nudged);
  Expect_close(Evaluate(nudged, TENSORS{tensor({}, {{.real = 0.02}}), tensor({2}, {{.real = 3.49}, {.real = 3.4}})}),
               {tensor({2}, {{.real = 4}, {.real = 3}})});
}

}  // namespace
}  // namespace air::test
