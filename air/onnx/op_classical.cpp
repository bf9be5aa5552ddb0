// The linear models of ai.onnx.ml, and the operators that prepare their features.
#include <algorithm>
#include <bit>
#include <cmath>

#include "air/onnx/scores.h"

namespace air::onnx {
namespace {

// One value in all, or one for each feature.
NODE_PTR Per_feature(ONNX_CALL& call, std::string_view name, const HOST_TENSOR& values) {
  const NODE_PTR x = call.Input(0);
  const NODE_PTR table = call.Builder().Constant(values);
  if (values.Elements() == 1) return call.Builder().Reshape(table, {});
  Require_shape(call.Builder(), table, {x.Shape()[Axis(-1, x.Rank())]}, name);
  return table;
}

NODE_PTR Import_scaler(ONNX_CALL& call) {
  const DTYPE dtype = call.Input(0).Dtype() == DTYPE::F64 ? DTYPE::F64 : DTYPE::F32;
  const auto table = [&](std::string_view name, double absent) {
    return Per_feature(call, name,
                       From_list(dtype, call.Attribute(name) != nullptr ? call.Floats(name) : REALS{absent}));
  };
  return call.Builder().Map(
      {call.Input(0), table("offset", 0), table("scale", 1)},
      [&](SCALAR x, SCALAR offset, SCALAR scale) { return Cast((Cast(x, dtype) - offset) * scale, DTYPE::F32); });
}

NODE_PTR Import_normalizer(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const std::string_view norm = call.Choice("norm", {"MAX", "L1", "L2"});
  const NODE_PTR x = Feature_rows(call, DTYPE::F32);
  const NODE_PTR terms = build.Map({x}, [&](SCALAR value) {
    return norm == "MAX" ? value : norm == "L1" ? Abs(value) : value * value;
  });
  const NODE_PTR sizes = build.Reduce(norm == "MAX" ? OPCODE::GREATEST : OPCODE::SUM, terms, {1});
  const NODE_PTR rows = build.Map({x, sizes}, [&](SCALAR value, SCALAR size) {
    return Select(Equal(size, 0), value, value / (norm == "L2" ? Sqrt(size) : size));
  });
  return build.Reshape(rows, call.Input(0).Shape());
}

NODE_PTR Import_imputer(ONNX_CALL& call) {
  const DTYPE dtype = call.Input(0).Dtype();
  const std::string_view name = Is_float(dtype) ? "imputed_value_floats" : "imputed_value_int64s";
  const HOST_TENSOR values =
      Is_float(dtype) ? From_list(dtype, call.Floats(name)) : From_list(dtype, call.Ints(name, {}));
  if (values.Elements() == 0) Fail("its input is {}, but it has no {}", Name_of(dtype), name);
  const NUMBER replaced = Is_float(dtype) ? NUMBER{.real = call.Float("replaced_value_float", 0)}
                                          : NUMBER{.integer = call.Int("replaced_value_int64", 0)};
  return call.Builder().Map({call.Input(0), Per_feature(call, name, values)}, [&](SCALAR x, SCALAR imputed) {
    const bool is_nan = Is_float(dtype) && std::isnan(replaced.real);
    return Select(is_nan ? Is_nan(x) : Equal(x, Literal(x.Builder(), dtype, replaced)), imputed, x);
  });
}

NODE_PTR Import_binarizer(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [&](SCALAR x) {
    return Cast(call.Float("threshold", 0) < (Is_float(x.Dtype()) ? Widen(x) : Cast(x, DTYPE::F64)), x.Dtype());
  });
}

// For each element, the place of the last key that it equals, or the number of keys. NaN equals NaN.
NODE_PTR Places_among(TENSOR_BUILDER& build, NODE_PTR x, const HOST_TENSOR& keys) {
  const auto count = static_cast<int64_t>(keys.Elements());
  const bool is_float = Is_float(keys.dtype);
  // Floats are searched by their bits, with one pattern for NaN and one for 0.
  std::map<int64_t, int64_t> places;
  for (size_t i = 0; i < keys.Elements(); ++i) {
    const int64_t key = !is_float                     ? keys.At(i).integer
                        : std::isnan(keys.At(i).real) ? -1
                                                      : std::bit_cast<int64_t>(keys.At(i).real + 0.0);
    places[key] = static_cast<int64_t>(i);
  }
  INTS sorted = Mapped(places, [](const auto& entry) { return entry.first; });
  INTS found = Mapped(places, [](const auto& entry) { return entry.second; });
  if (places.empty()) return Filled(build, x.Shape(), DTYPE::I64, 0);
  const auto size = static_cast<int64_t>(std::bit_ceil(places.size()));
  sorted.resize(static_cast<size_t>(size), sorted.back());
  found.resize(static_cast<size_t>(size), found.back());
  const NODE_PTR key_table = build.Constant(From_list(DTYPE::I64, sorted));
  const NODE_PTR place_table = build.Constant(From_list(DTYPE::I64, found));
  return build.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR given = body.Load(x, index);
    SCALAR wanted = Cast(given, DTYPE::I64);
    if (is_float)
      wanted = Select(Is_nan(given), wanted.Like(-1),
                      Select(Equal(given, 0), wanted.Like(0), Bitcast(Cast(given, DTYPE::F64), DTYPE::I64)));
    const auto load = [&](NODE_PTR table, SCALAR at) { return body.Load(table, {body.Checked(at, table.Shape()[0])}); };
    SCALAR low = wanted.Like(0);
    for (int64_t step = size / 2; step > 0; step /= 2) {
      const SCALAR middle = low + static_cast<double>(step);
      low = Select(load(key_table, middle) <= wanted, middle, low);
    }
    return Select(Equal(load(key_table, low), wanted), load(place_table, low), low.Like(static_cast<double>(count)));
  });
}

