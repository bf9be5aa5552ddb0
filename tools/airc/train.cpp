// Trains on arrays whose first axis counts the samples, and writes the weights back into the model.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numbers>
#include <numeric>
#include <random>

#include "air/base/text.h"
#include "air/ir/section.h"
#include "air/tensor/evaluate.h"
#include "codegen/run/loaded_model.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

HOST_TENSOR Converted(const HOST_TENSOR& tensor, DTYPE dtype) {
  if (tensor.dtype == dtype) return tensor;
  std::vector<NUMBER> values(tensor.Elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = Convert(tensor.dtype, dtype, tensor.At(i));
  return HOST_TENSOR::Of(dtype, tensor.shape, values);
}

// The labels tell whether they are probabilities, and often which axis has the classes.
void Fit_loss_to_labels(grad::TRAINING& training, const FUNC_SCOPE& entry, const HOST_TENSOR& labels) {
  const NODES results = entry.Nodes(OPCODE::RESULT);
  const auto output = std::ranges::find_if(results, Is_float, &NODE_PTR::Dtype);
  if (training.loss != grad::LOSS::CROSS_ENTROPY || output == results.end()) return;
  if (Is_float(labels.dtype) && labels.shape.size() == output->Rank() && labels.shape.back() != 1)
    training.has_soft_labels = true;
  if (training.class_axis || labels.shape.size() + 1 != output->Rank()) return;
  std::vector<int64_t> fitting;
  for (int64_t axis = 1; std::cmp_less(axis, output->Rank()); ++axis) {
    EXPRS rest = output->Shape();
    rest.erase(rest.begin() + axis);
    const auto fits = [](EXPR size, int64_t given) { return size.Constant().value_or(given) == given; };
    if (std::equal(rest.begin() + 1, rest.end(), labels.shape.begin() + 1, fits)) fitting.push_back(axis);
  }
  if (fitting.size() == 1) training.class_axis = fitting[0];
}

HOST_TENSOR As_labels(HOST_TENSOR labels, NODE_PTR param) {
  // A column stands for a vector, and the reverse.
  while (labels.shape.size() > std::max<size_t>(param.Rank(), 1) && labels.shape.back() == 1) labels.shape.pop_back();
  while (labels.shape.size() < param.Rank() && param.Shape()[labels.shape.size()] == 1) labels.shape.push_back(1);
  for (size_t i = 0; Is_float(labels.dtype) && !Is_float(param.Dtype()) && i < labels.Elements(); ++i) {
    if (labels.Real_at(i) != std::floor(labels.Real_at(i)))
      Fail("the label {} is not the number of a class", labels.Real_at(i));
  }
  return Converted(labels, param.Dtype());
}

// The inputs and the labels, from which batches are cut.
class DATASET {
 public:
  DATASET(const NODES& params, NODE_PTR labels, std::vector<HOST_TENSOR> tensors) : _tensors(std::move(tensors)) {
    const HOST_TENSOR& given = _tensors[static_cast<size_t>(std::ranges::find(params, labels) - params.begin())];
    if (labels.Rank() == 0 || given.shape.empty() || given.shape[0] == 0)
      Fail("the labels have no samples along a first axis");
    _samples = given.shape[0];
    _batch = labels.Shape()[0];
    for (size_t i = 0; i < params.size(); ++i) {
      const EXPRS shape = params[i].Shape();
      const std::vector<int64_t>& sizes = _tensors[i].shape;
      auto axis = static_cast<size_t>(std::ranges::find(shape, _batch) - shape.begin());
      if (_batch.Constant() || axis == shape.size()) axis = !sizes.empty() && sizes[0] == _samples ? 0 : axis;
      if (axis < sizes.size() && sizes[axis] != _samples && (i == 0 || !_batch.Constant())) {
        Fail("input {} has {} samples, but there are {} labels", Quote(params[i].Sym().Name()), sizes[axis], _samples);
      }
      _axes.push_back(axis < sizes.size() && sizes[axis] == _samples ? std::optional(axis) : std::nullopt);
    }
  }

  int64_t Samples() const { return _samples; }
  // The sizes that the model takes.
  RANGE Batch_sizes() const { return _batch.Range(); }

  std::vector<HOST_TENSOR> Batch(std::span<const size_t> samples) const {
    std::vector<HOST_TENSOR> batch = _tensors;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (const std::optional<size_t> axis = _axes[i]) batch[i] = Picked(batch[i], *axis, samples);
    }
    return batch;
  }

 private:
  static HOST_TENSOR Picked(HOST_TENSOR tensor, size_t axis, std::span<const size_t> samples) {
    const size_t row = Byte_size(tensor.dtype, std::span(tensor.shape).subspan(axis + 1));
    const size_t block = row * static_cast<size_t>(std::exchange(tensor.shape[axis], std::ssize(samples)));
    std::vector<std::byte> bytes;
    for (size_t start = 0; start < tensor.bytes.Size(); start += block) {
      for (const size_t sample : samples) {
        const auto own = tensor.bytes.Bytes().subspan(start + sample * row, row);
        bytes.insert(bytes.end(), own.begin(), own.end());
      }
    }
    tensor.bytes = BLOB(std::move(bytes));
    return tensor;
  }

  std::vector<HOST_TENSOR> _tensors;
  std::vector<std::optional<size_t>> _axes;  // An input without one is the same for all samples.
  int64_t _samples;
  EXPR _batch;
};

