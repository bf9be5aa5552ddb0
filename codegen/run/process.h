#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace air::codegen {

// A variable that is empty counts as absent.
std::string Environment(const char* name, std::string_view absent = "");
std::vector<std::string> Words(const std::string& text);

// A TOOL's errors go to the log too. A JOB's go to the user.
enum class PROCESS_KIND : uint8_t { TOOL, JOB };

using COMMAND = std::vector<std::string>;

// Runs programs side by side to their ends, with what they print going to a file. If one fails, the others are ended
// and the result says how, as in "was killed by signal 9 (Killed)". No shell is involved, so a path is only ever a
// path. If they cannot be started, the error calls them `what` and ends with `advice`.
//
// The programs and their descendants do not outlive this process, even after SIGKILL.
std::optional<std::string> Run_processes(std::vector<COMMAND> commands, const std::string& log, PROCESS_KIND kind,
                                         std::string_view what, std::string_view advice);

}  // namespace air::codegen
