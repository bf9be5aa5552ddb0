#include "codegen/placement.h"

#include "air/base/text.h"
#include "air/ir/launch_kind.h"
#include "air/ir/views.h"
#include "codegen/emit/unit.h"
#include "codegen/gpu/block_builder.h"

namespace air::codegen {
namespace {

bool Is_transfer(NODE_PTR node) { return node.Is(OPCODE::TRANSFER) || Kind_of(node) == LAUNCH_KIND::TRANSFER; }

// A CUDA program has no kernels and no workspace on the host: host tensors only enter and leave it, by transfers.
void Check_tensors_for_gpu(const FUNC_SCOPE& entry) {
  const auto is_on_host = [](NODE_PTR node) { return node.Type().Tensor_attrs().device == "cpu"; };
  for (const NODE_PTR node : entry.Nodes()) {
    if (node.Is(OPCODE::STATE) && node.As<STATE>().offset % gpu::ACCESS_BYTES != 0)
      Fail("on a GPU, the state {} must start at a multiple of {} bytes", Quote(node.As<STATE>().name),
           gpu::ACCESS_BYTES);
    for (const NODE_PTR operand : node.Operands()) {
      if (Is_transfer(node) && !(operand.Type().Is_plain() && node.Type().Is_plain()))
        Fail("the transfer of {} has strides", Quote(operand.Tensor_name()));
      const bool enters = operand.Is(OPCODE::PARAM) || operand.Is(OPCODE::OUTPUT);
      const bool is_moved =
          Is_transfer(node) ? enters || !is_on_host(operand) : node.Is(OPCODE::RESULT) && Is_transfer(operand);
      if (is_moved || (!is_on_host(operand) && (!is_on_host(node) || Is_transfer(node)))) continue;
      Fail("{} is on cpu, but the kernels run on cuda, and no transfer stands between them",
           Quote(node.Is(OPCODE::RESULT) ? node.Sym().Name() : operand.Tensor_name()));
    }
  }
}

}  // namespace

const TARGET& Place(GLOB_SCOPE& glob, std::string_view asked) {
  const std::string gpu = Gpu_of(glob.Entry());
  const TARGET* recorded = Recorded_target(glob);
  const TARGET& target = recorded != nullptr ? *recorded
                                             : Find_target(!asked.empty() ? asked
                                                           : gpu.empty()  ? "native"
                                                                          : "cuda");
  if (!asked.empty() && &Find_target(asked) != &target) {
    Fail("the program is already lowered for {}, not for {}", target.name, Find_target(asked).name);
  }
  if (!gpu.empty() && !target.is_cuda) Fail("the program has tensors on {}, so it needs --target cuda", gpu);
  if (target.is_cuda) Check_tensors_for_gpu(glob.Entry());
  if (recorded == nullptr) Record_target(glob, target);
  return target;
}

}  // namespace air::codegen
