#pragma once

#include <map>
#include <string>

#include "air/base/file.h"
#include "air/decoder/decoder_info.h"
#include "air/ir/section.h"
#include "air/tensor/evaluate.h"
#include "codegen/emit/dialect.h"

namespace air::codegen {

using CHECKSUMS = std::vector<uint64_t>;  // Of each shard's weights.

// A loop-level program with the names that its files give to things.
struct UNIT {
  // Fails unless the program is at the loop level and `name` can prefix C identifiers. If the program is not yet legal,
  // `entry` is a copy that is.
  UNIT(GLOB_SCOPE& program, std::string model_name);

  const std::string& Kernel_name(NODE_PTR launch) const { return kernel_names.at(launch.Func().Id()); }
  // The section after which the interface names the function that a node belongs to.
  SECTION Function_of(NODE_PTR node) const;
  // The declaration of a tensor in a function's prototype.
  std::string Parameter(size_t tensor) const;
  // Whether any kernel has a node of that opcode.
  bool Has_opcode(OPCODE opcode) const;
  // "net.weights", or "net.3.weights" where there are several shards, or "net.c.weights" for the assembler to embed.
  std::string Weights_file(int64_t shard) const;
  // Past the file's header.
  int64_t Weight_offset(NODE_PTR weight) const {
    return variant_prefix.empty() ? weight.Int() : weight_offsets[weight.Id()];
  }
  // Whether the weights are embedded and few enough to stand in the source, so that they need no file.
  bool Spells_weights() const;
  // How many parts of the source are worth compiling side by side.
  size_t Most_parts() const;
  // Makes it one of several units in a source, each for another processor.
  void Become_variant();

  GLOB_SCOPE& glob;
  const TARGET& target;
  const DIALECT& dialect;
  std::unique_ptr<FUNC_SCOPE> legalised;
  const FUNC_SCOPE& entry;
  WORKSPACE workspace;
  std::string name;
  std::string macro_prefix;
  ID_MAP<NODE_ID, SECTION> sections;
  NODES tensors;  // The inputs, the outputs, and then those that differentiation has added.
  NODES inputs;
  NODES outputs;
  NODES launches;
  ID_MAP<NODE_ID, NODE_PTR> storages;
  std::optional<DECODER_INFO> decoder;
  bool is_checked;
  bool is_profiled;
  bool embeds_weights;
  std::vector<std::string> argument_names;  // Of the tensors.
  size_t max_rank = 1;                      // Of those.
  std::vector<std::string> dim_names;       // "dim_batch"
  std::map<FUNC_ID, std::string> kernel_names;
  int64_t weights_header_size;
  MESH mesh;
  struct SHARD {
    int64_t weights_size;  // Of the file.
    int64_t cache_size;
  };
  std::vector<SHARD> shards;

  // Only a variant has these.
  std::string variant_prefix;               // Of its kernels and functions: "avx2_".
  ID_MAP<NODE_ID, int64_t> weight_offsets;  // In the file that all share.
};

// The units of one library. Several differ only in their processors, and have the fastest last.
using UNITS = std::vector<const UNIT*>;
// The one whose interface stands for all. It has the most measured dimensions, which a tape must hold.
const UNIT& Lead_of(const UNITS& units);
size_t Most_parts(const UNITS& units);

// The target that lowering recorded in the program, or null.
const TARGET* Recorded_target(GLOB_SCOPE& glob);
void Record_target(GLOB_SCOPE& glob, const TARGET& target);

// What a program's source is to have. It stays with the program, also through a .air file.
enum class FEATURE : uint8_t { CHECKED, PROFILED, EMBEDDED };
void Record(GLOB_SCOPE& glob, FEATURE feature);
bool Has(GLOB_SCOPE& glob, FEATURE feature);

// The "cuda:N" that tensors are placed on, or nothing. Fails if there are several.
std::string Gpu_of(const FUNC_SCOPE& entry);

// What a GPU keeps at the start of the workspace: the flag for a bad index, and then its blocks' counters.
int64_t Gpu_flag_bytes(const FUNC_SCOPE& dag);

// What a program with a backward pass keeps after those: the stamp of the run whose values the workspace holds.
int64_t Stamp_bytes(const FUNC_SCOPE& dag);

// Writes the content of the one shard's file to `to`, which has its size, and returns the checksum.
uint64_t Fill_weights(const UNIT& unit, std::span<std::byte> to);
// Adds each shard's file.
CHECKSUMS Write_weights(const UNIT& unit, STAGING& staging);

// Streams the variants' weights, without the file's header. A tensor that several have is there once. Gives each
// variant its offsets and the file's size, and returns the checksum.
uint64_t Merge_weights(std::span<UNIT> variants, const BYTE_SINK& sink);
std::vector<std::byte> Weights_header(const UNIT& unit, int64_t shard, uint64_t checksum);

std::string Header_text(const UNITS& units);
// The host's code ends with `more`.
std::string Source_text(const UNITS& units, const CHECKSUMS& checksums, std::string_view more);
// What the source needs if the weights are embedded. Only a unit that spells them out reads `weights`.
std::string Embedded_text(const UNIT& unit, std::span<const std::byte> weights);
// What runs a CUDA program from C: codegen/prelude/cuda/device.h and its source. A C program needs nothing.
std::string Device_text(const UNIT& unit);
std::string Main_text(const UNIT& unit);
std::string Manifest_text(const UNITS& units, const CHECKSUMS& checksums);
// What nvcc needs to link the program.
std::string Cuda_libraries(const UNIT& unit);
// What the C compiler needs for the kernels to be fast.
std::string Kernel_flags(const TARGET& target);
// For several processors they are those that suit any.
std::string Kernel_flags(const std::vector<const TARGET*>& targets);

// Emit, for loop-level programs of one model on different CPUs, the fastest last. The library chooses when it runs.
void Emit_variants(const std::vector<GLOB_SCOPE*>& programs, const std::string& name, const std::string& folder);

}  // namespace air::codegen
