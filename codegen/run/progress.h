// Tells the user what a long command is doing.
#pragma once

#include <functional>
#include <string>

namespace air::codegen {

// Names the work that goes on while it lives. Steps nest, and the innermost is shown. The work must print only through
// Print_remark.
class PROGRESS_STEP {
 public:
  // `share` gives the part that is done, from 0 to 1. Another thread calls it.
  explicit PROGRESS_STEP(std::string text, std::function<double()> share = {});
  PROGRESS_STEP(const PROGRESS_STEP&) = delete;
  PROGRESS_STEP& operator=(const PROGRESS_STEP&) = delete;
  ~PROGRESS_STEP();
};

// Steps are shown only after a program's main has called one of these two.
// If standard error is a terminal, a line on it shows them from two seconds on.
void Show_progress_on_terminal();
// If the file exists, its first line is kept as the current step's share, or -1, and its text.
void Show_progress_in_file(const std::string& path);

// Prints a line on standard error, in the place of any progress.
void Print_remark(const std::string& line);

}  // namespace air::codegen
