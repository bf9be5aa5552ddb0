#pragma once

#include <optional>

#include "air/ir/scope.h"

// What a loop-level program must hold before it is printed. The passes of codegen/legalise establish it, and the
// verifier checks it.
namespace air {

// How the host runs the launches: on a team of threads that meet at barriers, or by queueing them on streams.
enum class HOST : uint8_t { THREADS, STREAMS };

// Set once a program is legal. Other loop-level programs leave the host's decisions open.
std::optional<HOST> Recorded_host(GLOB_SCOPE& glob);
void Record_host(GLOB_SCOPE& glob, std::optional<HOST> host);

// Whether its value, and every step towards that, provably fits 32 bits.
bool Fits_32_bits(EXPR expr);
// Whether a node of index type may be an `index32`.
bool May_be_narrow(NODE_PTR index);

// The nodes that need a barrier before them, and have none. If `is_timed`, so does a launch that does nothing.
NODES Missing_barriers(const FUNC_SCOPE& entry, bool is_timed = false);

// The rules of air/ir/verify.h for a program that has a recorded host.
void Verify_host_sequence(const FUNC_SCOPE& entry);

}  // namespace air
