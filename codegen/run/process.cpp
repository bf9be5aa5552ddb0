#include "codegen/run/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/base/text.h"

namespace air::codegen {
namespace {

// While it lives, signals that ask this process to end go to a child, so that the child is not left behind.
class SIGNAL_RELAY {
 public:
  explicit SIGNAL_RELAY(pid_t child) {
    Child() = child;
    struct sigaction relay = {};
    relay.sa_handler = [](int) { kill(Child(), SIGTERM); };
    for (size_t i = 0; i < SIGNALS.size(); ++i) {
      sigaction(SIGNALS[i], nullptr, &_before[i]);
      if (_before[i].sa_handler == SIG_DFL) sigaction(SIGNALS[i], &relay, nullptr);
    }
  }
  SIGNAL_RELAY(const SIGNAL_RELAY&) = delete;
  SIGNAL_RELAY& operator=(const SIGNAL_RELAY&) = delete;
  ~SIGNAL_RELAY() {
    for (size_t i = 0; i < SIGNALS.size(); ++i) sigaction(SIGNALS[i], &_before[i], nullptr);
  }

 private:
  static std::atomic<pid_t>& Child() {
    static std::atomic<pid_t> child;
    return child;
  }

  static constexpr std::array SIGNALS = {SIGHUP, SIGINT, SIGTERM};
  std::array<struct sigaction, SIGNALS.size()> _before = {};
};

}  // namespace

std::string Environment(const char* name, std::string_view absent) {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : absent);
}

std::vector<std::string> Words(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

bool Run_process(std::vector<std::string> command, const std::string& log, PROCESS_KIND kind, std::string_view what,
                 std::string_view advice) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (kind == PROCESS_KIND::TOOL) posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  errno = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  const std::string reason = errno == 0 ? "" : System_error();
  posix_spawn_file_actions_destroy(&actions);
  if (!reason.empty()) Fail("cannot run {} {}: {}; {}", what, Quote(command[0]), reason, advice);

  std::optional<SIGNAL_RELAY> relay;
  if (kind == PROCESS_KIND::JOB) relay.emplace(child);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) Fail("cannot wait for {}: {}", what, System_error());
  }
  return status == 0;
}

}  // namespace air::codegen
