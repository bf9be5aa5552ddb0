// The commands that drive a decoder: generate, and bench of a checkpoint.
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "air/base/file.h"
#include "air/base/text.h"
#include "air/tensor/npy.h"
#include "codegen/run/loaded_decoder.h"
#include "codegen/run/mpi_job.h"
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
  const MESH mesh = options.mesh == MESH() ? MESH::Of(*program) : options.mesh;
  if (batch > info->max_batch * mesh[STRATEGY::DP])
    Fail("{}: it was compiled for {} sequence(s), not {}", options.path, info->max_batch * mesh[STRATEGY::DP], batch);
  if (!options.hostfile.empty() && mesh.Ranks() == 1)
    throw USAGE_ERROR("--hostfile needs several ranks: give --tp, --sp, --pp, --ep or --dp");
  return {std::move(program), *info};
}

void Check_room(const MODEL_OPTIONS& options, const DECODER_INFO& info, int64_t context) {
  if (context <= info.max_context) return;
  Fail("{}: the prompt and the new tokens need a context of {}, but it holds {}; see --max-context", options.path,
       context, info.max_context);
}

float Temperature(const GENERATE_OPTIONS& options) {
  const bool samples = options.top_k != 0 || options.top_p != 1 || options.min_p != 0;
  return options.temperature >= 0 ? options.temperature : samples ? 1 : 0;
}

// It has the model's own format and processor, but runs on one device.
PROGRAM Load_draft(const GENERATE_OPTIONS& options, const DECODER_INFO& target, int64_t context, int64_t batch) {
  MODEL_OPTIONS model;
  model.path = options.draft;
  model.cpu = options.model.cpu;
  model.decoder.weights = options.model.decoder.weights;
  model.decoder.cache = options.model.decoder.cache;
  auto [program, info] = Load_decoder(model, context, batch);
  if (info.is_recurrent) Fail("{}: a recurrent model cannot take back a wrong draft", model.path);
  // Sizes of one family pad their vocabularies differently.
  if (std::abs(info.vocabulary - target.vocabulary) > target.vocabulary / 100)
    Fail("{}: a draft needs the same tokens, but it has {} and the model {}", model.path, info.vocabulary,
         target.vocabulary);
  Lower_model(*program, model);
  return std::move(program);
}

// Both of these write the logits to `logits`, unless that is empty.
std::vector<TOKENS> Generate_here(GLOB_SCOPE& glob, GLOB_SCOPE* draft, const GENERATE_OPTIONS& options,
                                  const std::vector<TOKENS>& prompts, const std::string& logits) {
  LOADED_DECODER decoder(glob, options.threads);
  LOADED_DECODER::GENERATION generation{
      options.max_new_tokens,
      options.ignores_end,
      {.temperature = Temperature(options), .top_k = options.top_k, .top_p = options.top_p, .seed = options.seed}};
  generation.controls.repetition_penalty = options.repetition_penalty;
  generation.controls.presence_penalty = options.presence_penalty;
  generation.controls.frequency_penalty = options.frequency_penalty;
  generation.controls.min_p = options.min_p;
  generation.most_drafted = options.most_drafted;
  std::optional<LOADED_DECODER> drafter;
  if (draft != nullptr) generation.draft = &drafter.emplace(*draft, options.threads);
  std::vector<std::byte> saved;
  if (!logits.empty())
    generation.on_logits = [&](std::span<const float> row) {
      std::ranges::copy(std::as_bytes(row), std::back_inserter(saved));
    };
  decoder.Prefill(prompts);
  std::vector<TOKENS> tokens = decoder.Generate(generation);
  if (!logits.empty())
    Write_npy({DTYPE::F32, {std::ssize(tokens[0]), decoder.Info().vocabulary}, BLOB(std::move(saved))}, logits);
  return tokens;
}

std::vector<TOKENS> Generate_on_ranks(GLOB_SCOPE& glob, GLOB_SCOPE* draft, const GENERATE_OPTIONS& options,
                                      const std::vector<TOKENS>& prompts, const std::string& logits) {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, fmt::format("{}", value)});
  };
  for (const TOKENS& prompt : prompts) add("--tokens", Join(prompt, ","));
  add("--max-new-tokens", options.max_new_tokens);
  add("--temperature", Temperature(options));
  add("--top-p", options.top_p);
  add("--min-p", options.min_p);
  add("--repetition-penalty", options.repetition_penalty);
  add("--presence-penalty", options.presence_penalty);
  add("--frequency-penalty", options.frequency_penalty);
  add("--seed", options.seed);
  if (options.most_drafted != 0) add("--speculate", options.most_drafted);
  if (options.top_k != 0) add("--top-k", options.top_k);
  if (!logits.empty()) add("--logits", std::filesystem::absolute(logits).string());
  if (options.ignores_end) words.emplace_back("--ignore-eos");
  return codegen::MPI_JOB(glob, options.threads, options.model.hostfile, draft).Run(words).at("tokens");
}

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
  LOADED_DECODER decoder(glob, options.threads);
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
  const codegen::MPI_JOB job(glob, options.threads, options.model.hostfile);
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

int Generate(const GENERATE_OPTIONS& given) {
  constexpr int USUAL_DRAFT = 4;
  GENERATE_OPTIONS options = given;
  if (std::isnan(options.temperature + options.top_p)) throw USAGE_ERROR("--temperature and --top-p take numbers");
  if (std::isnan(options.min_p + options.repetition_penalty + options.presence_penalty + options.frequency_penalty))
    throw USAGE_ERROR("--min-p and the penalties take numbers");
  if (!options.draft.empty() && options.most_drafted == 0) options.most_drafted = USUAL_DRAFT;
  if (options.most_drafted != 0 && options.model.decoder.max_step == 0) {
    options.model.decoder.max_step =
        std::min(std::ssize(options.prompts) * (options.most_drafted + 1), DECODER_INFO::MAX_BATCH);
  }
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
  if (options.most_drafted != 0 && info.is_recurrent)
    Fail("{}: --speculate cannot take back a wrong draft from a recurrent state", options.model.path);
  if (options.most_drafted != 0 && info.Step_tokens() < 2 * std::ssize(prompts))
    Fail("{}: a step of {} tokens has no room for drafts; see --max-step", options.model.path, info.Step_tokens());
  const PROGRAM draft = options.draft.empty() ? nullptr : Load_draft(options, info, context, std::ssize(prompts));
  Lower_model(*program, options.model);
  const std::filesystem::path path = options.logits;
  std::optional<STAGING> staging;
  const std::string logits = path.empty() ? "" : staging.emplace(path.parent_path()).Add(path.filename());
  const auto generate = MESH::Of(*program).Ranks() > 1 ? Generate_on_ranks : Generate_here;
  GLOB_SCOPE& glob = *program;
  const std::vector<TOKENS> tokens =
      Within([&] { return options.model.path; }, [&] { return generate(glob, draft.get(), options, prompts, logits); });
  if (staging) staging->Commit();
  if (options.is_json) {
    fmt::print(R"({{"format": "airc-generate", "version": 1, "tokens": [[{}]]}})"
               "\n",
               Join(tokens, "], [", [](const TOKENS& own) { return Join(own); }));
  } else {
    for (const TOKENS& own : tokens) fmt::print("{}\n", Join(own, ","));
  }
  return 0;
}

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
