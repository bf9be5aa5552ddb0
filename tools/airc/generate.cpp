// The commands that drive a decoder: generate, and bench of a checkpoint.
#include <algorithm>
#include <filesystem>

#include "air/base/file.h"
#include "air/base/text.h"
#include "air/tensor/npy.h"
#include "codegen/run/loaded_decoder.h"
#include "codegen/run/timing.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

using codegen::LOADED_DECODER;
using TOKENS = LOADED_DECODER::TOKENS;

// The bounds grow to what the job needs, unless options have set them.
std::pair<PROGRAM, DECODER_INFO> Load_decoder(MODEL_OPTIONS options, int64_t context, int64_t batch) {
  options.decoder.needed_context = context;
  options.decoder.max_batch = std::max(options.decoder.max_batch, batch);
  PROGRAM program = Load_model(options);
  const auto info = Within([&] { return options.path; }, [&] { return DECODER_INFO::Of(*program); });
  if (!info) Fail("{}: this is not a decoder; give a checkpoint folder", options.path);
  if (batch > info->max_batch)
    Fail("{}: it was compiled for {} sequence(s), not {}", options.path, info->max_batch, batch);
  return {std::move(program), *info};
}

void Check_room(const MODEL_OPTIONS& options, const DECODER_INFO& info, int64_t context) {
  if (context <= info.max_context) return;
  Fail("{}: the prompt and the new tokens need a context of {}, but it holds {}; see --max-context", options.path,
       context, info.max_context);
}

// All sequences step together, and each leaves the batch when it ends.
class GENERATION {
 public:
  GENERATION(LOADED_DECODER& decoder, const GENERATE_OPTIONS& options) : _decoder(decoder), _options(options) {}

  void Run(const std::vector<TOKENS>& prompts) {
    const bool samples = _options.top_k != 0 || _options.top_p != 1;
    const float temperature = _options.temperature >= 0 ? _options.temperature : samples ? 1 : 0;
    tokens.resize(prompts.size());
    for (size_t i = 0; i < prompts.size(); ++i) {
      // Each has its own stream of draws, so that the first does not depend on how many others there are.
      _samplers.push_back({temperature, _options.top_k, _options.top_p, _options.seed + (uint64_t{i} << 32U)});
      Choose(static_cast<int32_t>(i), _decoder.Prefill(static_cast<int32_t>(i), prompts[i]));
    }
    while (!_running.empty()) {
      const TOKENS sequences = std::exchange(_running, {});
      const std::span<float> logits = _decoder.Decode(sequences, std::exchange(_latest, {}));
      const size_t row = logits.size() / sequences.size();
      for (size_t i = 0; i < sequences.size(); ++i) Choose(sequences[i], logits.subspan(i * row, row));
    }
  }

  std::vector<TOKENS> tokens;
  std::vector<std::byte> first_logits;

 private:
  void Choose(int32_t sequence, std::span<float> logits) {
    if (sequence == 0 && !_options.logits.empty())
      std::ranges::copy(std::as_bytes(logits), std::back_inserter(first_logits));
    TOKENS& own = tokens[static_cast<size_t>(sequence)];
    own.push_back(_decoder.Sample(_samplers[static_cast<size_t>(sequence)], logits));
    const bool ends = !_options.ignores_end && std::ranges::count(_decoder.Info().end_tokens, own.back()) != 0;
    if (ends || std::ssize(own) == _options.max_new_tokens) return;
    _running.push_back(sequence);
    _latest.push_back(own.back());
  }

  LOADED_DECODER& _decoder;
  const GENERATE_OPTIONS& _options;
  std::vector<model_sampler> _samplers;
  TOKENS _running;
  TOKENS _latest;
};

}  // namespace

int Generate(const GENERATE_OPTIONS& options) {
  std::vector<TOKENS> prompts;
  int64_t context = 0;
  for (const std::string& text : options.prompts)
    context = std::max(context, std::ssize(prompts.emplace_back(Parse_tokens(text))) + options.max_new_tokens - 1);
  const auto [program, info] = Load_decoder(options.model, context, std::ssize(prompts));
  Check_room(options.model, info, context);
  for (const TOKENS& prompt : prompts) {
    for (const int32_t token : prompt) {
      if (token < 0 || token >= info.vocabulary)
        Fail("{}: token {} is outside the vocabulary of {}", options.model.path, token, info.vocabulary);
    }
  }
  Lower_model(*program, options.model);
  LOADED_DECODER decoder(*program, options.threads);
  GENERATION generation(decoder, options);
  Within([&] { return options.model.path; }, [&] { generation.Run(prompts); });

  if (!options.logits.empty()) {
    const std::filesystem::path path = options.logits;
    STAGING staging(path.parent_path());
    Write_npy(
        {DTYPE::F32, {std::ssize(generation.tokens[0]), info.vocabulary}, BLOB(std::move(generation.first_logits))},
        staging.Add(path.filename()));
    staging.Commit();
  }
  if (options.is_json) {
    fmt::print("{{\"tokens\": [[{}]]}}\n",
               Join(generation.tokens, "], [", [](const TOKENS& own) { return Join(own); }));
  } else {
    for (const TOKENS& own : generation.tokens) fmt::print("{}\n", Join(own, ","));
  }
  return 0;
}

int Bench_decoder(const BENCH_OPTIONS& options) {
  constexpr int64_t USUAL_PROMPT = 128;
  constexpr int64_t USUAL_STEPS = 64;
  constexpr int USUAL_ITERATIONS = 3;
  if (!options.inputs.empty()) throw USAGE_ERROR("--input does not apply to a decoder; use --prompt and --gen");
  int64_t length = options.prompt != 0 ? options.prompt : USUAL_PROMPT;
  int64_t steps = options.generated != 0 ? options.generated : USUAL_STEPS;
  const auto [program, info] = Load_decoder(options.model, length + steps, 1);
  if (options.prompt == 0) length = std::clamp<int64_t>(info.max_context / 2, 1, length);
  if (options.generated == 0) steps = std::clamp<int64_t>(info.max_context - length, 1, steps);
  Check_room(options.model, info, length + steps);
  Lower_model(*program, options.model);
  LOADED_DECODER decoder(*program, options.threads);

  const TOKENS prompt = Made_up_tokens(length, info.vocabulary);
  model_sampler greedy{};
  std::span<float> logits = decoder.Prefill(0, prompt);
  std::vector<double> prefill_rates;
  std::vector<double> decode_rates;
  for (int left = options.iterations != 0 ? options.iterations : USUAL_ITERATIONS; left > 0; --left) {
    decoder.Reset(0);
    prefill_rates.push_back(static_cast<double>(length) /
                            codegen::Seconds([&] { logits = decoder.Prefill(0, prompt); }));
    decode_rates.push_back(static_cast<double>(steps) / codegen::Seconds([&] {
                             for (int64_t step = 0; step < steps; ++step)
                               logits = decoder.Decode({0}, {decoder.Sample(greedy, logits)});
                           }));
  }
  const double prefill = codegen::Median(prefill_rates);
  const double decode = codegen::Median(decode_rates);
  if (options.is_json) {
    fmt::print(
        R"({{"prefill_tokens_per_s": {:.3f}, "decode_tokens_per_s": {:.3f}, "prompt": {}, "gen": {}, "threads": {}}})"
        "\n",
        prefill, decode, length, steps, options.threads);
  } else {
    fmt::print("prefill of {} tokens: {:.1f} tokens/s\ndecode of {} more: {:.1f} tokens/s\n", length, prefill, steps,
               decode);
  }
  return 0;
}

}  // namespace air::driver
