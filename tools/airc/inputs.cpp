// A program's inputs, as given or made up.
#include <algorithm>
#include <charconv>
#include <random>

#include "air/base/text.h"
#include "air/decoder/decoder_info.h"
#include "air/decoder/interface.h"
#include "air/ir/section.h"
#include "air/tensor/evaluate.h"
#include "air/tensor/strided.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

// Sizes come from the inputs that were given. Of the others, a batch is 1, and the rest are large enough
// for every kernel to have work.
std::vector<int64_t> Choose_dims(GLOB_SCOPE& glob, const NAMED_TENSORS& given) {
  std::vector<int64_t> dims(glob.Dims().size(), -1);
  const NODES params = Nodes_in(glob.Entry(), SECTION::RUN, OPCODE::PARAM);
  for (const NODE_PTR param : params) {
    const auto input = given.find(std::string(param.Sym().Name()));
    if (input == given.end() || input->second.shape.size() != param.Rank()) continue;
    for (size_t axis = 0; axis < param.Rank(); ++axis) {
      if (const DIM_ID dim = param.Shape()[axis].As_dim()) dims[dim.Value()] = input->second.shape[axis];
    }
  }
  for (const NODE_PTR param : params) {
    for (size_t axis = 0; axis < param.Rank(); ++axis) {
      const DIM_ID id = param.Shape()[axis].As_dim();
      if (!id || dims[id.Value()] >= 0) continue;
      const DIM_DATA& dim = glob.Dims()[id.Value()];
      const int64_t usual = dim.usual ? EXPR(glob.Exprs(), dim.usual).Evaluate(dims) : -1;
      dims[id.Value()] = std::clamp<int64_t>(usual >= 0 ? usual : axis == 0 ? 1 : 32, dim.min, dim.max);
      Note(fmt::format("taking {} = {}; choose with --dim or --input", Printable(dim.name), dims[id.Value()]));
    }
  }
  return dims;
}

// Integers are 1, which is a valid token and an open mask.
HOST_TENSOR Made_up(TYPE_PTR type, std::span<const int64_t> dims) {
  const std::vector<int64_t> shape = Concrete_shape(Largest_type(type), dims);
  std::vector<NUMBER> values(Byte_size(DTYPE::U8, shape), NUMBER{.integer = 1});
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(0, 1);
  if (Is_float(type.Dtype())) std::ranges::generate(values, [&] { return NUMBER{.real = uniform(random)}; });
  return HOST_TENSOR::Of(type.Dtype(), shape, values);
}

HOST_TENSOR Uniform(TYPE_PTR type, std::span<const int64_t> dims, double value) {
  const std::vector<int64_t> shape =
      Mapped(Largest_shape(type), [&](EXPR size) { return std::max<int64_t>(size.Evaluate(dims), 0); });
  return HOST_TENSOR::Of(type.Dtype(), shape, std::vector(Byte_size(DTYPE::U8, shape), NUMBER{.real = value}));
}

// Refuses wrong inputs before the wait for the C compiler.
void Check_inputs(GLOB_SCOPE& program, const MODEL_OPTIONS& options, const NAMED_TENSORS& given) {
  Within([&] { return options.path; }, [&] { Bind_dims(program.Entry(), Arrange_inputs(program, given)); });
}

// Null if the inputs do not fit that either.
PROGRAM Load_with_fixed_shapes(MODEL_OPTIONS options, const NAMED_TENSORS& given) {
  if (!Is_onnx(options) && !Is_tflite(options)) return nullptr;
  for (const auto& entry : given) {
    const auto is_own = [&](const std::string& shape) { return shape.starts_with(entry.first + "="); };
    if (std::ranges::none_of(options.shapes, is_own))
      options.shapes.push_back(fmt::format("{}={}", entry.first, Join(entry.second.shape, "x")));
  }
  try {
    PROGRAM program = Load_model(options, given);
    Check_inputs(*program, options, given);
    return program;
  } catch (const DIAGNOSTIC&) {
    return nullptr;
  }
}

}  // namespace

PROGRAM Load_fitting(const MODEL_OPTIONS& options, const NAMED_TENSORS& given) {
  PROGRAM program;
  try {
    program = Load_model(options, given);
    Check_inputs(*program, options, given);
  } catch (const DIAGNOSTIC&) {
    program = Load_with_fixed_shapes(options, given);
    if (!program) throw;
    Note(
        "these inputs fit the model only with its sizes fixed, so `airc compile` would need --shape or --dim for them");
  }
  return program;
}

std::vector<HOST_TENSOR> Arrange_inputs(GLOB_SCOPE& glob, const NAMED_TENSORS& inputs) {
  std::vector<HOST_TENSOR> arranged;
  std::vector<std::string> missing;
  const NODES cotangents = Nodes_in(glob.Entry(), SECTION::BACKWARD, OPCODE::PARAM);
  const NODES rates = Nodes_in(glob.Entry(), SECTION::UPDATE, OPCODE::PARAM);
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const auto given = inputs.find(std::string(param.Sym().Name()));
    if (given != inputs.end()) {
      const auto converted = As_sibling_type(given->second, param.Dtype());
      if (converted)
        Note(fmt::format("input {} is {}; taking it as {}", Quote(given->first), Name_of(given->second.dtype),
                         Name_of(param.Dtype())));
      arranged.push_back(converted.value_or(given->second));
    } else if (missing.empty() && std::ranges::count(cotangents, param) != 0) {
      const std::vector<int64_t> dims = Choose_dims(glob, inputs);
      const bool is_loss = cotangents.size() == 1 && Largest_type(param.Type()).Elements().Evaluate(dims) == 1;
      arranged.push_back(Uniform(param.Type(), dims, is_loss ? 1 : 0));
    } else if (std::ranges::count(rates, param) != 0) {
      arranged.push_back(Uniform(param.Type(), {}, 0));
    } else if (std::ranges::count(Nodes_in(glob.Entry(), SECTION::RUN, OPCODE::PARAM), param) != 0) {
      missing.push_back(Quote(param.Sym().Name()) + " " + param.Type().Text());
    }
  }
  if (!missing.empty()) Fail("missing input {}; give it with --input NAME=FILE", Join(missing, " and "));
  return arranged;
}

