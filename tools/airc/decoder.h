#pragma once

#include "air/decoder/decoder_info.h"
#include "tools/airc/model.h"

// What the commands that drive a decoder share.
namespace air::driver {

// The bounds grow to what the job needs, unless options have set them.
std::pair<PROGRAM, DECODER_INFO> Load_decoder(MODEL_OPTIONS options, int64_t context, int64_t batch);
void Check_room(const MODEL_OPTIONS& options, const DECODER_INFO& info, int64_t context);

}  // namespace air::driver
