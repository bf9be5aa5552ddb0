#include "codegen/run/loaded_decoder.h"

#include <algorithm>

#include "codegen/prelude/decoder/generate.h"

namespace air::codegen {

LOADED_DECODER::LOADED_DECODER(GLOB_SCOPE& glob, int threads)
    : LOADED_MODEL(glob, threads),
      _info(DECODER_INFO::Of(glob).value()),
      _logits(static_cast<size_t>(_info.vocabulary * _info.max_batch)) {
  Make_workspace(Library().Function<decltype(model_decoder_workspace_size)>("model_decoder_workspace_size")(threads));
  _decoder.context = Context();
}

LOADED_DECODER::~LOADED_DECODER() {
  if (_decoder.graph != nullptr) Library().Function<decltype(model_release_decode)>("model_release_decode")(&_decoder);
}

void LOADED_DECODER::Prefill(const std::vector<TOKENS>& prompts) {
  auto* reset = Library().Function<decltype(model_reset)>("model_reset");
  auto* prefill = Library().Function<decltype(model_prefill)>("model_prefill");
  _made.assign(prompts.size(), {});
  for (int32_t sequence = 0; const TOKENS& prompt : prompts) {
    Check(reset(&_decoder, sequence));
    Check(prefill(&_decoder, sequence, prompt.data(), static_cast<int32_t>(prompt.size()),
                  _logits.data() + sequence * _info.vocabulary));
    ++sequence;
  }
}

std::vector<LOADED_DECODER::TOKENS> LOADED_DECODER::Generate(const GENERATION& generation) {
  static constexpr auto SELF = [](void* user) { return static_cast<LOADED_DECODER*>(user); };
  _generation = generation;
  const airc_generation job{
      .batch = static_cast<int32_t>(_made.size()),
      .max_new_tokens = generation.max_new_tokens,
      .ignores_end = generation.ignores_end ? 1 : 0,
      .sampler = generation.sampler,
      .choose = [](void* user, auto... arguments) { return SELF(user)->Choose(arguments...); },
      .is_end = [](void* user,
                   int32_t token) { return std::ranges::count(SELF(user)->_info.end_tokens, token) != 0 ? 1 : 0; },
      .decode = [](void* user, auto... arguments) { SELF(user)->Decode(arguments...); },
      .user = this};
  airc_generate(&job);
  return std::exchange(_made, {});
}

int32_t LOADED_DECODER::Choose(int32_t sequence, int32_t row, model_sampler* sampler) {
  float* const logits = _logits.data() + row * _info.vocabulary;
  if (sequence == 0 && _generation.on_logits) _generation.on_logits({logits, static_cast<size_t>(_info.vocabulary)});
  const int32_t token = Library().Function<decltype(model_sample)>("model_sample")(sampler, logits);
  if (token < 0) Fail("the logits are NaN or infinite; `airc verify` names the first module that is");
  return _made[static_cast<size_t>(sequence)].emplace_back(token);
}

void LOADED_DECODER::Decode(const int32_t* sequences, const int32_t* tokens, int32_t count) {
  if (Has_gpu() && std::exchange(_captured_count, count) != count)
    Check(Library().Function<decltype(model_capture_decode)>("model_capture_decode")(&_decoder, count));
  Check(
      Library().Function<decltype(model_decode)>("model_decode")(&_decoder, sequences, tokens, count, _logits.data()));
}

}  // namespace air::codegen
