// The command generate.
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "air/base/file.h"
#include "air/base/text.h"
#include "air/tensor/npy.h"
#include "codegen/run/loaded_decoder.h"
#include "codegen/run/mpi_job.h"
#include "tools/airc/decoder.h"

namespace air::driver {
namespace {

using codegen::LOADED_DECODER;
using TOKENS = LOADED_DECODER::TOKENS;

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

struct JOB {
  GLOB_SCOPE& model;
  GLOB_SCOPE* draft;
  std::vector<TOKENS> prompts;
  std::string logits;                     // The file for those of the first sequence, if any.
  std::function<void(int32_t)> on_token;  // Shown its tokens, if it is set.
};

std::vector<TOKENS> Generate_here(const JOB& job, const GENERATE_OPTIONS& options) {
  auto decoder = Built<LOADED_DECODER>(job.model, options.threads);
  LOADED_DECODER::GENERATION generation{
      options.max_new_tokens,
      options.ignores_end,
      {.temperature = Temperature(options), .top_k = options.top_k, .top_p = options.top_p, .seed = options.seed}};
  generation.controls.repetition_penalty = options.repetition_penalty;
  generation.controls.presence_penalty = options.presence_penalty;
  generation.controls.frequency_penalty = options.frequency_penalty;
  generation.controls.min_p = options.min_p;
  generation.on_token = job.on_token;
  generation.most_drafted = options.most_drafted;
  std::optional<LOADED_DECODER> drafter;
  if (job.draft != nullptr) {
    const codegen::PROGRESS_STEP step(PACKING);
    generation.draft = &drafter.emplace(*job.draft, options.threads);
  }
  std::vector<std::byte> saved;
  if (!job.logits.empty())
    generation.on_logits = [&](std::span<const float> row) {
      std::ranges::copy(std::as_bytes(row), std::back_inserter(saved));
    };
  decoder.Prefill(job.prompts);
  std::vector<TOKENS> tokens = decoder.Generate(generation);
  if (!job.logits.empty())
    Write_npy({DTYPE::F32, {std::ssize(tokens[0]), decoder.Info().vocabulary}, BLOB(std::move(saved))}, job.logits);
  return tokens;
}

std::vector<TOKENS> Generate_on_ranks(const JOB& job, const GENERATE_OPTIONS& options) {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, fmt::format("{}", value)});
  };
  for (const TOKENS& prompt : job.prompts) add("--tokens", Join(prompt, ","));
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
  if (!job.logits.empty()) add("--logits", std::filesystem::absolute(job.logits).string());
  if (options.ignores_end) words.emplace_back("--ignore-eos");
  const std::vector<TOKENS> tokens =
      Built<codegen::MPI_JOB>(job.model, options.threads, options.model.hostfile, job.draft).Run(words).at("tokens");
  if (job.on_token) std::ranges::for_each(tokens[0], job.on_token);
  return tokens;
}

GENERATE_OPTIONS With_defaults(GENERATE_OPTIONS options) {
  constexpr int USUAL_DRAFT = 4;
  if (options.prompts.empty() && options.texts.empty()) throw USAGE_ERROR("--tokens or --text is required");
  if (std::isnan(options.temperature + options.top_p)) throw USAGE_ERROR("--temperature and --top-p take numbers");
  if (std::isnan(options.min_p + options.repetition_penalty + options.presence_penalty + options.frequency_penalty))
    throw USAGE_ERROR("--min-p and the penalties take numbers");
  if (!options.draft.empty() && options.most_drafted == 0) options.most_drafted = USUAL_DRAFT;
  if (options.most_drafted != 0 && options.model.decoder.max_step == 0) {
    const int64_t batch = std::ssize(options.prompts) + std::ssize(options.texts);
    options.model.decoder.max_step = std::min(batch * (options.most_drafted + 1), DECODER_INFO::MAX_BATCH);
  }
  return options;
}

void Check_job(const GENERATE_OPTIONS& options, const DECODER_INFO& info, const std::vector<TOKENS>& prompts) {
  for (const TOKENS& prompt : prompts) {
    if (prompt.empty()) Fail("the text has no tokens");
    for (const int32_t token : prompt) {
      if (token < 0 || token >= info.vocabulary)
        Fail("token {} is outside the vocabulary of {}", token, info.vocabulary);
    }
  }
  if (options.most_drafted == 0) return;
  if (info.is_recurrent) Fail("--speculate cannot take back a wrong draft from a recurrent state");
  if (info.Step_tokens() < 2 * std::ssize(prompts))
    Fail("a step of {} tokens has no room for drafts; see --max-step", info.Step_tokens());
}

void Print_now(std::string_view text) {
  fmt::print("{}", text);
  std::fflush(stdout);
}

}  // namespace

int Generate(const GENERATE_OPTIONS& given) {
  constexpr int64_t USUAL_TOKENS = 32;
  GENERATE_OPTIONS options = With_defaults(given);
  const auto path = [&] { return options.model.path; };
  std::vector<TOKENS> prompts = Mapped(options.prompts, Parse_tokens);
  const auto tokenizer = options.texts.empty() ? std::nullopt : std::optional(Load_tokenizer(options.model));
  if (tokenizer) prompts = Mapped(options.texts, [&](const std::string& text) { return tokenizer->Encode(text, {}); });
  const int64_t longest = std::ssize(*std::ranges::max_element(prompts, {}, &TOKENS::size));
  // The last new token is not fed back.
  const auto context = [&] {
    return longest + (options.max_new_tokens != 0 ? options.max_new_tokens : USUAL_TOKENS) - 1;
  };
  PROGRAM program;
  DECODER_INFO info{};
  std::tie(program, info) = Load_decoder(options.model, context(), std::ssize(prompts));
  if (options.max_new_tokens == 0)
    options.max_new_tokens = static_cast<int>(std::clamp<int64_t>(info.max_context - longest + 1, 1, USUAL_TOKENS));
  Check_room(options.model, info, context());
  Within(path, [&] { Check_job(options, info, prompts); });
  const PROGRAM draft = options.draft.empty() ? nullptr : Load_draft(options, info, context(), std::ssize(prompts));
  Lower_model(*program, options.model);

  const std::filesystem::path logits = options.logits;
  std::optional<STAGING> staging;
  JOB job{*program,
          draft.get(),
          prompts,
          logits.empty() ? "" : staging.emplace(logits.parent_path()).Add(logits.filename()),
          {}};
  codegen::TOKENIZER::STREAM stream{.has_begun = 1};
  if (tokenizer && prompts.size() == 1 && !options.is_json) {
    job.on_token = [&](int32_t token) {
      if (!tokenizer->Is_special(token)) Print_now(tokenizer->Stream(stream, token));
    };
  }
  const auto generate = MESH::Of(*program).Ranks() > 1 ? Generate_on_ranks : Generate_here;
  const std::vector<TOKENS> tokens = Within(path, [&] { return generate(job, options); });
  if (staging) staging->Commit();

  const auto line = [&](const TOKENS& own) { return tokenizer ? tokenizer->Decode(own, true) : Join(own, ","); };
  if (options.is_json) {
    fmt::print(R"({{"format": "airc-generate", "version": 1, "tokens": [[{}]]{}}})"
               "\n",
               Join(tokens, "], [", [](const TOKENS& own) { return Join(own); }),
               tokenizer ? R"(, "texts": )" + JSON(Mapped(tokens, line)).dump() : "");
  } else {
    Print_now((job.on_token ? tokenizer->Stream(stream, -1) : Join(tokens, "\n", line)) + "\n");
  }
  return 0;
}

}  // namespace air::driver
