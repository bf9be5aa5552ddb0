// Programs run under a guard: a fork of this process, joined to it by a socket. The socket closes however this
// process ends, and the guard then ends their whole trees.
#include "codegen/run/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/base/interrupt.h"
#include "air/base/text.h"

namespace air::codegen {
namespace {

struct GUARD_REPORT {
  int spawn_error = 0;
  int status = 0;  // From waitpid.
};

// Returns an errno.
int Spawn(pid_t& child, COMMAND& command, const std::string& log, PROCESS_KIND kind, sigset_t mask) {
  auto arguments = Mapped(command, [](std::string& word) { return word.data(); });
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
  if (kind == PROCESS_KIND::TOOL) posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  if (kind == PROCESS_KIND::JOB) {
    // The terminal's signal would come on top of the guard's, and at a second one mpirun quits without cleaning up.
    sigaddset(&mask, SIGINT);
    sigaddset(&mask, SIGHUP);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// None where there is no /proc.
std::set<pid_t> Own_children() {
  std::set<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end; entry.increment(error)) {
    // "pid (name) state parent ...", where the name may hold anything.
    std::string line;
    std::getline(std::ifstream(entry->path() / "stat"), line, '\0');
    pid_t pid = 0;
    pid_t parent = 0;
    char state = 0;
    std::istringstream(line) >> pid;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (pid > 0 && parent == getpid()) children.insert(pid);
  }
  return children;
}

// Works from the top down, so that each process can clean up: the orphans of one become the guard's children.
void End_descendants(std::set<pid_t> children) {
  // mpirun gives its ranks two seconds.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(4);
  std::set<pid_t> asked;
  for (;;) {
    children.merge(Own_children());
    for (const pid_t child : children) {
      if (std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
      if (!asked.insert(child).second) continue;
      kill(child, SIGTERM);
      kill(child, SIGCONT);
    }
    poll(nullptr, 0, 20);
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) children.erase(ended);
    if (ended < 0) return;
  }
}

// Runs with all signals blocked.
[[noreturn]] void Guard(int socket, std::vector<COMMAND>& commands, const std::string& log, PROCESS_KIND kind,
                        const sigset_t& mask) noexcept {
#ifdef __linux__
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "air-guard");  // It must survive `killall airc`.
#endif
  Set_signal_handler(SIGCHLD, [](int) {});  // It cuts the poll short.
  std::set<pid_t> running;
  GUARD_REPORT report;
  for (COMMAND& command : commands) {
    pid_t child = 0;
    report.spawn_error = Spawn(child, command, log, kind, mask);
    if (report.spawn_error != 0) break;
    running.insert(child);
  }
  // The programs stay in the terminal's process group, for Ctrl-Z. The guard must survive SIGKILL to that group.
  setpgid(0, 0);
  pollfd parent = {socket, POLLIN, 0};
  for (;;) {
    std::erase_if(running,
                  [&](pid_t child) { return report.status == 0 && waitpid(child, &report.status, WNOHANG) != 0; });
    if (running.empty() || report.spawn_error != 0 || report.status != 0) break;
    if (poll(&parent, 1, 100) <= 0) continue;
    End_descendants(running);
    ON_INTERRUPT::Run_all();
    _exit(0);
  }
  // After any other end, what remains is meant to, such as a compiler cache's server.
  if (WIFSIGNALED(report.status) || !running.empty()) End_descendants(running);
  // The answer is a byte, unless the parent died with the program.
  char answer = 0;
  if (write(socket, &report, sizeof report) < 0 || read(socket, &answer, 1) != 1) ON_INTERRUPT::Run_all();
  _exit(0);
}

std::string Signal_text(int signal) {
  return fmt::format("signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? "; the system may have run out of memory" : "");
}

}  // namespace

std::string Environment(const char* name, std::string_view absent) {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : absent);
}

std::vector<std::string> Words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::optional<std::string> Run_processes(std::vector<COMMAND> commands, const std::string& log, PROCESS_KIND kind,
                                         std::string_view what, std::string_view advice) {
  std::array<int, 2> sockets = {};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) != 0) Fail("cannot run {}: {}", what, System_error());
  for (const int end : sockets) fcntl(end, F_SETFD, FD_CLOEXEC);
  const int socket = sockets[0];

  std::optional<SIGNAL_BLOCK> block(std::in_place);
  const pid_t guard = fork();
  if (guard < 0) {
    const std::string reason = System_error();
    for (const int end : sockets) close(end);
    Fail("cannot run {}: {}", what, reason);
  }
  if (guard == 0) {
    close(socket);
    Guard(sockets[1], commands, log, kind, block->Previous_mask());
  }
  close(sockets[1]);
  const auto dismiss_guard = [=] {
    close(socket);
    waitpid(guard, nullptr, 0);
  };
  std::optional<ON_INTERRUPT> on_interrupt(std::in_place, dismiss_guard);
  block.reset();

  GUARD_REPORT report;
  ssize_t size = 0;
  do {
    size = read(socket, &report, sizeof report);
  } while (size < 0 && errno == EINTR);

  block.emplace();
  on_interrupt.reset();
  const bool has_reported = size == sizeof report && write(socket, "", 1) == 1;
  dismiss_guard();
  block.reset();

  if (!has_reported) Fail("cannot wait for {}: the process that watched it was killed", what);
  if (report.spawn_error != 0) {
    Fail("cannot run {} {}: {}; {}", what, Quote(commands[0][0]), std::generic_category().message(report.spawn_error),
         advice);
  }
  if (WIFSIGNALED(report.status)) return "was killed by " + Signal_text(WTERMSIG(report.status));
  const int code = WEXITSTATUS(report.status);
  if (code == 0) return std::nullopt;
  // That is how a shell script, and mpirun, pass on the death of a child.
  constexpr int SIGNAL_BASE = 128;
  if (code <= SIGNAL_BASE || code > SIGNAL_BASE + SIGSYS) return "failed";
  return fmt::format("failed with status {}, which stands for {}", code, Signal_text(code - SIGNAL_BASE));
}

}  // namespace air::codegen