std::vector<HOST_TENSOR> Complete_inputs(GLOB_SCOPE& glob, NAMED_TENSORS& inputs) {
  const std::vector<int64_t> dims = Choose_dims(glob, inputs);
  const auto sections = Sections(glob.Entry());
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const std::string name(param.Sym().Name());
    // Made-up steps must not ruin the weights.
    const bool is_rate = sections[param.Id()] == SECTION::UPDATE;
    if (!inputs.contains(name) && !is_rate) inputs.emplace(name, Made_up(param.Type(), dims));
  }
  return Arrange_inputs(glob, inputs);
}

std::vector<int32_t> Parse_tokens(std::string_view text) {
  std::vector<int32_t> tokens;
  // Python prints a list with brackets and blanks.
  constexpr std::string_view BETWEEN = ", []\t\r\n";
  for (size_t at = text.find_first_not_of(BETWEEN); at < text.size(); at = text.find_first_not_of(BETWEEN, at)) {
    const std::string_view word = text.substr(at, text.find_first_of(BETWEEN, at) - at);
    const auto [end, error] = std::from_chars(word.begin(), word.end(), tokens.emplace_back());
    if (error == std::errc::result_out_of_range) Fail("token {} is outside the vocabulary", word);
    if (error != std::errc() || end != word.end())
      throw USAGE_ERROR("--tokens takes numbers apart by commas, not " + Quote(word));
    at += word.size();
  }
  if (tokens.empty()) throw USAGE_ERROR("--tokens needs at least one token");
  return tokens;
}

std::vector<int32_t> Made_up_tokens(int64_t count, int64_t vocabulary) {
  std::vector<int32_t> tokens(static_cast<size_t>(count));
  std::mt19937 random(1);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % static_cast<uint64_t>(vocabulary));
  return tokens;
}

int64_t Vocabulary(GLOB_SCOPE& glob) { return glob.Entry().Nodes(OPCODE::RESULT).at(0).Shape().back().Evaluate({}); }

NAMED_TENSORS Decoder_inputs(GLOB_SCOPE& glob, const std::vector<int32_t>& prompt) {
  const auto length = static_cast<int32_t>(prompt.size());
  std::vector<int32_t> place(decoding::PLACE_FIELDS.size());
  place[static_cast<size_t>(decoding::PLACE_FIELD::LENGTH)] = length;
  const std::map<std::string_view, std::vector<int32_t>> lists = {
      {decoding::PREFILL_TOKENS.name, prompt},     {decoding::PREFILL_PLACE.name, place},
      {decoding::PREFILL_ROWS.name, {length - 1}}, {decoding::DECODE_TOKENS.name, {prompt.front()}},
      {decoding::DECODE_SEQUENCES.name, {0}},      {decoding::DECODE_POSITIONS.name, {length}}};
  NAMED_TENSORS inputs;
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const auto list = lists.find(param.Sym().Name());
    const bool is_pages = param.Sym().Name() == decoding::PAGES;
    if (list == lists.end() && !is_pages) continue;
    std::vector<int32_t> values = is_pages ? std::vector<int32_t>() : list->second;
    const auto shape = Mapped(param.Shape(), [&](EXPR size) { return size.Constant().value_or(std::ssize(values)); });
    values.resize(Byte_size(DTYPE::U8, shape));
    // Each table gives the first sequence its pages in order, as far as these tokens reach.
    for (size_t i = 0; is_pages && i < values.size(); ++i)
      values[i] = static_cast<int32_t>(std::min(static_cast<int64_t>(i) % shape.back(), length / decoding::PAGE));
    const auto bytes = std::as_bytes(std::span(values));
    inputs[std::string(param.Sym().Name())] = {DTYPE::I32, shape, BLOB({bytes.begin(), bytes.end()})};
  }
  return inputs;
}

NAMED_TENSORS With_prompt(GLOB_SCOPE& glob, NAMED_TENSORS given, const std::string& tokens) {
  constexpr int64_t USUAL_PROMPT = 8;
  const auto decoder = DECODER_INFO::Of(glob);
  if (!decoder && !tokens.empty()) throw USAGE_ERROR("--tokens applies only to a decoder");
  if (!decoder) return given;
  const int64_t length = std::clamp<int64_t>(decoder->max_context - 1, 1, USUAL_PROMPT);
  given.merge(
      Decoder_inputs(glob, tokens.empty() ? Made_up_tokens(length, decoder->vocabulary) : Parse_tokens(tokens)));
  return given;
}

}  // namespace air::driver
