#include "tools/airc/decoder.h"

namespace air::driver {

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

}  // namespace air::driver
