#include "air/decoder/decoder_info.h"

#include <algorithm>

#include "air/ir/field_views.h"
#include "air/ir/views.h"

namespace air {
namespace {

constexpr std::string_view CONTEXT_KEY = "airc_max_context";
constexpr std::string_view END_KEY = "airc_end_tokens";

DIM_ID Position_of(const decoding::DIM* dim) {
  return DIM_ID(static_cast<size_t>(std::ranges::find(decoding::DIMS, dim) - decoding::DIMS.begin()));
}

std::vector<TYPE_PTR> Declared_types(GLOB_SCOPE& glob, int64_t vocabulary) {
  const auto rows = [&](const decoding::TENSOR* tensor) {
    return tensor->rows == nullptr ? glob.Int(std::ssize(decoding::PLACE_FIELDS)) : glob.Dim(Position_of(tensor->rows));
  };
  auto types = Mapped(decoding::INPUTS, [&](auto* input) { return glob.Tensor_type(DTYPE::I32, EXPRS{rows(input)}); });
  for (const auto* output : decoding::OUTPUTS)
    types.push_back(glob.Tensor_type(DTYPE::F32, EXPRS{rows(output), glob.Int(vocabulary)}));
  return types;
}

}  // namespace

std::optional<DECODER_INFO> DECODER_INFO::Of(GLOB_SCOPE& glob) {
  const SYM_PTR program = glob.Entry_sym();
  if (!program.Has_attr(CONTEXT_KEY)) return std::nullopt;
  const std::vector<DIM_DATA>& dims = glob.Dims();
  const NODES results = Outputs(glob.Entry());
  constexpr std::string_view COMPLAINT =
      "it is marked as a decoder, but does not have a decoder's dimensions and tensors";
  if (dims.size() != decoding::DIMS.size() || results.empty() || results[0].Rank() != 2) Fail("{}", COMPLAINT);
  const auto ends = program.Attr_array<int64_t>(END_KEY);
  const auto limit = [&](const decoding::DIM* dim) { return dims[Position_of(dim).Value()].max; };
  DECODER_INFO info{results[0].Shape()[1].Constant().value_or(0),
                    program.Attr<int64_t>(CONTEXT_KEY),
                    limit(&decoding::DECODE_TOKEN_COUNT),
                    limit(&decoding::PREFILL_TOKEN_COUNT),
                    {ends.begin(), ends.end()}};
  info.is_recurrent = std::ranges::any_of(
      glob.Entry().Nodes(OPCODE::STATE), [](NODE_PTR state) { return decoding::Is_recurrent(state.As<STATE>().name); });

  std::vector<TYPE_PTR> types;
  for (const NODES& tensors : {glob.Entry().Nodes(OPCODE::PARAM), results}) {
    for (const NODE_PTR tensor : tensors) types.push_back(tensor.Type().Storage_type());
  }
  const auto is_between = [](int64_t value, int64_t most) { return value >= 1 && value <= most; };
  if (types != Declared_types(glob, info.vocabulary) ||
      !std::ranges::equal(dims, info.Limits().Dims(), {}, &DIM_DATA::max) || !is_between(info.max_batch, MAX_BATCH) ||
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
