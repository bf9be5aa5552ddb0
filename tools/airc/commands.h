#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "air/checkpoint/import.h"
#include "air/dag/dag.h"
#include "air/grad/gradients.h"
#include "air/ir/rewrite.h"
#include "codegen/product/choose_precision.h"
#include "codegen/product/choose_weights.h"

// Each command takes its options and returns the exit status. Bad input is an air::DIAGNOSTIC.
namespace air::driver {

// What every command that compiles takes. The lists hold NAME=VALUE as it was typed.
struct MODEL_OPTIONS {
  std::string path;
  std::string target;
  std::string cpu;
  std::string arch;
  std::string blas;
  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  std::vector<std::string> constants;
  std::vector<std::string> attrs;
  std::string sidecar;
  std::vector<std::string> modules;
  FUSION_SCOPE fusion = FUSION_SCOPE::MODEL;
  checkpoint::IMPORT_OPTIONS decoder;  // Its `weights` hold for any kind of model.
  std::vector<codegen::WEIGHT_CHOICE> module_weights;
  std::vector<codegen::PRECISION_CHOICE> precisions;
  std::vector<std::string> gradients, jacobians, trained;
  grad::TRAINING training;
  MESH mesh;
  dag::SHARD_SET shards = dag::SHARD_SET::ALL;
  std::string hostfile;
  std::string decoder_flag;  // One of the options for checkpoints that was given, if any.
  uint64_t random_seed = 0;
  bool is_profiled = false;
  bool embeds_weights = false;
  std::optional<int64_t> max_ram;
  bool is_naive = false;
  bool is_checked = false;
  bool skips_version_check = false;
  bool validates = true;
  bool warns_of_unused_choices = true;
  bool warns_of_scalar_code = false;
  bool assumes_bounds = false;  // For sizes that depend on data and have none.
};

struct COMPILE_OPTIONS {
  MODEL_OPTIONS model;
  std::string folder;
  std::string name = "model";
  std::string emit;
  std::string depfile;
};
int Compile(const COMPILE_OPTIONS& options);
int Flags(const MODEL_OPTIONS& options);

void Operators(bool as_table, bool of_tflite);

struct RUN_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> inputs;
  std::vector<std::string> cotangents;
  std::string folder;
  int threads = 1;
  bool is_reference = false;
  std::vector<std::string> words;  // For `load`: the options that change what is compiled.
};
int Run(const RUN_OPTIONS& options);
// These two serve the Python package, and change with it.
int Load(const RUN_OPTIONS& options);
int Declare(const MODEL_OPTIONS& options);

struct TRAIN_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> inputs;
  std::string labels;
  std::string output;
  int epochs = 30;
  int batch_size = 0;  // 32, or the nearest that the model takes.
  double learning_rate = 3e-3;
  std::string schedule = "cosine";
  uint64_t seed = 0;
  bool keeps_order = false;
  int threads = 1;
};
int Train(const TRAIN_OPTIONS& options);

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
  int prompt = 0;      // For a decoder. 0 is the usual number, or what the context has room for.
  int generated = 0;
  int batch = 0;
  bool is_json = false;
};
int Bench(const BENCH_OPTIONS& options);

struct INFO_OPTIONS {
  MODEL_OPTIONS model;
  size_t depth = 3;
  bool is_json = false;
};
int Info(const INFO_OPTIONS& options);

struct TAGS_OPTIONS {
  MODEL_OPTIONS model;
  std::string output;
};
int Tags(const TAGS_OPTIONS& options);
int Extract(const TAGS_OPTIONS& options);

// Of `lineage` and `deps`.
struct QUERY_OPTIONS {
  MODEL_OPTIONS model;
  std::string tensor;
  std::string direction = "both";
  std::string by = "tensor";
  size_t depth = SIZE_MAX;
  std::string format = "text";
};
int Lineage(const QUERY_OPTIONS& options);
int Deps(const QUERY_OPTIONS& options);

struct PROFILE_OPTIONS : BENCH_OPTIONS {
  size_t depth = SIZE_MAX;
  std::string phase;
  std::string page;
  std::string trace;
};
int Profile(const PROFILE_OPTIONS& options);

struct VERIFY_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> inputs;
  std::vector<std::string> expected;
  std::string tokens;
  double tolerance = -1;  // By each tensor's dtype.
  int threads = 1;
  bool is_json = false;
};
int Verify_model(const VERIFY_OPTIONS& options);

struct TUNE_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> inputs;
  std::string tokens;
  double tolerance = 0;
  int threads = 1;
  bool is_json = false;
};
int Tune(const TUNE_OPTIONS& options);

struct GENERATE_OPTIONS {
  MODEL_OPTIONS model;
  std::vector<std::string> prompts;
  std::vector<std::string> texts;
  int max_new_tokens = 0;
  bool ignores_end = false;
  float temperature = -1;  // 1 if the others ask for sampling, and else greedy.
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int most_drafted = 0;
  std::string draft;
  uint64_t seed = 0;
  std::string logits;
  int threads = 1;
  bool is_json = false;
};
int Generate(const GENERATE_OPTIONS& given);
int Bench_decoder(const BENCH_OPTIONS& options);

struct DAG_OPTIONS {
  MODEL_OPTIONS model;
  std::string checked;
  std::string format = "json";
  int steps = 2;
  bool folds = false;
};
int Dag(const DAG_OPTIONS& options);

struct PLAN_OPTIONS {
  MODEL_OPTIONS model;
  std::string machine;
  std::string objective = "tpot";
  int devices = 0;
  int prompt = 128;
  int generated = 128;
  int batch = 0;  // One sequence, or for throughput, one for each device.
  int shown = 10;
  bool is_json = false;
};
int Plan(const PLAN_OPTIONS& options);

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
