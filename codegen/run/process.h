#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace air::codegen {

// A variable that is empty counts as absent.
std::string Environment(const char* name, std::string_view absent = "");
std::vector<std::string> Words(const std::string& text);

// A TOOL's errors go to the log too. A JOB's go to the user, and it gets any signal that would end this process.
enum class PROCESS_KIND : uint8_t { TOOL, JOB };

// Runs a program to its end, with what it prints going to a file, and returns whether it succeeded. No shell is
// involved, so a path is only ever a path. If the
// program cannot be started, the error calls it `what` and ends with `advice`.
bool Run_process(std::vector<std::string> command, const std::string& log, PROCESS_KIND kind, std::string_view what,
                 std::string_view advice);

}  // namespace air::codegen
