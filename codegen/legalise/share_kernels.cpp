// Each step of an unrolled recurrence reads another slice, and would have a kernel of its own. Kernels are compared
// after they have been lowered, each with its true offsets. So two are the same only if their accesses have the same
// widths, and every access keeps its address, and with that its alignment.
#include <algorithm>
#include <map>

#include "air/ir/expr_tab.h"
#include "air/ir/launch_kind.h"
#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/optimise.h"

namespace air::codegen {
namespace {

// Whether its first field is an offset from one of the kernel's own pointers, which is its first operand.
bool Is_direct_access(NODE_PTR node) {
  return (node.Is(OPCODE::READ) || node.Is(OPCODE::WRITE) || node.Is(OPCODE::PREFETCH) || node.Is(OPCODE::ADVANCE)) &&
         node.Operand(0).Is(OPCODE::CAPTURE);
}

// The terms of an access's offset that have no variables.
EXPR Fixed_offset(NODE_PTR access) {
  EXPR_TAB& tab = access.Glob().Exprs();
  std::vector<TERM> terms(tab.Terms(access.Expr()).begin(), tab.Terms(access.Expr()).end());
  std::erase_if(terms, [&](const TERM& term) { return !tab.Of(term).Vars().empty(); });
  return tab.Sum(std::move(terms));
}

// All of a kernel but those terms.
std::vector<int64_t> Skeleton(const FUNC_SCOPE& kernel) {
  std::vector<int64_t> words;
  for (const NODE_PTR node : kernel.Nodes()) {
    words.insert(words.end(),
                 {static_cast<int64_t>(node.Opcode()), node.Type().Id().Value(), std::ssize(node.Operands())});
    for (const NODE_PTR operand : node.Operands()) words.push_back(operand.Id().Value());
    const size_t first_field = words.size();
    words.insert(words.end(), node.Fields().begin(), node.Fields().end());
    if (Is_direct_access(node)) words[first_field] = (node.Expr() - Fixed_offset(node)).Id().Value();
  }
  return words;
}

// Kernels with one skeleton, as one.
class SHARED_KERNEL {
 public:
  explicit SHARED_KERNEL(std::vector<const FUNC_SCOPE*> members) : _members(std::move(members)) {
    const FUNC_SCOPE& first = *_members[0];
    const NODES captures = first.Nodes(OPCODE::CAPTURE);
    for (size_t i = 0; i < captures.size(); ++i) _pointers.push_back({captures[i], i});
    for (const NODE_PTR node : first.Nodes()) {
      for (size_t i = 0; i < node.Operand_count(); ++i) {
        if (node.Operand(i).Is(OPCODE::CAPTURE)) Pointer_for(node, i);
      }
    }
    // No two pointers may alias what is written.
    constexpr size_t MAX_ADDED = 8;
    if (_pointers.size() > captures.size() + MAX_ADDED || std::ranges::count(_pointers, 0U, &POINTER::position) > 1)
      return;

    FUNC_SCOPE func(first.Glob());
    KERNEL_COPY copy(func);
    for (POINTER& pointer : _pointers) pointer.image = copy.Make(OPCODE::CAPTURE, pointer.capture.Type());
    for (const NODE_PTR node : first.Nodes()) {
      if (node.Is(OPCODE::CAPTURE)) continue;
      NODES operands = copy.Operands_of(node);
      for (size_t i = 0; i < operands.size(); ++i) {
        if (node.Operand(i).Is(OPCODE::CAPTURE)) operands[i] = Pointer_for(node, i).image;
      }
      EXPR passed = Is_direct_access(node) ? Pointer_for(node, 0).offsets[0] : first.Glob().Int(0);
      copy.Copy_node(node, operands, [&](EXPR expr) { return copy.Image(expr) - std::exchange(passed, expr.Lift(0)); });
    }
    _kernel = &copy.Finish();
  }

  void Redirect(LAUNCH& launch, size_t member) const {
    if (_kernel == nullptr) return;
    const EXPR zero = _kernel->Glob().Int(0);
    const EXPRS before = std::exchange(launch.offsets, {});
    for (const POINTER& pointer : _pointers) {
      if (launch.offsets.size() > launch.inputs.size()) launch.inputs.push_back(launch.inputs[pointer.position - 1]);
      launch.offsets.push_back((before.empty() ? zero : before[pointer.position]) +
                               (pointer.offsets.empty() ? zero : pointer.offsets[member]));
    }
    launch.kernel = _kernel;
  }

 private:
  struct POINTER {
    NODE_PTR capture;
    size_t position;     // Among the launch's operands.
    EXPRS offsets = {};  // What each member passes. Empty while nothing uses the pointer.
    NODE_PTR image = {};
  };

  // How far each member's access lies past the lowest, or else past the start.
  EXPRS Offsets(NODE_PTR node, size_t operand) const {
    EXPRS offsets(_members.size(), node.Glob().Int(0));
    if (operand != 0 || !Is_direct_access(node)) return offsets;
    std::ranges::transform(_members, offsets.begin(),
                           [&](const FUNC_SCOPE* member) { return Fixed_offset(member->Node(node.Id())); });
    EXPR lowest = offsets[0];
    for (const EXPR offset : offsets) {
      if (!(offset - lowest).Is_nonnegative()) lowest = (lowest - offset).Is_nonnegative() ? offset : offset.Lift(0);
    }
    for (EXPR& offset : offsets) offset = offset - lowest;
    return offsets;
  }

  // Accesses that move together share a pointer. An input that is read at x[i] and at x[n - i] is passed twice.
  POINTER& Pointer_for(NODE_PTR node, size_t operand) {
    const EXPRS offsets = Offsets(node, operand);
    size_t position = 0;
    for (POINTER& pointer : _pointers) {
      if (pointer.capture != node.Operand(operand)) continue;
      if (pointer.offsets.empty()) pointer.offsets = offsets;
      if (pointer.offsets == offsets) return pointer;
      position = pointer.position;
    }
    return _pointers.emplace_back(POINTER{node.Operand(operand), position, offsets});
  }

  std::vector<const FUNC_SCOPE*> _members;
  std::vector<POINTER> _pointers;
  const FUNC_SCOPE* _kernel = nullptr;  // Unset if they cannot be one.
};

bool Takes_offsets(NODE_PTR launch) { return !Is_exchange(launch) && Kind_of(launch) != LAUNCH_KIND::TRANSFER; }

}  // namespace

FUNC_SCOPE Share_kernels(const FUNC_SCOPE& entry) {
  using MEMBERS = std::vector<const FUNC_SCOPE*>;
  std::map<std::vector<int64_t>, MEMBERS> groups;
  ID_MAP<FUNC_ID, std::pair<const MEMBERS*, size_t>> membership;
  for (const NODE_PTR launch : entry.Nodes(OPCODE::LAUNCH)) {
    if (!Takes_offsets(launch) || membership[launch.Func().Id()].first != nullptr) continue;
    MEMBERS& members = groups[Skeleton(launch.Func())];
    membership[launch.Func().Id()] = {&members, members.size()};
    members.push_back(&launch.Func());
  }
  std::map<const MEMBERS*, SHARED_KERNEL> shared;
  return Edit_launches(entry, [&](LAUNCH& launch, NODE_PTR node) {
    const auto [members, member] = membership[launch.kernel->Id()];
    if (Takes_offsets(node) && members->size() > 1)
      shared.try_emplace(members, *members).first->second.Redirect(launch, member);
  });
}

}  // namespace air::codegen
