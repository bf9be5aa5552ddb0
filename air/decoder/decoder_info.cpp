#include "air/decoder/decoder_info.h"

#include <algorithm>

#include "air/ir/field_views.h"
#include "air/ir/views.h"

namespace air {
namespace {

constexpr std::string_view CONTEXT_KEY = "airc_max_context";
constexpr std::string_view END_KEY = "airc_end_tokens";
constexpr std::string_view BATCH_KEY = "airc_max_batch";  // Version 1 had none, and did not pack prompts.
constexpr std::string_view WINDOWS_KEY = "airc_page_windows";
constexpr std::string_view PAGES_KEY = "airc_page_counts";
constexpr std::string_view SHARING_KEY = "airc_shares_prefixes";

DIM_ID Position_of(const decoding::DIM* dim) {
  return DIM_ID(static_cast<size_t>(std::ranges::find(decoding::DIMS, dim) - decoding::DIMS.begin()));
}

std::vector<TYPE_PTR> Declared_types(GLOB_SCOPE& glob, const DECODER_INFO& info) {
  const auto rows = [&](const decoding::TENSOR* tensor) {
    return tensor->rows == nullptr ? glob.Int(std::ssize(decoding::PLACE_FIELDS) * info.Runs())
                                   : glob.Dim(Position_of(tensor->rows));
  };
  auto types = Mapped(decoding::INPUTS, [&](auto* input) { return glob.Tensor_type(DTYPE::I32, EXPRS{rows(input)}); });
  if (!info.tables.empty()) types.push_back(glob.Tensor_type(DTYPE::I32, glob.Ints(info.Pages_shape())));
  for (const auto* output : decoding::OUTPUTS)
    types.push_back(glob.Tensor_type(DTYPE::F32, EXPRS{rows(output), glob.Int(info.vocabulary)}));
  return types;
}

void Read_tables(SYM_PTR program, DECODER_INFO& info) {
  if (!program.Has_attr(PAGES_KEY)) return;
  const auto windows = program.Attr_array<int64_t>(WINDOWS_KEY);
  const auto pages = program.Attr_array<int64_t>(PAGES_KEY);
  if (windows.size() != pages.size()) Fail("{} and {} differ in length", WINDOWS_KEY, PAGES_KEY);
  for (size_t i = 0; i < pages.size(); ++i) {
    if (windows[i] < 0 || windows[i] > info.max_context || pages[i] < 1 ||
        pages[i] > DECODER_INFO::MAX_CONTEXT / decoding::PAGE)
      Fail("a table of {} pages with a window of {} is outside the limits", pages[i], windows[i]);
    info.tables.push_back({windows[i], pages[i]});
  }
  info.shares_prefixes = program.Has_attr(SHARING_KEY);
}

}  // namespace

int64_t DECODER_INFO::Most_pages(int64_t window) const {
  const auto pages = [](int64_t positions) { return (positions + decoding::PAGE - 1) / decoding::PAGE; };
  return window == 0 ? pages(max_context) : std::min(pages(window - 1 + chunk) + 1, pages(max_context));
}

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
  if (program.Has_attr(BATCH_KEY)) {
    info.max_step = std::exchange(info.max_batch, program.Attr<int64_t>(BATCH_KEY));
    info.packs_prompts = true;
  }
  Read_tables(program, info);

  std::vector<TYPE_PTR> types;
  for (const NODES& tensors : {glob.Entry().Nodes(OPCODE::PARAM), results}) {
    for (const NODE_PTR tensor : tensors) types.push_back(tensor.Type().Storage_type());
  }
  const auto is_between = [](int64_t value, int64_t most) { return value >= 1 && value <= most; };
  if (!is_between(info.max_batch, MAX_BATCH) || info.max_step > MAX_BATCH ||
      !is_between(info.max_context, MAX_CONTEXT) || !is_between(info.chunk, info.max_context) ||
      !is_between(info.vocabulary, DIM_DATA::LIMIT) || types != Declared_types(glob, info) ||
      !std::ranges::equal(dims, info.Limits().Dims(), {}, &DIM_DATA::max) || std::ranges::any_of(dims, &DIM_DATA::min))
    Fail("{}", COMPLAINT);
  return info;
}

void DECODER_INFO::Record(GLOB_SCOPE& glob) const {
  const SYM_PTR program = glob.Entry_sym();
  program.Set_attr(CONTEXT_KEY, max_context);
  program.Set_attr_array<int64_t>(END_KEY, end_tokens);
  if (packs_prompts) program.Set_attr(BATCH_KEY, max_batch);
  if (tables.empty()) return;
  program.Set_attr_array<int64_t>(WINDOWS_KEY, Mapped(tables, &PAGE_TABLE::window));
  program.Set_attr_array<int64_t>(PAGES_KEY, Mapped(tables, &PAGE_TABLE::pages));
  if (shares_prefixes) program.Set_attr(SHARING_KEY, true);
}

void DECODER_INFO::Forget(GLOB_SCOPE& glob) { glob.Entry_sym().Erase_attr(CONTEXT_KEY); }

}  // namespace air
