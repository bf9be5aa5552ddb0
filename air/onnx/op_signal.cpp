// Windows, Fourier transforms and mel filters, and the counting of n-grams.
#include <algorithm>
#include <numbers>

#include "air/onnx/fourier.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

constexpr double TURN = 2 * std::numbers::pi;

DTYPE Output_dtype(ONNX_CALL& call) { return Dtype_of(call.Int("output_datatype", Data_type_of(DTYPE::F32))); }

// A sum of cosines of 0, 1 and 2 periods.
NODE_PTR Window(ONNX_CALL& call, double constant, double first, double second) {
  const EXPR size = call.Size(0);
  return call.Builder().Compute({size}, [&](BODY_BUILDER& body, const EXPRS& index) {
    const EXPR period = call.Int("periodic", 1) != 0 ? size : size - 1;
    const SCALAR angle = TURN * Number(body, index[0], DTYPE::F64) / Number(body, period, DTYPE::F64);
    return Cast(constant - first * Apply(OPCODE::COS, {angle}) + second * Apply(OPCODE::COS, {2 * angle}),
                Output_dtype(call));
  });
}

NODE_PTR Import_hann_window(ONNX_CALL& call) { return Window(call, 0.5, 0.5, 0); }
NODE_PTR Import_hamming_window(ONNX_CALL& call) { return Window(call, 25.0 / 46, 21.0 / 46, 0); }
NODE_PTR Import_blackman_window(ONNX_CALL& call) { return Window(call, 0.42, 0.5, 0.08); }

NODE_PTR Import_dft(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const INTS given = call.Has_input(2) ? call.Constant_ints(2) : INTS{call.Int("axis", call.Opset() < 20 ? 1 : -2)};
  if (given.size() != 1) Fail("it needs one axis, not {}", given.size());
  const size_t axis = Axis(given[0], x.Rank());
  const bool is_inverse = call.Int("inverse", 0) != 0;
  const bool is_one_sided = call.Int("onesided", 0) != 0;
  const EXPR natural = is_inverse && is_one_sided ? (x.Shape()[axis] - 1) * 2 : x.Shape()[axis];
  const FOURIER transform{axis, call.Has_input(1) ? call.Size(1) : natural, is_inverse, is_one_sided};
  return Fourier_transform(call.Builder(), x, transform, call.Context().Size_name());
}

NODE_PTR Import_stft(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0).Rank() == 2
                         ? build.Reshape(call.Input(0), Chained({call.Input(0).Shape(), {call.Glob().Int(1)}}))
                         : call.Input(0, 3);
  const EXPRS shape = x.Shape();
  const EXPR step = call.Size(1);
  const EXPR length = call.Has_input(3) ? call.Size(3) : call.Has_input(2) ? call.Input(2, 1).Shape()[0] : shape[1];
  call.Glob().Require(Min(step - 1, shape[1] - length), "its frames do not fit its signal");
  NODE_PTR frames = build.View(x, {shape[0], (shape[1] - length) / step + 1, length, shape[2]}, [&](const EXPRS& at) {
    return EXPRS{at[0], at[1] * step + at[2], at[3]};
  });
  if (call.Has_input(2))
    frames = build.Map({frames, Along(build, call.Input(2), frames, 2)},
                       [](SCALAR value, SCALAR weight) { return value * weight; });
  return Fourier_transform(build, frames, {2, length, false, call.Int("onesided", 1) != 0}, call.Context().Size_name());
}

// Triangles whose corners lie evenly on the mel scale, each moved down to a whole bin.
NODE_PTR Import_mel_weight_matrix(ONNX_CALL& call) {
  const EXPR filters = call.Size(0);
  const EXPR length = call.Size(1);
  return call.Builder().Compute({length / 2 + 1, filters}, [&](BODY_BUILDER& body, const EXPRS& index) {
    const auto given = [&](size_t position) { return Cast(Load_single(body, call.Input(position)), DTYPE::F64); };
    const auto mel = [&](size_t position) { return Log(1 + given(position) / 700); };
    const auto corner = [&](int64_t which) {
      const SCALAR share = Number(body, index[1] + which, DTYPE::F64) / Number(body, filters + 2, DTYPE::F64);
      const SCALAR hertz = 700 * (Exp(mel(3) + share * (mel(4) - mel(3))) - 1);
      return Floor(Number(body, length + 1, DTYPE::F64) * hertz / given(2));
    };
    const SCALAR bin = Number(body, index[0], DTYPE::F64);
    const SCALAR foot = Select(bin < corner(1), corner(0), corner(2));
    const SCALAR slope = Select(Equal(foot, corner(1)), bin.Like(0), Max((bin - foot) / (corner(1) - foot), 0));
    return Cast(Select(Equal(bin, corner(1)), bin.Like(1), slope), Output_dtype(call));
  });
}

