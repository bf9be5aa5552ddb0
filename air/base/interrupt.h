// Cleaning up when a signal ends the process.
#pragma once

#include <csignal>
#include <functional>

namespace air {

// From now on, a signal that asks this process to end runs the ON_INTERRUPT actions first. Signals that are ignored
// stay so. Only a program's main calls this, and only that thread may then make actions.
void Handle_interrupts();

// Interrupts this process once nobody can write to the pipe that is its standard input.
void Interrupt_at_end_of_input();

// An action to run if the process is interrupted while this lives. It must be async-signal-safe.
class ON_INTERRUPT {
 public:
  explicit ON_INTERRUPT(std::function<void()> action);
  ON_INTERRUPT(const ON_INTERRUPT&) = delete;
  ON_INTERRUPT& operator=(const ON_INTERRUPT&) = delete;
  ~ON_INTERRUPT();

  // The newest first.
  static void Run_all();

 private:
  std::function<void()> _action;
  ON_INTERRUPT* _older = nullptr;
};

// While it lives, signals to this thread wait.
class SIGNAL_BLOCK {
 public:
  SIGNAL_BLOCK();
  SIGNAL_BLOCK(const SIGNAL_BLOCK&) = delete;
  SIGNAL_BLOCK& operator=(const SIGNAL_BLOCK&) = delete;
  ~SIGNAL_BLOCK();

  const sigset_t& Previous_mask() const { return _previous; }

 private:
  sigset_t _previous = {};
};

// For a signal that was blocked, ignored or handled.
void Set_signal_handler(int signal, void (*handler)(int));

}  // namespace air
