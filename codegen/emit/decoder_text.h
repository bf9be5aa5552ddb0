#pragma once

#include <string>

namespace air::codegen {

// C's names for the positions that air/decoder/interface.h declares. With `is_staged`, also the table by which
// codegen/prelude/cuda/phase.cuh copies a phase's inputs.
std::string Decoder_interface_text(bool is_staged);

}  // namespace air::codegen
