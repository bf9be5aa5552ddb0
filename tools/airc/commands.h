#pragma once

#include <string>
#include <vector>

// Each command takes its options and returns the exit status. Bad input is an air::DIAGNOSTIC.
namespace air::driver {

// What every command that compiles takes. The lists hold NAME=VALUE as it was typed.
struct MODEL_OPTIONS {
  std::string path;
  std::string target;
  std::string cpu;
  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  std::vector<std::string> constants;
  std::vector<std::string> attrs;
  bool is_naive = false;
  bool is_checked = false;
  bool skips_version_check = false;
};

struct COMPILE_OPTIONS {
  MODEL_OPTIONS model;
  std::string folder;
  std::string name = "model";
  std::string emit;
};
int Compile(const COMPILE_OPTIONS& options);

struct RUN_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> inputs;
  std::string folder;
  int threads = 1;
};
int Run(const RUN_OPTIONS& options);

struct TEST_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> folders;
  int threads = 1;
};
int Test(const TEST_OPTIONS& options);

struct BENCH_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> inputs;
  int threads = 1;
  int iterations = 0;  // As many as fit in about a second.
  bool is_json = false;
};
int Bench(const BENCH_OPTIONS& options);

struct INFO_OPTIONS {
  MODEL_OPTIONS model;
  int depth = 3;
  bool is_json = false;
};
int Info(const INFO_OPTIONS& options);

struct OPT_OPTIONS {
  std::string path;
  std::string cpu;
  std::vector<std::string> passes;
  std::string output;
  bool prints_after_all = false;
  bool times_passes = false;
};
int Opt(const OPT_OPTIONS& options);

}  // namespace air::driver
