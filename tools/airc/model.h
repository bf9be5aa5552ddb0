#pragma once

#include <map>

#include "air/base/diagnostic.h"
#include "air/onnx/import.h"
#include "codegen/lower.h"
#include "codegen/run/progress.h"
#include "codegen/tokenizer/tokenizer.h"
#include "tools/airc/commands.h"

// From the command line's words to a program and its inputs.
namespace air::driver {

using NAMED_TENSORS = std::map<std::string, HOST_TENSOR>;

// The command line itself is malformed.
class USAGE_ERROR : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A .npy file, or a .pb file of one TensorProto.
HOST_TENSOR Read_tensor(const std::string& path);
NAMED_TENSORS Read_tensors(const std::vector<std::string>& assignments);

void Note(const std::string& message);
// Writes a file whole, and refuses to write it over the model.
void Write_report(const MODEL_OPTIONS& model, const std::string& path, std::string_view text);
bool Is_checkpoint(const MODEL_OPTIONS& options);
bool Is_tflite(const MODEL_OPTIONS& options);
bool Is_onnx(const MODEL_OPTIONS& options);
onnx::IMPORT_OPTIONS Import_options(const MODEL_OPTIONS& options);

// The operations and tags of the whole model, which need not compile.
tag::DATA_FLOW Load_flow(const MODEL_OPTIONS& options);
// Says so if the model is one root module.
void Note_if_untagged(const SOURCE_TAB& sources, const MODEL_OPTIONS& options);

// An ONNX model, a checkpoint or a .air file. Any of `inputs` that decides a shape is compiled in as a constant.
PROGRAM Load_model(const MODEL_OPTIONS& options, const NAMED_TENSORS& inputs = {});
// The two halves of that: before and after --grad, --jacobian and --train are applied.
PROGRAM Load_forward(const MODEL_OPTIONS& options, const NAMED_TENSORS& inputs = {});
void Differentiate_model(GLOB_SCOPE& glob, const MODEL_OPTIONS& options);
// The same for a run on just these inputs. Symbolic sizes let one program serve most inputs. For others, such as
// those in which axes of one name differ, the sizes are fixed.
PROGRAM Load_fitting(const MODEL_OPTIONS& options, const NAMED_TENSORS& given);
// That of a checkpoint, or of a .air file. Fails with the reason if there is none.
codegen::TOKENIZER Load_tokenizer(const MODEL_OPTIONS& options);
// Records a checkpoint's tokenizer in its program, or says in a note why not.
void Add_tokenizer(const MODEL_OPTIONS& options, GLOB_SCOPE& program);
// Of the processors that --cpu lists, the one that suits this machine best.
std::string Cpu_to_run(const std::string& list);
void Lower_model(GLOB_SCOPE& glob, const MODEL_OPTIONS& options, LEVEL level = LEVEL::LOOP);
// Takes a program to its planned dag, and returns what dag::Operation_flops said before.
ID_MAP<SOURCE_ID, EXPR> Lower_with_flops(GLOB_SCOPE& glob, const MODEL_OPTIONS& options);

inline constexpr const char* PACKING = "packing the weights";
// Makes a LOADED_MODEL, a LOADED_DECODER or an MPI_JOB, and shows the progress of that.
template <typename BUILD, typename... ARGS>
BUILD Built(ARGS&&... args) {
  const codegen::PROGRESS_STEP step(PACKING);
  return BUILD(std::forward<ARGS>(args)...);
}

// The inputs in the order of the program's parameters. Fails if one is missing, but for a cotangent, which is
// then zeros, or 1 if it is of the only output and that has one element.
std::vector<HOST_TENSOR> Arrange_inputs(GLOB_SCOPE& glob, const NAMED_TENSORS& inputs);

// The same, but what is missing is made up and added to `inputs`.
std::vector<HOST_TENSOR> Complete_inputs(GLOB_SCOPE& glob, NAMED_TENSORS& inputs);

// "1,2,3"
std::vector<int32_t> Parse_tokens(std::string_view text);
std::vector<int32_t> Made_up_tokens(int64_t count, int64_t vocabulary);
// For whichever phases of a decoder the program has: prefill the prompt into sequence 0, and decode one more token.
NAMED_TENSORS Decoder_inputs(GLOB_SCOPE& glob, const std::vector<int32_t>& prompt);
// The given inputs, and for a decoder also those for the prompt that --tokens gave, or for a made-up one.
NAMED_TENSORS With_prompt(GLOB_SCOPE& glob, NAMED_TENSORS given, const std::string& tokens);
int64_t Vocabulary(GLOB_SCOPE& glob);

// The notes and warnings so far.
std::vector<std::string>& Remarks();

}  // namespace air::driver