// How often each row of `grams` occurs in each row of `x`, with its items evenly spaced.
NODE_PTR Occurrences(ONNX_CALL& call, NODE_PTR x, NODE_PTR grams) {
  const EXPR length = x.Shape()[1];
  const EXPR items = grams.Shape()[1];
  const EXPR spacings =
      items == 1 ? items : Min(length, std::clamp<int64_t>(call.Int("max_skip_count"), 0, DIM_DATA::LIMIT) + 1);
  return call.Builder().Compute({x.Shape()[0], grams.Shape()[0]}, [&](BODY_BUILDER& body, const EXPRS& index) {
    return body.Fold(OPCODE::SUM, EXPRS{spacings, length}, [&](const EXPRS& place) {
      const SCALAR matches = body.Fold(OPCODE::LEAST, {&items, 1}, [&](const EXPRS& item) {
        const EXPR at = place[1] + item[0] * (place[0] + 1);
        const EXPRS inside = {length - 1 - at};
        return And(Within_guard(body, inside), Equal(Cast(body.Load(x, {index[0], at}, inside), DTYPE::I64),
                                                     body.Load(grams, {index[1], item[0]})));
      });
      return Cast(matches, DTYPE::F32);
    });
  });
}

NODE_PTR Import_tf_idf_vectorizer(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const bool is_batch = call.Input(0).Rank() == 2;
  const NODE_PTR input = call.Input(0, is_batch ? 2 : 1);
  const NODE_PTR x = is_batch ? input : build.Reshape(input, {call.Glob().Int(1), input.Shape()[0]});
  const INTS pool = call.Ints("pool_int64s", {});
  const INTS places = call.Ints("ngram_indexes", {});
  INTS starts = call.Ints("ngram_counts", {});
  starts.push_back(std::ssize(pool));
  if (starts.size() < 2 || starts[0] != 0 || !std::ranges::is_sorted(starts) || places.empty() ||
      std::ranges::max(places) > DIM_DATA::LIMIT)
    Fail("its pool of n-grams is malformed");
  NODES parts;
  for (size_t n = 1; n < starts.size(); ++n) {
    const auto items = static_cast<int64_t>(n);
    const auto own = std::span(pool).first(static_cast<size_t>(starts[n])).subspan(static_cast<size_t>(starts[n - 1]));
    const NODE_PTR grams = build.Reshape(build.Constant(From_list(DTYPE::I64, INTS(own.begin(), own.end()))),
                                         call.Glob().Ints(INTS{std::ssize(own) / items, items}));
    const bool is_counted = items >= call.Int("min_gram_length") && items <= call.Int("max_gram_length");
    parts.push_back(is_counted ? Occurrences(call, x, grams)
                               : Filled(build, {x.Shape()[0], grams.Shape()[0]}, DTYPE::F32, 0));
  }
  const NODE_PTR counts = build.Concat(parts, 1);
  const NODE_PTR columns = build.Constant(From_list(DTYPE::I64, places));
  Require_shape(build, columns, {counts.Shape()[1]}, "ngram_indexes");
  const EXPR width = call.Glob().Int(std::ranges::max(places) + 1);
  NODE_PTR y = Updated(build, Filled(build, {x.Shape()[0], width}, DTYPE::F32, 0), counts.Shape(), 1,
                       [&](BODY_BUILDER& body, NODE_PTR current, const EXPRS& at) -> PLACEMENT {
                         const EXPRS index = {at[0], Data_index(body, columns, {at[1]}, width)};
                         return {index, body.Load(current, index) + body.Load(counts, at)};
                       });
  const std::string_view mode = call.Choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = build.Map({y}, [](SCALAR count) { return Min(count, 1); });
  if (const std::vector<double> weights = call.Floats("weights"); mode != "TF" && !weights.empty())
    y = build.Map({y, build.Constant(From_list(DTYPE::F32, weights))},
                  [](SCALAR count, SCALAR weight) { return count * weight; });
  return is_batch ? y : build.Reshape(y, {width});
}

}  // namespace

OPERATORS Signal_operators() {
  return {
      {"BlackmanWindow", Import_blackman_window},    {"DFT", Import_dft},
      {"HammingWindow", Import_hamming_window},      {"HannWindow", Import_hann_window},
      {"MelWeightMatrix", Import_mel_weight_matrix}, {"STFT", Import_stft},
      {"TfIdfVectorizer", Import_tf_idf_vectorizer},
  };
}

}  // namespace air::onnx
