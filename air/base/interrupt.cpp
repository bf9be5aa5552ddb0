#include "air/base/interrupt.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <utility>

namespace air {
namespace {

pthread_t main_thread;
ON_INTERRUPT* newest_action = nullptr;
std::mutex actions_mutex;  // For users of the library, who have threads and no handler.

void End_by_signal(int signal) {
  // OpenMP's threads get signals too, while the main thread may be changing the list.
  if (pthread_equal(pthread_self(), main_thread) == 0) {
    pthread_kill(main_thread, signal);
    return;
  }
  ON_INTERRUPT::Run_all();
  // The parent must see the signal: a shell stops its script only then.
  Set_signal_handler(signal, SIG_DFL);
  raise(signal);
  _exit(128 + signal);  // The first process of a container survives its own signal.
}

}  // namespace

void Set_signal_handler(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

void Handle_interrupts() {
  main_thread = pthread_self();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGXCPU, SIGXFSZ}) {
    struct sigaction before = {};
    if (sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
      Set_signal_handler(signal, End_by_signal);
  }
}

void Interrupt_at_end_of_input() {
  Set_signal_handler(SIGIO, End_by_signal);
  fcntl(STDIN_FILENO, F_SETOWN, getpid());
  fcntl(STDIN_FILENO, F_SETFL, fcntl(STDIN_FILENO, F_GETFL) | O_ASYNC);
  pollfd input = {STDIN_FILENO, POLLIN, 0};
  if (poll(&input, 1, 0) > 0 && (input.revents & POLLHUP) != 0) raise(SIGIO);
}

ON_INTERRUPT::ON_INTERRUPT(std::function<void()> action) : _action(std::move(action)) {
  const SIGNAL_BLOCK block;
  const std::scoped_lock lock(actions_mutex);
  _older = std::exchange(newest_action, this);
}

ON_INTERRUPT::~ON_INTERRUPT() {
  const SIGNAL_BLOCK block;
  const std::scoped_lock lock(actions_mutex);
  ON_INTERRUPT** link = &newest_action;
  while (*link != this) link = &(*link)->_older;
  *link = _older;
}

void ON_INTERRUPT::Run_all() {
  for (const ON_INTERRUPT* next = newest_action; next != nullptr; next = next->_older) next->_action();
}

SIGNAL_BLOCK::SIGNAL_BLOCK() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &_previous);
}

SIGNAL_BLOCK::~SIGNAL_BLOCK() { pthread_sigmask(SIG_SETMASK, &_previous, nullptr); }

}  // namespace air
