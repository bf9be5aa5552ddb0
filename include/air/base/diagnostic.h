#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace air {

// The one exception that airc throws. Its message is written for the user.
class DIAGNOSTIC : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... ARGS>
[[noreturn]] void Fail(fmt::format_string<ARGS...> format, ARGS&&... args) {
  throw DIAGNOSTIC(fmt::vformat(format, fmt::make_format_args(args...)));
}

// Runs `work`. If it fails, `place()` and a colon are put before the message.
template <typename PLACE, typename WORK>
decltype(auto) Within(const PLACE& place, const WORK& work) {
  try {
    return work();
  } catch (const DIAGNOSTIC& error) {
    Fail("{}: {}", place(), error.what());
  }
}

}  // namespace air
