#include "air/decoder/decoder_info.h"

#include <algorithm>

#include "air/ir/views.h"

namespace air {
namespace {

constexpr std::string_view CONTEXT_KEY = "airc_max_context";
constexpr std::string_view END_KEY = "airc_end_tokens";

}  // namespace

std::optional<DECODER_INFO> DECODER_INFO::Of(GLOB_SCOPE& glob) {
  const SYM_PTR program = glob.Entry_sym();
  if (!program.Has_attr(CONTEXT_KEY)) return std::nullopt;
  const std::vector<DIM_DATA>& dims = glob.Dims();
  const NODES results = Outputs(glob.Entry());
  constexpr std::string_view COMPLAINT =
      "it is marked as a decoder, but does not have a decoder's dimensions and tensors";
  if (dims.size() != 3 || results.empty() || results[0].Rank() != 2) Fail("{}", COMPLAINT);
  const auto ends = program.Attr_array<int64_t>(END_KEY);
  DECODER_INFO info{results[0].Shape()[1].Constant().value_or(0),
                    program.Attr<int64_t>(CONTEXT_KEY),
                    dims[2].max,
                    dims[0].max,
                    {ends.begin(), ends.end()}};

  std::vector<TYPE_PTR> types;
  for (const NODES& tensors : {glob.Entry().Nodes(OPCODE::PARAM), results}) {
    for (const NODE_PTR tensor : tensors) types.push_back(tensor.Type().Storage_type());
  }
  const auto list = [&](EXPR size) { return glob.Tensor_type(DTYPE::I32, {&size, 1}); };
  const auto logits = [&](EXPR rows) { return glob.Tensor_type(DTYPE::F32, EXPRS{rows, glob.Int(info.vocabulary)}); };
  const EXPR rows = glob.Dim(DIM_ID(1));
  const EXPR batch = glob.Dim(DIM_ID(2));
  const std::vector expected = {list(glob.Dim(DIM_ID(0))),
                                list(glob.Int(3)),
                                list(rows),
                                list(batch),
                                list(batch),
                                list(batch),
                                logits(rows),
                                logits(batch)};
  const auto is_between = [](int64_t value, int64_t limit) { return value >= 1 && value <= limit; };
  if (types != expected || dims[1].max != info.chunk || !is_between(info.max_batch, MAX_BATCH) ||
      !is_between(info.max_context, MAX_CONTEXT) || !is_between(info.chunk, info.max_context) ||
      !is_between(info.vocabulary, DIM_DATA::LIMIT) || std::ranges::any_of(dims, &DIM_DATA::min))
    Fail("{}", COMPLAINT);
  return info;
}

void DECODER_INFO::Record(GLOB_SCOPE& glob) const {
  glob.Entry_sym().Set_attr(CONTEXT_KEY, max_context);
  glob.Entry_sym().Set_attr_array<int64_t>(END_KEY, end_tokens);
}

void DECODER_INFO::Forget(GLOB_SCOPE& glob) { glob.Entry_sym().Erase_attr(CONTEXT_KEY); }

}  // namespace air
