// Prints the targets that airc finds on the processor that this runs on: the native one, and whether NEON's runs.
#include <cstdio>
#include <string>

#include "air/base/text.h"
#include "codegen/target.h"

// In place of the rest of airc, which would need cross-built libraries.
std::string air::Quote(std::string_view text, char) { return std::string(text); }

int main() {
  using air::codegen::Find_target;
  std::printf("%s %d\n", std::string(Find_target("native").name).c_str(), Runs_here(Find_target("neon")) ? 1 : 0);
}
