#include "codegen/run/loaded_decoder.h"

#include <algorithm>
#include <numeric>

#include "codegen/prelude/decoder/generate.h"

namespace air::codegen {

LOADED_DECODER::LOADED_DECODER(GLOB_SCOPE& glob, int threads)
    : LOADED_MODEL(glob, threads),
      _info(DECODER_INFO::Of(glob).value()),
      _memory(
          (std::max(Library().Function<decltype(model_decoder_size)>("model_decoder_size")(), sizeof(model_decoder)) /
           sizeof(uint64_t)) +
          1),
      _decoder(*new (_memory.data()) model_decoder{}),
      _logits(static_cast<size_t>(_info.vocabulary * _info.Limits().decode_tokens)) {
  Make_workspace(Library().Function<decltype(model_decoder_workspace_size)>("model_decoder_workspace_size")(threads));
  _decoder.context = Context();
}

LOADED_DECODER::~LOADED_DECODER() {
  if (_decoder.graph != nullptr) Library().Function<decltype(model_release_decode)>("model_release_decode")(&_decoder);
}

void LOADED_DECODER::Prefill(const std::vector<TOKENS>& prompts) {
  _prompts = prompts;
  TOKENS sequences(prompts.size());
  std::iota(sequences.begin(), sequences.end(), 0);
  for (const int32_t sequence : sequences)
    Check(Library().Function<decltype(model_reset)>("model_reset")(&_decoder, sequence));
  const auto starts = Mapped(prompts, [](const TOKENS& prompt) { return prompt.data(); });
  const TOKENS counts = Mapped(prompts, [](const TOKENS& prompt) { return static_cast<int32_t>(prompt.size()); });
  Check(Library().Function<decltype(model_prefill_batch)>("model_prefill_batch")(
      &_decoder, sequences.data(), starts.data(), counts.data(), static_cast<int32_t>(counts.size()), _logits.data()));
}

std::vector<LOADED_DECODER::TOKENS> LOADED_DECODER::Generate(const GENERATION& generation) {
  static constexpr auto SELF = [](void* user) { return static_cast<LOADED_DECODER*>(user); };
  _generation = generation;
  std::vector<TOKENS> tokens = _prompts;
  std::vector<airc_text> texts;
  texts.reserve(tokens.size());
  for (TOKENS& own : tokens) {
    const auto count = static_cast<int32_t>(own.size());
    own.resize(own.size() + static_cast<size_t>(generation.max_new_tokens));
    texts.push_back({own.data(), count});
  }
  airc_generation job{
      .batch = static_cast<int32_t>(texts.size()),
      .max_new_tokens = generation.max_new_tokens,
      .ignores_end = generation.ignores_end ? 1 : 0,
      .sampler = generation.sampler,
      .controls = generation.controls,
      .texts = texts.data(),
      .lengths = _decoder.lengths,
      .most_drafted = generation.most_drafted,
      .max_step = static_cast<int32_t>(_info.Step_tokens()),
      .choose = [](void* user, auto... arguments) { return SELF(user)->Choose(arguments...); },
      .is_end = [](void* user,
                   int32_t token) { return std::ranges::count(SELF(user)->_info.end_tokens, token) != 0 ? 1 : 0; },
      .decode = [](void* user, auto... arguments) { SELF(user)->Decode(arguments...); },
      .draft = nullptr,
      .user = this};
  if (generation.draft != nullptr) {
    job.draft = [](void* user, auto... arguments) {
      const int32_t token = SELF(user)->_generation.draft->Draft(arguments...);
      return token < SELF(user)->_info.vocabulary ? token : -1;
    };
  }
  airc_generate(&job);
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = {tokens[i].begin() + std::ssize(_prompts[i]), tokens[i].begin() + texts[i].count};
  return tokens;
}

int32_t LOADED_DECODER::Choose(int32_t sequence, int32_t row, model_sampler* sampler, const model_controls* controls) {
  float* const logits = _logits.data() + row * _info.vocabulary;
  if (sequence == 0 && _generation.on_logits) _generation.on_logits({logits, static_cast<size_t>(_info.vocabulary)});
  const int32_t token = Library().Function<decltype(model_sample_with)>("model_sample_with")(sampler, controls, logits);
  if (token < 0) Fail("the logits are NaN or infinite; `airc verify` names the first module that is");
  if (sequence == 0 && _generation.on_token) _generation.on_token(token);
  return token;
}

void LOADED_DECODER::Decode(const int32_t* sequences, const int32_t* const* tokens, const int32_t* counts,
                            int32_t count) {
  if (Has_gpu() && std::exchange(_captured_count, count) != count)
    Check(Library().Function<decltype(model_capture_decode)>("model_capture_decode")(&_decoder, count));
  Check(Library().Function<decltype(model_decode_many)>("model_decode_many")(&_decoder, sequences, tokens, counts,
                                                                             count, _logits.data()));
}

// A token outside its vocabulary or its context only ends the draft.
int32_t LOADED_DECODER::Draft(int32_t sequence, const int32_t* tokens, int32_t known, int32_t count,
                              model_sampler* sampler) {
  _decoder.lengths[sequence] = known;
  const model_status status = count - known == 1
                                  ? Library().Function<decltype(model_decode)>("model_decode")(
                                        &_decoder, &sequence, tokens + known, 1, _logits.data())
                                  : Library().Function<decltype(model_prefill)>("model_prefill")(
                                        &_decoder, sequence, tokens + known, count - known, _logits.data());
  return status == MODEL_OK ? Library().Function<decltype(model_sample)>("model_sample")(sampler, _logits.data()) : -1;
}

}  // namespace air::codegen
