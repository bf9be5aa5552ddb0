// The IR's own costs: bytes for a node, and the time to build, rewrite, look up an attribute and check a version.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include "air/dag/version_tracker.h"
#include "air/tensor/builder.h"

namespace air {
namespace {

// All that the process has allocated, so that no table is left out of the count.
double Heap_bytes() {
  const auto heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

// A chain of two-operand tensor nodes, each with an origin, in which no two are equal.
class CHAIN {
 public:
  CHAIN() : func(glob), build(func) {
    build.Bind(glob.Sources().Origin(glob.Sources().Add({"Add", "chain"})));
    const TYPE_PTR type = glob.Tensor_type(DTYPE::F32, EXPRS{glob.Int(64)});
    _before = build.Param("x", type);
    last = Sum(_before, build.Param("y", type));
  }

  // With a body that is already interned, as when a pass copies a node.
  void Extend(int64_t count) {
    const FUNC_SCOPE& body = last.Func();
    for (int64_t i = 0; i < count; ++i)
      Append(build.Make(OPCODE::MAP, last.Type(), {last, _before}, build.Fields().Func(body)));
  }

  // Building and interning the body and inferring the type each time, as a reader does.
  void Extend_inferring(int64_t count) {
    for (int64_t i = 0; i < count; ++i) Append(Sum(last, _before));
  }

  GLOB_SCOPE glob;
  FUNC_SCOPE func;
  TENSOR_BUILDER build;
  NODE_PTR last;

 private:
  NODE_PTR Sum(NODE_PTR a, NODE_PTR b) {
    return build.Map({a, b}, [](SCALAR x, SCALAR y) { return x + y; });
  }
  void Append(NODE_PTR node) { _before = std::exchange(last, node); }

  NODE_PTR _before;
};

void Build(benchmark::State& state) {
  while (state.KeepRunning()) {
    CHAIN chain;
    const double before = Heap_bytes();
    chain.Extend(state.range());
    state.counters["bytes_per_node"] = (Heap_bytes() - before) / static_cast<double>(state.range());
  }
  state.SetItemsProcessed(state.iterations() * state.range());
}
// The builder's index has just doubled at 790,000 nodes, which is the worst case for bytes.
BENCHMARK(Build)->Arg(100000)->Arg(790000)->Arg(1000000)->Unit(benchmark::kMillisecond);

void Build_inferring(benchmark::State& state) {
  while (state.KeepRunning()) CHAIN().Extend_inferring(state.range());
  state.SetItemsProcessed(state.iterations() * state.range());
}
BENCHMARK(Build_inferring)->Arg(10000)->Unit(benchmark::kMillisecond);

void Rewrite_all(benchmark::State& state) {
  CHAIN chain;
  chain.Extend(state.range());
  chain.build.Result("sum", chain.last);
  const auto keep = [](const MATCH&, TENSOR_BUILDER&) { return std::optional<NODE_PTR>(); };
  while (state.KeepRunning()) benchmark::DoNotOptimize(Rewrite(chain.func, keep).Size());
  state.SetItemsProcessed(state.iterations() * state.range());
}
BENCHMARK(Rewrite_all)->Arg(100000)->Unit(benchmark::kMillisecond);

// The node has four of these and its origin.
void Look_up_attribute(benchmark::State& state) {
  CHAIN chain;
  for (const char* key : {"cost", "stage", "owner", "level"}) chain.last.Set_attr(key, int64_t{3});
  while (state.KeepRunning()) benchmark::DoNotOptimize(chain.last.Attr<int64_t>("cost"));
}
BENCHMARK(Look_up_attribute);

void Check_version(benchmark::State& state) {
  dag::VERSION_TRACKER tracker;
  const dag::TRACKED_TENSOR tensor = tracker.Register_tensor();
  while (state.KeepRunning()) tracker.Check_version(tensor.Id(), 0);
}
BENCHMARK(Check_version);

}  // namespace
}  // namespace air