NODE_PTR Import_one_hot_encoder(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  Refuse_strings(call, "cats_strings");
  const INTS categories = call.Ints("cats_int64s", {});
  if (categories.empty()) Fail("it has no cats_int64s");
  const NODE_PTR places =
      Places_among(build, Converted(build, call.Input(0), DTYPE::I64), From_list(DTYPE::I64, categories));
  const EXPR count = call.Glob().Int(std::ssize(categories));
  return build.Compute(Chained({places.Shape(), {count}}), [&](BODY_BUILDER& body, const EXPRS& index) {
    SCALAR place = body.Load(places, Part(index, 0, places.Rank()));
    if (call.Int("zeros", 1) == 0) place = Value_of(body, body.Checked(place, count));
    return Cast(Equal(place, Value_of(body, index.back())), DTYPE::F32);
  });
}

// The keys or the values of a LabelEncoder.
HOST_TENSOR Encoder_list(ONNX_CALL& call, const std::string& name) {
  Refuse_strings(call, name + "_strings");
  if (const ATTRIBUTE_PROTO* given = call.Attribute(name + "_tensor"); given != nullptr && given->tensor)
    return call.Tensors().Read(*given->tensor);
  if (call.Attribute(name + "_floats") != nullptr) return From_list(DTYPE::F32, call.Floats(name + "_floats"));
  if (call.Attribute(name + "_int64s") == nullptr) Fail("it has no {}", name);
  return From_list(DTYPE::I64, call.Ints(name + "_int64s", {}));
}

NODE_PTR Import_label_encoder(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  Refuse_strings(call, "classes_strings");
  const HOST_TENSOR keys = Encoder_list(call, "keys");
  const HOST_TENSOR values = Encoder_list(call, "values");
  if (keys.Elements() != values.Elements()) Fail("it has {} keys and {} values", keys.Elements(), values.Elements());
  if (Is_float(keys.dtype) != Is_float(call.Input(0).Dtype()))
    Fail("its keys are {}, but its input is {}", Name_of(keys.dtype), call.Input(0).Type().Text());
  const ATTRIBUTE_PROTO* given = call.Attribute("default_tensor");
  const HOST_TENSOR absent = given != nullptr && given->tensor ? call.Tensors().Read(*given->tensor)
                             : Is_float(values.dtype)
                                 ? From_list(values.dtype, REALS{call.Float("default_float", -0.0)})
                                 : From_list(values.dtype, INTS{call.Int("default_int64", -1)});
  if (absent.Elements() != 1) Fail("its default must be one number, but is {}", absent.Type_text());
  const auto vector = [&](const HOST_TENSOR& list) {
    return build.Constant({list.dtype, {static_cast<int64_t>(list.Elements())}, list.bytes});
  };
  return call.As("Gather",
                 {build.Concat({vector(values), vector(absent)}, 0), Places_among(build, call.Input(0), keys)});
}

