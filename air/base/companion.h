#pragma once

#include <string>

#include "air/base/blob.h"

namespace air {

// Maps a file that `referrer` names by a relative path. Once links are followed it must lie under the referrer's
// folder or under the folder of the referrer's own target, which admits the Hugging Face cache.
BLOB Map_companion(const std::string& referrer, const std::string& location);

}  // namespace air
