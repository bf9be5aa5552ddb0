// Builds a graph, runs a pass of its own on it, and writes C into the folder that its argument names.
#include <air/ir/verify.h>
#include <air/tensor/builder.h>
#include <codegen/emit.h>
#include <codegen/lower.h>

using namespace air;

namespace {

// y = sqrt(x times its transpose), for any number of rows.
FUNC_SCOPE Build_graph(GLOB_SCOPE& glob) {
  FUNC_SCOPE func(glob);
  TENSOR_BUILDER build(func);
  const auto from = [&](const char* type, const char* name, const char* module) {
    build.Bind(glob.Sources().Origin(glob.Sources().Add({.type = type, .name = name, .tags = {module}})));
  };

  from("Input", "x", "/");
  const NODE_PTR x = build.Param("x", glob.Tensor_type(DTYPE::F32, EXPRS{glob.New_dim({"rows"}), glob.Int(8)}));
  from("Gram", "gram", "/similarity");
  const NODE_PTR gram = build.Matmul(x, build.Transpose(x, {1, 0}));
  from("Sqrt", "root", "/output");
  const NODE_PTR root = build.Map({gram}, Sqrt);
  root->Set_attr("owner", "example");
  build.Result("y", root);
  return func;
}

// Keeps square roots from giving NaN. The rewriter carries origins and attributes over to what the rule builds.
FUNC_SCOPE Guard_roots(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::MAP) || !BODY(node.Func()).Value().Is(OPCODE::SQRT)) return std::nullopt;
    return build.Map({match.Image(node.Operand(0))}, [](SCALAR value) { return Sqrt(Max(value, 0)); });
  });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    GLOB_SCOPE glob;
    glob.Set_entry(Guard_roots(Build_graph(glob)));
    Verify(glob.Entry());
    codegen::Lower(glob);
    codegen::Emit(glob, "net", argc > 1 ? argv[1] : "out");
  } catch (const DIAGNOSTIC& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