NODE_PTR Import_array_feature_extractor(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0).Rank() == 1 ? Feature_rows(call, call.Input(0).Dtype()) : call.Input(0);
  const NODE_PTR picks = build.Reshape(call.Input(1), {call.Input(1).Type().Elements()});
  const size_t last = Axis(-1, x.Rank());
  return build.Compute(With(x.Shape(), last, picks.Shape()[0]), [&](BODY_BUILDER& body, const EXPRS& index) {
    return Load_picked(body, x, With(index, last, Data_index(body, picks, {index[last]}, x.Shape()[last])));
  });
}

NODE_PTR Import_feature_vectorizer(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const INTS widths = Window_list(call, "inputdimensions", call.Input_count(), 0);
  NODES parts;
  for (NODE_PTR x : call.Inputs()) {
    const size_t outer = x.Rank() > 1 ? 1 : 0;
    x = build.Reshape(x, {call.Glob().Product(Part(x.Shape(), 0, outer)), call.Glob().Product(Part(x.Shape(), outer))});
    const EXPRS none(2, call.Glob().Int(0));
    parts.push_back(build.Pad(Converted(build, x, DTYPE::F32), none, {none[0], -x.Shape()[1] + widths[parts.size()]}));
  }
  return build.Concat(parts, 1);
}

NODE_PTR Linear_scores(ONNX_CALL& call, int64_t columns) {
  TENSOR_BUILDER& build = call.Builder();
  const REALS coefficients = call.Floats("coefficients");
  const REALS intercepts = call.Floats("intercepts");
  const EXPRS shape = call.Glob().Ints(INTS{columns, std::ssize(coefficients) / columns});
  const NODE_PTR product =
      Times_matrix(build, Feature_rows(call, DTYPE::F32), Table_of(call, "coefficients", coefficients, shape));
  return intercepts.empty() ? product : Plus(build, product, Table_of(call, "intercepts", intercepts, {shape[0]}));
}

NODE_PTR Import_linear_regressor(ONNX_CALL& call) {
  return Transformed_scores(call.Builder(), Linear_scores(call, call.Count("targets", 1)), Post_transform(call));
}

NODE_PTR Import_linear_classifier(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const INTS labels = Class_labels(call, "classlabels_ints");
  const int64_t columns =
      call.Floats("intercepts").empty() ? std::ssize(labels) : std::ssize(call.Floats("intercepts"));
  const NODE_PTR scores = Linear_scores(call, columns);
  const bool has_one_for_two = columns == 1 && labels.size() == 2;
  call.Set_output(1, has_one_for_two ? Both_classes(build, scores, true, Post_transform(call))
                                     : Transformed_scores(build, scores, Post_transform(call)));
  return columns == 1 ? Binary_labels(build, scores, 0, has_one_for_two ? labels : INTS{0, 1})
                      : Best_labels(call, scores, labels);
}

NODE_PTR Import_zip_map(ONNX_CALL& call) {
  VALUE map(Feature_rows(call, DTYPE::F32));
  map.labels = call.Builder().Constant(From_list(DTYPE::I64, Class_labels(call, "classlabels_int64s")));
  Require_shape(call.Builder(), map.labels, {map.tensor.Shape()[1]}, "labels");
  return Give(call, {map});
}

}  // namespace

OPERATORS Classical_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", Import_array_feature_extractor},
      {"ai.onnx.ml.Binarizer", Import_binarizer},
      {"ai.onnx.ml.FeatureVectorizer", Import_feature_vectorizer},
      {"ai.onnx.ml.Imputer", Import_imputer},
      {"ai.onnx.ml.LabelEncoder", Import_label_encoder},
      {"ai.onnx.ml.LinearClassifier", Import_linear_classifier},
      {"ai.onnx.ml.LinearRegressor", Import_linear_regressor},
      {"ai.onnx.ml.Normalizer", Import_normalizer},
      {"ai.onnx.ml.OneHotEncoder", Import_one_hot_encoder},
      {"ai.onnx.ml.SVMClassifier", Import_svm_classifier},
      {"ai.onnx.ml.SVMRegressor", Import_svm_regressor},
      {"ai.onnx.ml.Scaler", Import_scaler},
      {"ai.onnx.ml.TreeEnsemble", Import_tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", Import_tree_ensemble_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", Import_tree_ensemble_regressor},
      {"ai.onnx.ml.ZipMap", Import_zip_map},
  };
}

}  // namespace air::onnx
