#pragma once

#include <string>

#include "air/base/blob.h"

namespace air {

// Maps a file that `referrer` names by a relative path. Once links are followed it must lie under the referrer's
// folder, under the folder of the referrer's own target, or in the Hugging Face cache that holds the referrer.
BLOB Map_companion(const std::string& referrer, const std::string& location);

}  // namespace air
