// The PTX instructions that generated code writes inline, from their descriptions in NVIDIA's PTX ISA.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "call.h"
#include "grid.h"
#include "memory.h"

extern uint3 threadIdx;
extern unsigned char airc_shared[];

namespace stand_in {
namespace {

enum class ELEMENT { F16, BF16, TF32, U8, S8 };

struct INSTRUCTION {
  // An operand by its number, or a literal.
  struct ARGUMENT {
    bool is_operand;
    unsigned value;
  };

  void (*run)(const INSTRUCTION& instruction, const OPERAND* arguments);
  std::vector<ARGUMENT> arguments;
  bool is_transposed = false;
  ELEMENT left = {}, right = {};
  unsigned depth = 0;
};

unsigned Lane() { return threadIdx.x % WARP_SIZE; }

template <class T>
void Put(const OPERAND& operand, T value) {
  if (operand.output == nullptr) Fatal("a PTX instruction writes an operand that is no output");
  std::memcpy(operand.output, &value, sizeof value);
}

float Float_of(unsigned long long bits) { return __builtin_bit_cast(float, static_cast<uint32_t>(bits)); }

unsigned char* In_shared(unsigned long long address, size_t bytes, const char* name) {
  if (address % bytes != 0) Fatal("an address of %s is not aligned to %zu bytes", name, bytes);
  if (!Is_shared(airc_shared + address, bytes)) Fatal("%s reaches past the launch's shared memory", name);
  return airc_shared + address;
}

// A lane reads its row before it meets the others, since the instruction does not order memory.
void Load_matrices(const INSTRUCTION& instruction, const OPERAND* arguments) {
  OFFERS& rows = Next_offers();
  std::memcpy(rows.of_lane[Lane()], In_shared(arguments[4].bits, 16, "ldmatrix"), 16);
  Meet_warp();
  for (unsigned matrix = 0; matrix < 4; matrix++) {
    uint16_t pair[2];
    for (unsigned i = 0; i < 2; i++) {
      unsigned row = Lane() / 4;
      unsigned column = Lane() % 4 * 2 + i;
      if (instruction.is_transposed) std::swap(row, column);
      std::memcpy(&pair[i], rows.of_lane[matrix * 8 + row] + 2 * column, 2);
    }
    Put(arguments[matrix], pair[0] | uint32_t{pair[1]} << 16);
  }
}

unsigned Per_register(ELEMENT type) { return type == ELEMENT::TF32 ? 1 : type < ELEMENT::TF32 ? 2 : 4; }

float Element(ELEMENT type, unsigned long long bits, unsigned index) {
  switch (type) {
    case ELEMENT::F16: return Half_to_float(static_cast<uint16_t>(bits >> 16 * index));
    case ELEMENT::BF16: return Bfloat_to_float(static_cast<uint16_t>(bits >> 16 * index));
    case ELEMENT::TF32: return Float_of(bits & 0xffffe000);
    case ELEMENT::U8: return static_cast<uint8_t>(bits >> 8 * index);
    default: return static_cast<int8_t>(bits >> 8 * index);
  }
}

// The arguments are the registers of D, A, B and C. Every four lanes hold two rows of A and a column of B.
void Multiply(const INSTRUCTION& instruction, const OPERAND* arguments) {
  const unsigned count = Per_register(instruction.left);
  const unsigned of_b = instruction.depth / count / 4;
  const unsigned of_a = 2 * of_b;
  if (instruction.arguments.size() != 8 + of_a + of_b) Fatal("an mma has the wrong number of registers");
  OFFERS& offers = Next_offers();
  const auto elements = [&](unsigned lane, unsigned number) {
    return reinterpret_cast<float*>(offers.of_lane[lane]) + number * count;
  };
  for (unsigned number = 0; number < of_a + of_b; number++) {
    const ELEMENT type = number < of_a ? instruction.left : instruction.right;
    for (unsigned i = 0; i < count; i++) elements(Lane(), number)[i] = Element(type, arguments[4 + number].bits, i);
  }
  Meet_warp();
  for (unsigned sum = 0; sum < 4; sum++) {
    const unsigned column = Lane() % 4 * 2 + sum % 2;
    double total = 0;
    for (unsigned word = 0; word < 4 * of_b; word++) {
      const float* a = elements(Lane() / 4 * 4 + word % 4, word / 4 * 2 + sum / 2);
      const float* b = elements(column * 4 + word % 4, of_a + word / 4);
      for (unsigned i = 0; i < count; i++) total += double{a[i]} * b[i];
    }
    const unsigned long long before = arguments[4 + of_a + of_b + sum].bits;
    if (count == 4) {
      Put(arguments[sum], static_cast<uint32_t>(before + static_cast<int64_t>(total)));
    } else {
      Put(arguments[sum], static_cast<float>(Float_of(before) + total));
    }
  }
}

// Ties go away from zero.
void Round_to_tf32(const INSTRUCTION& /*instruction*/, const OPERAND* arguments) {
  const auto bits = static_cast<uint32_t>(arguments[1].bits);
  Put(arguments[0], Float_of(bits) != Float_of(bits) ? 0x7fffe000 : (bits + 0x1000) & 0xffffe000);
}

struct ASYNC_COPY {
  unsigned char* to;
  const void* from;
  size_t bytes, bytes_read;
  unsigned group;
};

struct COPIES {
  std::deque<ASYNC_COPY> pending;
  unsigned groups = 0;
};
auto& copies_of_threads = Immortal<std::vector<COPIES>>();

COPIES& Own_copies() {
  if (copies_of_threads.size() <= threadIdx.x) copies_of_threads.resize(threadIdx.x + 1);
  return copies_of_threads[threadIdx.x];
}

// The destination is spoilt at once, and gets its bytes only when the thread waits for them.
void Copy_async(const INSTRUCTION& /*instruction*/, const OPERAND* arguments) {
  const ASYNC_COPY copy = {In_shared(arguments[0].bits, arguments[2].bits, "cp.async"),
                           reinterpret_cast<const void*>(arguments[1].bits), arguments[2].bits, arguments[3].bits,
                           Own_copies().groups};
  if (copy.bytes_read > 0 && (arguments[1].bits % copy.bytes != 0 || !Is_device(copy.from, copy.bytes_read)))
    Fatal("the source of cp.async is not aligned to %zu bytes, or not within one allocation", copy.bytes);
  std::memset(copy.to, 0xFF, copy.bytes);
  Own_copies().pending.push_back(copy);
}

void Commit_copies(const INSTRUCTION& /*instruction*/, const OPERAND* /*arguments*/) { Own_copies().groups++; }

void Wait_for_copies(const INSTRUCTION& /*instruction*/, const OPERAND* arguments) {
  auto& [pending, groups] = Own_copies();
  for (; !pending.empty() && pending.front().group + arguments[0].bits < groups; pending.pop_front()) {
    std::memset(pending.front().to, 0, pending.front().bytes);
    std::memcpy(pending.front().to, pending.front().from, pending.front().bytes_read);
  }
}

INSTRUCTION Instruction_named(const std::string& name) {
  using E = ELEMENT;
  static const std::map<std::string, INSTRUCTION> known = {
      {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", {Load_matrices, {}}},
      {"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16", {Load_matrices, {}, true}},
      {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", {Multiply, {}, false, E::F16, E::F16, 8}},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", {Multiply, {}, false, E::F16, E::F16, 16}},
      {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", {Multiply, {}, false, E::BF16, E::BF16, 16}},
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", {Multiply, {}, false, E::TF32, E::TF32, 8}},
      {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", {Multiply, {}, false, E::U8, E::S8, 32}},
      {"mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", {Multiply, {}, false, E::S8, E::S8, 32}},
      {"cvt.rna.tf32.f32", {Round_to_tf32, {}}},
      {"cp.async.ca.shared.global", {Copy_async, {}}},
      {"cp.async.cg.shared.global", {Copy_async, {}}},
      {"cp.async.commit_group", {Commit_copies, {}}},
      {"cp.async.wait_group", {Wait_for_copies, {}}},
  };
  if (known.count(name) == 0) Fatal("the PTX instruction %s is not supported", name.c_str());
  return known.at(name);
}

INSTRUCTION Parse(const char* text) {
  const size_t length = std::strcspn(text, " ;");
  INSTRUCTION instruction = Instruction_named({text, length});
  for (const char* at = text + length; *(at += std::strcspn(at, "0123456789")) != 0;) {
    char* end = nullptr;
    instruction.arguments.push_back({at[-1] == '%', static_cast<unsigned>(std::strtoul(at, &end, 10))});
    at = end;
  }
  return instruction;
}

// By the address of the text, which may be another's once a library is unloaded. So it lasts for a block.
auto& parsed_instructions = Immortal<std::map<const char*, INSTRUCTION>>();

}  // namespace

void Reset_ptx() {
  parsed_instructions.clear();
  for (COPIES& copies : copies_of_threads) copies.pending.clear();
}

void Run_ptx(const char* text, const OPERAND* operands) {
  auto found = parsed_instructions.find(text);
  if (found == parsed_instructions.end()) found = parsed_instructions.emplace(text, Parse(text)).first;
  const INSTRUCTION& instruction = found->second;
  OPERAND arguments[16];
  OPERAND* next = arguments;
  for (const auto [is_operand, value] : instruction.arguments)
    *next++ = is_operand ? operands[value] : OPERAND{nullptr, value};
  instruction.run(instruction, arguments);
}

}  // namespace stand_in
