#include "codegen/run/progress.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "air/base/interrupt.h"
#include "air/base/text.h"
#include "codegen/run/process.h"

namespace air::codegen {
namespace {

struct PROGRESS_STATE {
  struct STEP {
    std::string text;
    std::function<double()> share;
  };

  void Erase_line() {
    if (std::exchange(is_drawn, false)) std::fputs("\r\033[K", stderr);
  }

  std::mutex mutex;
  std::vector<STEP> steps;
  bool is_drawn = false;
};

// Never destroyed, since its thread runs until the process ends.
PROGRESS_STATE& Progress_state() {
  static auto* const state = new PROGRESS_STATE;
  return *state;
}

// Has a thread call `show` for the current step five times a second, with the mutex held.
void Watch_steps(std::function<void(const std::string& text, double share)> show) {
  const SIGNAL_BLOCK block;  // The thread inherits it.
  std::thread([show = std::move(show)] {
    for (PROGRESS_STATE& state = Progress_state();;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      const std::scoped_lock lock(state.mutex);
      if (state.steps.empty()) continue;
      const auto& [text, share] = state.steps.back();
      show(Printable(text), share ? share() : -1);
    }
  }).detach();
}

// A line that wrapped could not be erased.
std::string Fitted_to_terminal(std::string line) {
  winsize size = {};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  size_t end = std::min<size_t>(line.size(), (is_known ? size.ws_col : 80U) - 1);
  while (end > 0 && (static_cast<unsigned char>(line[end]) & 0xC0U) == 0x80U) --end;  // Within a UTF-8 character.
  line.resize(end);
  return line;
}

}  // namespace

PROGRESS_STEP::PROGRESS_STEP(std::string text, std::function<double()> share) {
  PROGRESS_STATE& state = Progress_state();
  const std::scoped_lock lock(state.mutex);
  state.steps.push_back({std::move(text), std::move(share)});
}

PROGRESS_STEP::~PROGRESS_STEP() {
  PROGRESS_STATE& state = Progress_state();
  const std::scoped_lock lock(state.mutex);
  state.steps.pop_back();
  if (state.steps.empty()) state.Erase_line();
}

void Show_progress_on_terminal() {
  using namespace std::chrono;
  if (isatty(STDERR_FILENO) == 0 || Environment("TERM") == "dumb") return;
  Watch_steps([start = steady_clock::now()](const std::string& text, double) {
    const auto elapsed = duration_cast<seconds>(steady_clock::now() - start).count();
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (elapsed < 2 || (foreground > 0 && foreground != getpgrp())) return;
    const std::string line = Fitted_to_terminal(fmt::format("[{:02}:{:02}] {}", elapsed / 60, elapsed % 60, text));
    std::fputs(("\r\033[K" + line).c_str(), stderr);
    Progress_state().is_drawn = true;
  });
}

void Show_progress_in_file(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return;
  Watch_steps([file](const std::string& text, double share) {
    const std::string line = fmt::format("{:.3f} {}\n", share, text);
    std::ignore = pwrite(file, line.data(), line.size(), 0);
  });
}

void Print_remark(const std::string& line) {
  PROGRESS_STATE& state = Progress_state();
  const std::scoped_lock lock(state.mutex);
  state.Erase_line();
  fmt::print(stderr, "{}\n", line);
}

}  // namespace air::codegen
