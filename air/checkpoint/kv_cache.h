#pragma once

#include "air/checkpoint/description.h"
#include "air/checkpoint/import.h"
#include "air/decoder/decoder_info.h"

namespace air::checkpoint {

// Checks the cache's type and size, and gives `info` the tables of a paged one. Its limits are settled.
void Plan_cache(const DESCRIPTION& model, const IMPORT_OPTIONS& options, DECODER_INFO& info);

}  // namespace air::checkpoint
