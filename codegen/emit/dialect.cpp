#include "codegen/emit/dialect.h"

#include "codegen/emit/c_text.h"
#include "codegen/emit/operation_text.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

const DIALECT& C_dialect() {
  static const DIALECT dialect = {
      .source_suffix = ".c",
      .makefile = "Makefile.c.in",
      .mpi_compiler = "MPICC ?= mpicc\nCC = $(MPICC)\n",
      .part_linker = "`$(CC) -print-prog-name=ld`",
      .kernel_prelude = {"threads.h"},
      .execute = "execute.h",
      .phase = "phase.h",
      .exchange = "exchange.h",
      .queues = "",
      .device = {},

      .kernel_head = "AIRC_KERNEL void",
      .scratch_parameter = "float* AIRC_RESTRICT scratch",
      .dim_type = DTYPE::I64,
      .coordinate = "",
      .vector_type = C_vector_type,
      .vector_load = "{0}_load({1})",
      .vector_store = "{0}_store({1}, {2})",
      .masked_load = "airc_masked_load({0}, {1}, {2})",
      .masked_store = "airc_masked_store({0}, {1}, ({2}), {3})",  // A macro would split a list of lanes.
      .vector_zero = "{0}_splat(0)",
      .vector_of = "({0}){{{2}}}",

      .host_parameters = {{"airc_barrier*", "barrier"}, {"int64_t", "thread"}, {"int64_t", "threads"}},
      .host_thread = "thread",
      .first_thread = "thread == 0",
      .launch = "{0}({1})",
      .copy = "",
      .communicate = "{0}",
      .step = "{0};",
      .fetch = "{0} = *({1});",
  };
  return dialect;
}

const DIALECT& Wasm_dialect() {
  static const DIALECT dialect = [] {
    DIALECT wasm = C_dialect();
    wasm.makefile = "Makefile.wasm.in";
    wasm.loader = "model.js";
    return wasm;
  }();
  return dialect;
}

const DIALECT& Cuda_dialect() {
  static const DIALECT dialect = {
      .source_suffix = ".cu",
      .makefile = "Makefile.cuda.in",
      .mpi_compiler = "MPICXX ?= mpicxx\nHOST_FLAGS = -ccbin $(MPICXX) -DOMPI_SKIP_MPICXX\n",
      .part_linker = "$(LD)",
      .kernel_prelude = {"block.cuh", "launch.cuh"},
      .execute = "execute.cuh",
      .phase = "phase.cuh",
      .exchange = "exchange.cuh",
      .queues = "queues.h",
      .device = {"device.h", "device.c"},

      .kernel_head = "AIRC_KERNEL({0}) void",
      .scratch_parameter = "float* scratch",  // Blocks read each other's.
      .dim_type = DTYPE::I32,
      .coordinate = "const {0} {1} = ({0}){1}Idx.x;",
      .vector_type = [](TYPE_PTR type) { return fmt::format("airc_pack<{}, {}>", C_type(type.Dtype()), type.Lanes()); },
      .vector_load = "airc_load<{2}>({1})",
      .vector_store = "airc_store({1}, {2})",
      .masked_load = "",
      .masked_store = "",
      .vector_zero = "{0}()",
      .vector_of = "airc_pack_of<{1}>({2})",

      .host_parameters = {{"const airc_queues&", "queues"}},
      .host_thread = "0",
      .first_thread = "",
      .launch = "airc_launch({0}, {2}, {3}, {4}, queues.streams[{5}],{1})",
      .copy = "airc_copy({0}, {1}, {2}, queues.streams[{3}])",
      .communicate = "({0}, true)",  // A failure stays in the links.
      .step = "AIRC_STEP({1}, {0});",
      .fetch = "AIRC_CHECK(airc_fetch(&{0}, {1}, sizeof {0}, queues.streams[0]));",
  };
  return dialect;
}

}  // namespace

const DIALECT& Dialect_of(const TARGET& target) {
  return target.is_cuda                                     ? Cuda_dialect()
         : feature::Has_all(target.features, feature::WASM) ? Wasm_dialect()
                                                            : C_dialect();
}

}  // namespace air::codegen
