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

// Runs a program to its end, with what it prints going to a file. If it fails, the result says how, as in "was killed
// by signal 9 (Killed)". No shell is involved, so a path is only ever a path. If the program cannot be started, the
// error calls it `what` and ends with `advice`.
//
// The program and its descendants do not outlive this process, even after SIGKILL.
std::optional<std::string> Run_process(std::vector<std::string> command, const std::string& log, PROCESS_KIND kind,
                                       std::string_view what, std::string_view advice);

}  // namespace air::codegen
