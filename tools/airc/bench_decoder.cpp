// The command bench, for a checkpoint.
#include <algorithm>

#include "codegen/run/loaded_decoder.h"
#include "codegen/run/mpi_job.h"
#include "codegen/run/timing.h"
#include "tools/airc/decoder.h"

namespace air::driver {
namespace {

using codegen::LOADED_DECODER;
using TOKENS = LOADED_DECODER::TOKENS;

// In tokens a second, over all sequences, for each run.
struct RATES {
  std::vector<double> prefill;
  std::vector<double> decode;
};

struct WORKLOAD {
  int64_t length;
  int64_t steps;
  int32_t batch;
  int runs;
};

RATES Time_here(GLOB_SCOPE& glob, const BENCH_OPTIONS& options, const WORKLOAD& work) {
  auto decoder = Built<LOADED_DECODER>(glob, options.threads);
  const codegen::PROGRESS_STEP step("timing the model");
  std::vector prompts(static_cast<size_t>(work.batch), Made_up_tokens(work.length, decoder.Info().vocabulary));
  int64_t made = 0;
  const auto prefill = [&] {
    // A paged cache must have nothing to reuse.
    for (TOKENS& prompt : prompts) prompt[0] = static_cast<int32_t>(made++ % decoder.Info().vocabulary);
    decoder.Prefill(prompts);
  };
  // The first new token needs no decode step.
  const auto decode = [&] {
    decoder.Generate({.max_new_tokens = static_cast<int32_t>(work.steps + 1), .ignores_end = true});
  };
  prefill();
  RATES rates;
  for (int run = 0; run < work.runs; ++run) {
    rates.prefill.push_back(static_cast<double>(work.length * work.batch) / codegen::Seconds(prefill));
    rates.decode.push_back(static_cast<double>(work.steps * work.batch) / codegen::Seconds(decode));
  }
  return rates;
}

RATES Time_on_ranks(GLOB_SCOPE& glob, const BENCH_OPTIONS& options, const WORKLOAD& work) {
  const auto job = Built<codegen::MPI_JOB>(glob, options.threads, options.model.hostfile);
  RATES rates;
  for (int run = 0; run < work.runs; ++run) {
    const PARSED_JSON result = job.Run({"--prompt", std::to_string(work.length), "--batch", std::to_string(work.batch),
                                        "--max-new-tokens", std::to_string(work.steps + 1), "--ignore-eos"});
    rates.prefill.push_back(result.at("prefill_tokens_per_s"));
    rates.decode.push_back(result.at("decode_tokens_per_s"));
  }
  return rates;
}

}  // namespace

int Bench_decoder(const BENCH_OPTIONS& options) {
  constexpr int64_t USUAL_PROMPT = 128;
  constexpr int64_t USUAL_STEPS = 64;
  constexpr int USUAL_ITERATIONS = 3;
  if (!options.inputs.empty()) throw USAGE_ERROR("--input does not apply to a decoder; use --prompt and --gen");
  int64_t length = options.prompt != 0 ? options.prompt : USUAL_PROMPT;
  const int32_t batch = std::max(options.batch, 1);
  int64_t steps = options.generated != 0 ? options.generated : USUAL_STEPS;
  const auto [program, info] = Load_decoder(options.model, length + steps, batch);
  if (options.prompt == 0) length = std::clamp<int64_t>(info.max_context / 2, 1, length);
  if (options.generated == 0) steps = std::clamp<int64_t>(info.max_context - length, 1, steps);
  Check_room(options.model, info, length + steps);
  Lower_model(*program, options.model);
  const auto time = MESH::Of(*program).Ranks() > 1 ? Time_on_ranks : Time_here;
  const RATES rates =
      time(*program, options, {length, steps, batch, options.iterations != 0 ? options.iterations : USUAL_ITERATIONS});
  const double prefill = codegen::Median(rates.prefill);
  const double decode = codegen::Median(rates.decode);
  if (options.is_json) {
    fmt::print(
        R"({{"format": "airc-decoder-bench", "version": 1, )"
        R"("prefill_tokens_per_s": {:.3f}, "decode_tokens_per_s": {:.3f}, "prompt": {}, "gen": {}, "threads": {}}})"
        "\n",
        prefill, decode, length, steps, options.threads);
  } else {
    fmt::print("prefill of {} tokens: {:.1f} tokens/s\ndecode of {} more: {:.1f} tokens/s\n", length, prefill, steps,
               decode);
  }
  return 0;
}

}  // namespace air::driver