size_t Batch_size(const DATASET& data, int asked) {
  constexpr int64_t USUAL = 32;
  const RANGE sizes = data.Batch_sizes();
  if (asked != 0 && (asked < sizes.min || asked > sizes.max))
    Fail("--batch-size is {}, but the model takes batches of {} to {}", asked, sizes.min, sizes.max);
  if (data.Samples() < sizes.min)
    Fail("there are {} samples, but the model takes at least {}", data.Samples(), sizes.min);
  return static_cast<size_t>(
      std::min(data.Samples(), std::clamp<int64_t>(asked != 0 ? asked : USUAL, sizes.min, sizes.max)));
}

// One line that is written over, and only on a terminal.
void Show_progress(const std::string& line) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K{}", line);
}

void Run_epochs(const TRAIN_OPTIONS& options, const DATASET& data, codegen::LOADED_MODEL& model, NODE_PTR loss) {
  const size_t batch = Batch_size(data, options.batch_size);
  std::vector<size_t> order(static_cast<size_t>(data.Samples()));
  std::iota(order.begin(), order.end(), 0);
  // Samples that make no batch which the model takes wait for the next shuffle.
  const size_t rest = order.size() % batch;
  const size_t steps =
      order.size() / batch + (rest > 0 && std::cmp_greater_equal(rest, data.Batch_sizes().min) ? 1 : 0);
  std::mt19937_64 random(options.seed);
  for (int epoch = 0; epoch < options.epochs; ++epoch) {
    if (!options.keeps_order) std::ranges::shuffle(order, random);
    double total = 0;
    double seen = 0;
    for (size_t step = 0; step < steps; ++step) {
      const double done = (epoch + static_cast<double>(step) / static_cast<double>(steps)) / options.epochs;
      const NUMBER rate{.real = options.learning_rate *
                                (options.schedule == "cosine" ? (1 + std::cos(std::numbers::pi * done)) / 2 : 1)};
      const auto samples = std::span(order).subspan(step * batch, std::min(batch, order.size() - step * batch));
      std::vector<HOST_TENSOR> inputs = data.Batch(samples);
      inputs.back() = HOST_TENSOR::Of(DTYPE::F32, {}, {&rate, 1});
      model.Set_inputs(inputs, epoch == 0 && step == 0);
      model.Run();
      const double value = model.Output(loss).Real_at(0);
      if (!std::isfinite(value))
        Fail("the loss is {} at step {} of epoch {}; check the data, or lower --learning-rate", value, step + 1,
             epoch + 1);
      total += value * static_cast<double>(samples.size());
      seen += static_cast<double>(samples.size());
      Show_progress(fmt::format("epoch {}/{}  step {}/{}  loss {:.6g}", epoch + 1, options.epochs, step + 1, steps,
                                total / seen));
    }
    Show_progress("");
    fmt::print("epoch {}/{}  loss {:.6g}\n", epoch + 1, options.epochs, total / seen);
    std::fflush(stdout);
  }
}

}  // namespace

int Train(const TRAIN_OPTIONS& options) {
  MODEL_OPTIONS settings = options.model;
  if (!Is_onnx(settings))
    Fail("{}: `train` writes ONNX files, and needs one; `compile --train` takes .tflite too", settings.path);
  std::error_code ignored;
  if (std::filesystem::equivalent(settings.path, options.output, ignored))
    Fail("writing {} would replace the model", options.output);
  if (std::filesystem::is_directory(options.output, ignored)) Fail("{} is a folder", options.output);
  NAMED_TENSORS given = Read_tensors(options.inputs);
  const HOST_TENSOR labels = Read_tensor(options.labels);
  const PROGRAM program = Load_forward(settings);
  std::map<std::string, DTYPE> dtypes;
  for (const NODE_PTR variable : Filtered(program->Entry().Nodes(), Is_trained))
    dtypes[variable.Attr(VARIABLE_KEY)] = variable.Dtype();
  Fit_loss_to_labels(settings.training, program->Entry(), labels);
  Differentiate_model(*program, settings);

  const auto path = [&] { return settings.path; };
  const DATASET data = Within(path, [&] {
    const NODES params = program->Entry().Nodes(OPCODE::PARAM);
    for (const auto& entry : given) {
      if (std::none_of(params.begin(), params.end() - 2,
                       [&](NODE_PTR param) { return param.Sym().Name() == entry.first; }))
        Fail("the model has no input {}", Quote(entry.first));
    }
    const NODE_PTR label_param = params.end()[-2];
    given[std::string(label_param.Sym().Name())] = As_labels(labels, label_param);
    DATASET all(params, label_param, Arrange_inputs(*program, given));
    // Refuses wrong data before the wait for the C compiler.
    Bind_dims(program->Entry(), all.Batch(std::vector<size_t>(Batch_size(all, options.batch_size))));
    return all;
  });
  Lower_model(*program, settings);
  auto model = Built<codegen::LOADED_MODEL>(*program, options.threads);
  Within(path,
         [&] { Run_epochs(options, data, model, Nodes_in(program->Entry(), SECTION::LOSS, OPCODE::RESULT).at(0)); });

  std::map<std::string, HOST_TENSOR> weights;
  for (const NODE_PTR state : program->Entry().Nodes(OPCODE::STATE)) {
    const std::string name(state.As<STATE>().name);
    if (state.Has_attr(TRAINED_KEY)) weights[name] = Converted(model.State(state), dtypes.at(name));
  }
  onnx::Replace_weights(settings.path, weights, options.output);
  fmt::print("wrote {}, with {} trained weight{}\n", Printable(options.output), weights.size(),
             weights.size() == 1 ? "" : "s");
  return 0;
}

}  // namespace air::driver
