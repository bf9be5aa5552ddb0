// What each operator may be given, in any opset. A model with any other attribute is refused.
#include <algorithm>

#include "air/onnx/node_tags.h"
#include "air/onnx/operators.h"

namespace air::onnx {
namespace {

// Each of the operators may have each of the attributes. Spaces separate the names.
struct ATTRIBUTE_ROW {
  std::string_view operators;
  std::string_view attributes;
};

constexpr auto READ_ATTRIBUTES = std::to_array<ATTRIBUTE_ROW>({
    {"Add And Div Equal Greater Less Mul Or Pow Sub Xor", "axis"},
    {"AffineGrid", "align_corners"},
    {"ArgMax ArgMin", "axis keepdims select_last_index"},
    {"Attention", "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size"},
    {"Attention", "scale softcap"},
    {"AveragePool LpPool MaxPool com.microsoft.QLinearAveragePool",
     "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"AveragePool com.microsoft.QLinearAveragePool", "count_include_pad"},
    {"BatchNormalization", "epsilon is_test training_mode"},
    {"Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike", "dtype seed"},
    {"BitCast Cast", "to"},
    {"BitShift", "direction"},
    {"BlackmanWindow HammingWindow HannWindow", "output_datatype periodic"},
    {"CausalConvWithState", "activation"},
    {"Cast CastLike", "round_mode saturate"},
    {"Celu Elu LeakyRelu Swish ThresholdedRelu com.microsoft.QLinearLeakyRelu com.microsoft.QuickGelu", "alpha"},
    {"CenterCropPad MeanVarianceNormalization Squeeze Unsqueeze", "axes"},
    {"Clip", "max min"},
    {"Col2Im", "dilations pads strides"},
    {"Compress Concat Flatten Gather GatherElements Hardmax LogSoftmax OneHot Scatter Softmax Unique", "axis"},
    {"ConcatFromSequence", "axis new_axis"},
    {"Constant", "sparse_value value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", "value"},
    {"Conv ConvInteger ConvTranspose QLinearConv com.microsoft.FusedConv",
     "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", "output_padding output_shape"},
    {"CumProd CumSum", "exclusive reverse"},
    {"DFT", "axis inverse onesided"},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace", "blocksize mode"},
    {"DequantizeLinear QuantizeLinear", "axis block_size output_dtype"},
    {"Dropout", "is_test"},
    {"Einsum", "equation"},
    {"EyeLike", "dtype k"},
    {"GRU LSTM RNN", "activation_alpha activation_beta activations clip direction layout"},
    {"GRU", "linear_before_reset"},
    {"GatherND", "batch_dims"},
    {"Gelu", "approximate"},
    {"Gemm com.microsoft.FusedGemm", "alpha beta transA transB"},
    {"GlobalLpPool LpPool", "p"},
    {"GridSample", "align_corners mode padding_mode"},
    {"GroupNormalization", "epsilon num_groups"},
    {"HardSigmoid", "alpha beta"},
    {"If", "else_branch then_branch"},
    {"InstanceNormalization", "epsilon"},
    {"IsInf", "detect_negative detect_positive"},
    {"LRN", "alpha beta bias size"},
    {"LSTM", "input_forget"},
    {"LayerNormalization", "axis epsilon stash_type"},
    {"LinearAttention", "kv_num_heads q_num_heads scale update_rule"},
    {"Loop SequenceMap", "body"},
    {"LpNormalization", "axis p"},
    {"MaxPool", "storage_order"},
    {"MaxUnpool", "kernel_shape pads strides"},
    {"MelWeightMatrix", "output_datatype"},
    {"Mod", "fmod"},
    {"Multinomial", "sample_size"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "ignore_index reduction"},
    {"NonMaxSuppression", "center_point_box"},
    {"Pad", "mode paddings pads value"},
    {"QuantizeLinear", "precision saturate"},
    {"RMSNormalization SimplifiedLayerNormalization", "axis epsilon"},
    {"RandomNormal RandomNormalLike", "mean scale"},
    {"RandomNormal RandomUniform", "shape"},
    {"RandomUniform RandomUniformLike", "high low"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
     "ReduceSumSquare",
     "axes keepdims noop_with_empty_axes"},
    {"Reshape", "allowzero shape"},
    {"Resize", "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value"},
    {"Resize", "keep_aspect_ratio_policy mode nearest_mode"},
    {"ReverseSequence", "batch_axis time_axis"},
    {"RoiAlign", "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim"},
    {"STFT", "onesided"},
    {"Scan", "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes"},
    {"Scan", "scan_output_directions"},
    {"ScatterElements", "axis reduction"},
    {"ScatterND", "reduction"},
    {"Selu", "alpha gamma"},
    {"SequenceEmpty", "dtype"},
    {"Shape", "end start"},
    {"Shrink", "bias lambd"},
    {"Slice", "axes ends starts"},
    {"SpaceToDepth", "blocksize"},
    {"Split", "axis num_outputs split"},
    {"SplitToSequence", "axis keepdims"},
    {"TensorScatter", "axis mode"},
    {"TfIdfVectorizer", "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes"},
    {"TfIdfVectorizer", "pool_int64s weights"},
    {"TopK", "axis k largest"},
    {"Transpose", "perm"},
    {"Trilu", "upper"},
    {"Unique", "sorted"},
    {"Upsample", "mode scales"},
    {"ai.onnx.ml.Binarizer", "threshold"},
    {"ai.onnx.ml.FeatureVectorizer", "inputdimensions"},
    {"ai.onnx.ml.Imputer", "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"ai.onnx.ml.LabelEncoder",
     "classes_strings default_float default_int64 default_string default_tensor keys_floats"},
    {"ai.onnx.ml.LabelEncoder",
     "keys_int64s keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"},
    {"ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor", "coefficients intercepts post_transform"},
    {"ai.onnx.ml.LinearClassifier ai.onnx.ml.SVMClassifier", "classlabels_ints classlabels_strings"},
    {"ai.onnx.ml.LinearRegressor", "targets"},
    {"ai.onnx.ml.Normalizer", "norm"},
    {"ai.onnx.ml.OneHotEncoder", "cats_int64s cats_strings zeros"},
    {"ai.onnx.ml.SVMClassifier ai.onnx.ml.SVMRegressor",
     "coefficients kernel_params kernel_type post_transform rho support_vectors"},
    {"ai.onnx.ml.SVMClassifier", "prob_a prob_b vectors_per_class"},
    {"ai.onnx.ml.SVMRegressor", "n_supports one_class"},
    {"ai.onnx.ml.Scaler", "offset scale"},
    {"ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor",
     "nodes_falsenodeids nodes_featureids nodes_missing_value_tracks_true nodes_modes nodes_truenodeids "
     "post_transform"},
    {"ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleRegressor", "aggregate_function n_targets"},
    {"ai.onnx.ml.TreeEnsemble",
     "leaf_targetids leaf_weights membership_values nodes_falseleafs nodes_splits nodes_trueleafs tree_roots"},
    {"ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor",
     "base_values base_values_as_tensor nodes_nodeids nodes_treeids nodes_values nodes_values_as_tensor"},
    {"ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.ZipMap", "classlabels_int64s classlabels_strings"},
    {"ai.onnx.ml.TreeEnsembleClassifier",
     "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor"},
    {"ai.onnx.ml.TreeEnsembleRegressor",
     "target_ids target_nodeids target_treeids target_weights target_weights_as_tensor"},
    {"com.microsoft.Attention com.microsoft.MultiHeadAttention com.microsoft.QAttention",
     "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.Attention com.microsoft.QAttention", "do_rotary past_present_share_buffer"},
    {"com.microsoft.Attention", "qkv_hidden_sizes"},
    {"com.microsoft.EmbedLayerNormalization", "epsilon"},
    {"com.microsoft.GatherBlockQuantized", "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.GroupQueryAttention",
     "causal do_rotary k_quant_type kv_num_heads local_window_size num_heads qk_output"},
    {"com.microsoft.GroupQueryAttention",
     "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    {"com.microsoft.MatMulBnb4", "K N block_size quant_type transB"},
    {"com.microsoft.RotaryEmbedding", "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"com.microsoft.DequantizeLinear com.microsoft.QLinearConcat com.microsoft.QuantizeLinear", "axis"},
    {"com.microsoft.FusedConv", "activation activation_params"},
    {"com.microsoft.FusedGemm", "activation activation_alpha activation_beta activation_gamma"},
    {"com.microsoft.FusedMatMul", "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.MatMulNBits", "K N accuracy_level bits block_size weight_prepacked"},
    {"com.microsoft.QGemm", "alpha transA transB"},
    {"com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool", "channels_last"},
    {"com.microsoft.QLinearSoftmax", "axis opset"},
    {"com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization", "epsilon"},
});

constexpr auto HARMLESS_ATTRIBUTES = std::to_array<ATTRIBUTE_ROW>({
    // The operands' shapes or the node's outputs say the same.
    {"Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", "broadcast"},
    {"BatchNormalization", "spatial"},
    {"GRU LSTM RNN", "hidden_size output_sequence"},
    // Only training uses them.
    {"BatchNormalization", "momentum"},
    {"Dropout", "ratio seed"},
    // The content that comes from elsewhere has the type.
    {"Optional", "type"},
    {"com.microsoft.MatMulBnb4", "training_mode"},
    // They go with what is refused.
    {"com.microsoft.Attention", "rotary_embedding_dim"},
    {"com.microsoft.GroupQueryAttention", "k_norm_epsilon kv_cache_bit_width q_norm_epsilon qk_norm_epsilon"},
    // ONNX Runtime's kernels for the CPU do not read them.
    {"ai.onnx.ml.LinearClassifier", "multi_class"},
    {"com.microsoft.EmbedLayerNormalization", "mask_index_type"},
    // The precision of intermediate values, which is at least f32 here.
    {"Attention", "softmax_precision"},
    {"GroupNormalization RMSNormalization Range SimplifiedLayerNormalization", "stash_type"},
    // They allow a faster method.
    {"LinearAttention", "chunk_size"},
    {"TopK", "sorted"},
    {"ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor", "nodes_hitrates"},
    {"ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor", "nodes_hitrates_as_tensor"},
});

bool Has_word(std::string_view words, std::string_view wanted) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == wanted) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace

bool Moves_elements(std::string_view operator_name) {
  return Has_word(
      "Concat Expand Flatten Gather GatherElements GatherND Reshape Slice Split Squeeze Tile Transpose Unsqueeze",
      operator_name);
}

bool Takes_small_types(std::string_view operator_name) {
  return Has_word(
      "Cast CastLike DequantizeLinear Identity If Loop QuantizeLinear Shape Size com.microsoft.DequantizeLinear "
      "com.microsoft.GatherBlockQuantized com.microsoft.QuantizeLinear",
      operator_name);
}

bool Is_known_attribute(std::string_view operator_name, std::string_view attribute) {
  // Opset 1 has a hint about buffers on many operators, and ONNX leaves names with two underscores to tools.
  if (attribute == "consumed_inputs" || attribute.starts_with("__") || Is_tag_key(attribute)) return true;
  const auto lists_it = [&](const ATTRIBUTE_ROW& row) {
    return Has_word(row.operators, operator_name) && Has_word(row.attributes, attribute);
  };
  return std::ranges::any_of(READ_ATTRIBUTES, lists_it) || std::ranges::any_of(HARMLESS_ATTRIBUTES, lists_it);
}

}  // namespace air::onnx
