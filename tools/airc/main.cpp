// The command line: its options, its help and its exit status.
#include <CLI/CLI.hpp>
#include <cmath>

#include "air/base/interrupt.h"
#include "air/base/text.h"
#include "air/decoder/decoder_info.h"
#include "air/onnx/import.h"
#include "codegen/prelude/core/model.h"
#include "codegen/target.h"
#include "codegen/target/cpu_list.h"
#include "tools/airc/model.h"
#include "tools/airc/python.h"

namespace air::driver {
namespace {

constexpr int BAD_INPUT = 1;
constexpr int WRONG_USAGE = 2;

CLI::Validator One_of(const std::vector<std::string_view>& names) {
  return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

// CLI11's own spells out the largest double in its error.
CLI::Validator Not_negative() { return CLI::Range(0.0, HUGE_VAL, "NONNEGATIVE"); }

void Add_repeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values, const std::string& form,
                  const std::string& help) {
  command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void Add_tag_options(CLI::App& command, MODEL_OPTIONS& options) {
  command.add_option("--tags", options.sidecar, "A JSON sidecar of module tags (default: one beside the model)")
      ->type_name("FILE");
  Add_repeated(command, "--module", options.modules, "PATH",
               "Only this module and its submodules, by class path, instance path or glob");
}

void Add_size_options(CLI::App& command, MODEL_OPTIONS& options) {
  Add_repeated(command, "--dim", options.dims, "NAME=N|NAME=LO:HI",
               "Fix or bound a named dimension; others stay symbolic");
  Add_repeated(command, "--shape", options.shapes, "INPUT=1x3x224x224",
               "Fix an input's sizes, or rename its axes, as in 1x3xHxW");
}

// [PATH=]NAME, as the path and the name.
std::pair<std::string, std::string> By_module(std::string_view flag, const std::string& word,
                                              const std::vector<std::string_view>& names) {
  const size_t equals = word.rfind('=');
  const std::string name = equals == std::string::npos ? word : word.substr(equals + 1);
  if (const std::string complaint = One_of(names)(name); !complaint.empty())
    throw USAGE_ERROR(fmt::format("{}: {}", flag, complaint));
  if (equals == 0) throw USAGE_ERROR(fmt::format("{}: {} names no module", flag, Quote(word)));
  return {equals == std::string::npos ? "" : word.substr(0, equals), name};
}

void Parse_weights(const std::vector<std::string>& words, MODEL_OPTIONS& options) {
  for (const std::string& word : words) {
    const auto [modules, name] =
        By_module("--weights", word, {"f32", "f16", "bf16", "q8", "q4", "q4_k", "q5_k", "q6_k"});
    const ENCODING encoding = Find_encoding(name).value();
    if (modules.empty()) {
      options.decoder.weights = encoding;
    } else {
      options.module_weights.push_back({modules, encoding});
    }
  }
}

void Parse_precisions(const std::vector<std::string>& words, MODEL_OPTIONS& options) {
  std::vector<std::string_view> names(PRECISIONS.size());
  std::ranges::transform(PRECISIONS, names.begin(), &PRECISION::name);
  for (const std::string& word : words) {
    const auto [modules, name] = By_module("--precision", word, names);
    options.precisions.push_back({modules, &PRECISION::Named(name)});
  }
}

void Add_decoder_options(CLI::App& command, MODEL_OPTIONS& options) {
  checkpoint::IMPORT_OPTIONS& decoder = options.decoder;
  const auto noted = [&options](CLI::Option* option) {
    return option->each([&options, name = option->get_name()](const std::string&) { options.decoder_flag = name; });
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--weights", [&options](const std::vector<std::string>& words) { Parse_weights(words, options); },
          "Store matrices as f32, f16, bf16, q8, q4, q4_k, q5_k or q6_k: all, or one module's (default: as stored)")
      ->type_name("[PATH=]FORMAT")
      ->allow_extra_args(false);
  noted(command.add_option("--lora", decoder.lora, "Merge this PEFT adapter into a checkpoint's weights"))
      ->type_name("DIR");
  noted(command.add_option_function<std::string>(
            "--kv", [&decoder](const std::string& name) { decoder.cache = Find_dtype(name).value_or(DTYPE::I8); },
            "The type of a checkpoint's KV cache (default: f32)"))
      ->check(One_of({"f32", "f16", "q8"}));
  noted(command.add_option("--kv-pool", decoder.pool, "Give all sequences one paged cache of this many tokens"))
      ->type_name("TOKENS")
      ->check(CLI::Range(int64_t{1}, DECODER_INFO::MAX_CONTEXT));
  noted(command.add_option("--max-step", decoder.max_step,
                           "Tokens that a decode step takes in one pass (default: the batch, and on a CPU at least 8)"))
      ->check(CLI::Range(int64_t{1}, DECODER_INFO::MAX_BATCH));
  noted(command.add_option("--max-context", decoder.max_context,
                           "Tokens that a sequence can hold (default: the model's limit, up to 4096)"))
      ->check(CLI::Range(int64_t{1}, DECODER_INFO::MAX_CONTEXT));
  noted(command.add_option("--max-batch", decoder.max_batch, "Sequences that the cache holds (default: 1)"))
      ->check(CLI::Range(int64_t{1}, DECODER_INFO::MAX_BATCH));
}

void Add_mesh_options(CLI::App& command, MODEL_OPTIONS& options) {
  for (const auto& [strategy, what] : {std::pair{STRATEGY::TP, "each layer's heads and features"},
                                       {STRATEGY::SP, "a prompt's tokens"},
                                       {STRATEGY::EP, "the experts"},
                                       {STRATEGY::PP, "the layers, as stages"},
                                       {STRATEGY::DP, "the sequences, as replicas"}}) {
    command
        .add_option(fmt::format("--{}", Name_of(strategy)), options.mesh[strategy],
                    fmt::format("Ranks that share {} (default: 1)", what))
        ->check(CLI::Range(int64_t{1}, MESH::MAX_RANKS));
  }
}

void Add_launch_options(CLI::App& command, MODEL_OPTIONS& options) {
  Add_mesh_options(command, options);
  command.add_option("--hostfile", options.hostfile, "For mpirun; the hosts must share $AIRC_CACHE")
      ->check(CLI::ExistingFile);
}

void Add_cpu(CLI::App& command, std::string& cpu) {
  command
      .add_option("--cpu", cpu,
                  fmt::format("The processor to schedule for, or several apart by commas: {} (default: native)",
                              Join(Joined(codegen::Cpu_names(), codegen::Cpu_list_names()))))
      ->type_name("CPU")
      ->check([](const std::string& list) -> std::string {
        try {
          codegen::Find_cpus(list);
          return "";
        } catch (const DIAGNOSTIC& error) {
          return error.what();
        }
      });
}

void Add_compiler_options(CLI::App& command, MODEL_OPTIONS& options) {
  command
      .add_option("--target", options.target,
                  "The language of the kernels (default: c, unless a device attribute or a .air file says cuda)")
      ->check(One_of({"c", "cuda"}));
  Add_cpu(command, options.cpu);
  command.add_option("--arch", options.arch, "With --target cuda, the GPUs to choose tiles for (default: any)")
      ->check(One_of(codegen::Architecture_names()));
  command.add_option("--blas", options.blas, "With --target cuda, hand large plain products to this library")
      ->check(One_of({"cublas"}));
  Add_size_options(command, options);
  Add_tag_options(command, options);
  Add_repeated(command, "--const", options.constants, "INPUT=FILE",
               "Compile an input in as a constant, from .npy or .pb");
  Add_repeated(command, "--attr", options.attrs, "TENSOR:KEY=VALUE",
               "Set an attribute of an input or output, such as x:memory_format=channels_last");
  Add_decoder_options(command, options);
  command
      .add_option_function<std::vector<std::string>>(
          "--precision", [&options](const std::vector<std::string>& words) { Parse_precisions(words, options); },
          "Let float products round their operands as far as bf16x3, tf32 or bf16: all of them, or one module's "
          "(default: f32)")
      ->type_name("[PATH=]PRECISION")
      ->allow_extra_args(false);
  command.add_flag("--embed-weights", options.embeds_weights, "Put the weights into the C source, as constants");
  command
      .add_option_function<uint64_t>(
          "--max-ram", [&options](uint64_t bytes) { options.max_ram = static_cast<int64_t>(bytes); },
          "Fail if the workspace, inputs, outputs and cache could take more, such as 20000 or 64K")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(uint64_t{0}, uint64_t{INT64_MAX}, "SIZE"));
  command.add_flag("--checked", options.is_checked,
                   "Count writes in the generated code, and fail a run that would read overwritten data");
  command.add_flag("--no-version-check", options.skips_version_check,
                   "Do not refuse such reads at compile time; for testing --checked");
  command.add_flag_callback(
      "--no-fuse-modules", [&options] { options.fusion = FUSION_SCOPE::MODULE; },
      "Stop fusion at the borders of modules");
  command.add_option("--random-seed", options.random_seed, "For the random operators that have no seed of their own");
  command.add_flag("--profile", options.is_profiled, "Have the generated code call a hook of yours between launches");
  command.add_flag("--naive", options.is_naive, "Run every kernel as plain loops, to check the fast schedules");
}

void Add_training_options(CLI::App& command, MODEL_OPTIONS& options) {
  grad::TRAINING& training = options.training;
  CLI::Option* train = command
                           .add_option("--train", options.trained,
                                       "Train the weights under these modules, or of these names; '/' is all")
                           ->type_name("PATH");
  const auto add_choice = [&](const std::string& flag, auto& value, const std::vector<std::string_view>& names,
                              const std::string& help) {
    const auto set = [&value, names](const std::string& name) {
      value = static_cast<std::decay_t<decltype(value)>>(std::ranges::find(names, name) - names.begin());
    };
    return command.add_option_function<std::string>(flag, set, help)->check(One_of(names))->needs(train);
  };
  train->needs(add_choice("--loss", training.loss, {"mse", "cross-entropy"},
                          "Of the first output of floats, against the labels"));
  add_choice("--optimizer", training.optimizer, {"sgd", "adam"}, "How a step changes the weights (default: adam)");
  command
      .add_option("--momentum", training.momentum, "SGD's momentum (default: 0), or Adam's first beta (default: 0.9)")
      ->check(CLI::Range(0.0, 1.0))
      ->needs(train);
  command
      .add_option("--weight-decay", training.weight_decay, "Add this much of each weight to its gradient (default: 0)")
      ->check(Not_negative())
      ->needs(train);
  command
      .add_option("--class-axis", training.class_axis,
                  "For cross-entropy (default: the output's softmax's; else 1 in an image, or the last)")
      ->needs(train);
  command
      .add_flag("--soft-labels", training.has_soft_labels,
                "The labels of cross-entropy are probabilities, not class numbers")
      ->needs(train);
}

void Add_gradient_options(CLI::App& command, MODEL_OPTIONS& options) {
  command
      .add_option("--grad", options.gradients,
                  "Add a backward pass that gives the gradients of these inputs or weights")
      ->type_name("TENSOR");
  command
      .add_option("--jacobian", options.jacobians, "Add a function that gives the outputs' Jacobians in these inputs")
      ->type_name("INPUT");
}

void Add_path(CLI::App& command, MODEL_OPTIONS& options) {
  command.add_option("MODEL", options.path, "An .onnx, .tflite, .gguf or .air file, or a checkpoint folder")
      ->required();
}

void Add_model(CLI::App& command, MODEL_OPTIONS& options) {
  Add_path(command, options);
  Add_compiler_options(command, options);
}

void Add_differentiable_model(CLI::App& command, MODEL_OPTIONS& options) {
  Add_model(command, options);
  Add_gradient_options(command, options);
  Add_training_options(command, options);
}

void Add_inputs(CLI::App& command, std::vector<std::string>& inputs, const std::string& others) {
  Add_repeated(command, "--input", inputs, "NAME=FILE", "An input, as .npy or .pb" + others);
}

void Add_threads(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "Threads to run on (default: 1)")->check(CLI::Range(1, MODEL_MAX_THREADS));
}

CLI::Option* Add_count(CLI::App& command, const std::string& flag, int& count, const std::string& help) {
  return command.add_option(flag, count, help)->check(CLI::Range(1, static_cast<int>(DECODER_INFO::MAX_CONTEXT)));
}

void Add_timing_options(CLI::App& command, BENCH_OPTIONS& options) {
  Add_differentiable_model(command, options.model);
  Add_inputs(command, options.inputs, "; others are made up");
  Add_threads(command, options.threads);
  command.add_option("--iterations", options.iterations, "Timed runs (default: about a second's worth)")
      ->check(CLI::Range(1, 100000000));
  command.add_flag("--json", options.is_json, "Print JSON");
}

void Add_depth(CLI::App& command, size_t& depth, const std::string& help) {
  command.add_option("--depth", depth, help)->check(Not_negative());
}

void Add_query_options(CLI::App& command, QUERY_OPTIONS& options) {
  Add_path(command, options.model);
  Add_tag_options(command, options.model);
  command.add_option("--format", options.format, "The form of the answer (default: text)")
      ->check(One_of({"text", "json", "dot"}));
  command.add_flag_callback(
      "--json", [&options] { options.format = "json"; }, "The same as --format json");
}

class COMMAND_LINE {
 public:
  COMMAND_LINE() {
    _app.require_subcommand(1);
    _app.set_version_flag("--version", "airc " AIRC_VERSION);
    _app.footer(
        "Exit status: 0 done, 1 bad input or a failed check, 2 wrong usage.\n"
        "Commands that run a model build it with $CC and $CFLAGS into $AIRC_CACHE (default: ~/.cache/airc).");
    Add_compile();
    Add_run();
    Add_train();
    Add_test();
    Add_bench();
    Add_info();
    Add_tags();
    Add_extract();
    Add_lineage();
    Add_deps();
    Add_profile();
    Add_verify();
    Add_tune();
    Add_generate();
    Add_dag();
    Add_plan();
    Add_opt();
    Add_flags();
    Add_python_commands();
    CLI::App* operators = _app.add_subcommand("operators", "List the supported ONNX operators");
    const CLI::Option* as_table = operators->add_flag("--table")->description("Print them by family, as Markdown");
    const CLI::Option* of_tflite =
        operators->add_flag("--tflite")->description("List those of TensorFlow Lite instead");
    operators->callback([=] { Operators(as_table->count() > 0, of_tflite->count() > 0); });
  }

  int Execute(int argc, char** argv) {
    try {
      _app.parse(argc, argv);
    } catch (const CLI::Success& help) {
      return _app.exit(help);
    } catch (const CLI::ParseError& error) {
      throw USAGE_ERROR(argc > 1 && _app.get_subcommands().empty() ? "there is no command " + Quote(argv[1])
                                                                   : error.what());
    }
    return _status;
  }

 private:
  template <typename OPTIONS>
  CLI::App& Command(const std::string& name, const std::string& help, const std::string& example, OPTIONS& options,
                    int (*run)(const OPTIONS&)) {
    return *_app.add_subcommand(name, help)
                ->footer("Example: airc " + name + " " + example)
                ->callback([this, &options, run] { _status = run(options); });
  }

  void Add_compile() {
    CLI::App& command = Command("compile", "Write a model as C or CUDA source, with its weights and a Makefile",
                                "model.onnx -o out --name net --dim batch=1 && make -C out", _compile, Compile);
    Add_differentiable_model(command, _compile.model);
    Add_mesh_options(command, _compile.model);
    command.add_option("-o,--output", _compile.folder, "The folder to write")->type_name("DIR")->required();
    command.add_option("--name", _compile.name,
                       "The name of the files and the prefix of every symbol (default: model)");
    command.add_option("--emit", _compile.emit, "Stop at this level and write NAME.air instead")
        ->check(One_of({"tensor", "dag", "loop"}));
    command.add_option("--depfile", _compile.depfile, "Write a Make rule that lists the files which were read")
        ->type_name("FILE");
  }

  void Add_flags() {
    Add_cpu(Command("flags", "Print the flags that the C compiler needs for the kernels", "--cpu avx2", _model, Flags),
            _model.cpu);
  }

  // An empty group hides a command.
  void Add_python_commands() {
    CLI::App& load = *Command("load", "", "", _run, Load).group("");
    Add_differentiable_model(load, _run.model);
    Add_inputs(load, _run.inputs, "");
    load.add_option("--output-dir", _run.folder)->required();
    Add_threads(load, _run.threads);
    load.parse_complete_callback([this, &load] {
      for (const CLI::Option* option : load.parse_order()) {
        const std::string name = option->get_name();
        if (name != "MODEL" && name != "--output-dir" && name != "--threads")
          _run.words.push_back(name + "=" + Quoted_list(option->results()));
      }
    });
    Add_path(*Command("declare", "", "", _model, Declare).group(""), _model);
  }

  void Add_run() {
    CLI::App& command = Command("run", "Compile a model and run it once",
                                "model.onnx --input image=image.npy --output-dir out", _run, Run);
    Add_model(command, _run.model);
    Add_gradient_options(command, _run.model);
    Add_inputs(command, _run.inputs, "");
    Add_repeated(command, "--cotangent", _run.cotangents, "OUTPUT=FILE",
                 "For --grad: the gradient of the loss in an output (default: zeros)");
    command
        .add_option("--output-dir", _run.folder,
                    "Where to write output_<index>.npy, and any grad_<index>.npy and jacobian_<index>.npy")
        ->type_name("DIR")
        ->required();
    Add_threads(command, _run.threads);
    command.add_flag("--reference", _run.is_reference, "Compile nothing, and run the slow reference evaluator");
  }

  void Add_train() {
    CLI::App& command = Command(
        "train", "Train a model's weights on arrays, and write it with the new ones",
        "model.onnx --train fc --input image=x.npy --labels y.npy --loss cross-entropy -o tuned.onnx", _train, Train);
    Add_model(command, _train.model);
    command.remove_option(command.get_option("--module"));
    Add_training_options(command, _train.model);
    command.get_option("--train")->required();
    Add_inputs(command, _train.inputs, ", with all samples along its batch axis");
    command.add_option("--labels", _train.labels, "The class or the target of each sample")
        ->type_name("FILE")
        ->required();
    command.add_option("-o,--output", _train.output, "The ONNX file to write")->type_name("FILE")->required();
    Add_count(command, "--epochs", _train.epochs, "Passes over the samples (default: 30)");
    Add_count(command, "--batch-size", _train.batch_size, "Samples in a step (default: 32, or what the model takes)");
    command.add_option("--learning-rate,--lr", _train.learning_rate, "At the first step (default: 0.003)")
        ->check(Not_negative());
    command.add_option("--schedule", _train.schedule, "Let the learning rate fall to 0, or keep it (default: cosine)")
        ->check(One_of({"cosine", "constant"}));
    command.add_option("--seed", _train.seed, "For the order of the samples (default: 0)");
    command.add_flag("--no-shuffle", _train.keeps_order, "Take the samples in order");
    Add_threads(command, _train.threads);
  }

  void Add_test() {
    CLI::App& command = Command("test", "Check models against their ONNX test data", "node/test_conv_*", _test, Test);
    command.add_option("CASE_DIR", _test.folders, "Folders with model.onnx and test_data_set_*")->required();
    Add_compiler_options(command, _test.model);
    Add_threads(command, _test.threads);
  }

  void Add_bench() {
    CLI::App& command =
        Command("bench", "Compile a model and time it", "model.onnx --dim batch=1 --threads 2", _bench, Bench);
    Add_timing_options(command, _bench);
    Add_count(command, "--prompt", _bench.prompt, "Tokens for a decoder to prefill (default: 128)");
    Add_count(command, "--gen", _bench.generated, "Decode steps after that (default: 64)");
    Add_count(command, "--batch", _bench.batch, "Sequences at once (default: 1)");
    Add_launch_options(command, _bench.model);
  }

  void Add_info() {
    CLI::App& command = Command("info", "Show a model's inputs, outputs, modules, parameters, FLOPs and memory",
                                "model.onnx --dim batch=1", _info, Info);
    Add_differentiable_model(command, _info.model);
    Add_depth(command, _info.depth, "Levels of the module tree to show (default: 3)");
    command.add_flag("--json", _info.is_json, "Print JSON, with the whole tree");
  }

  void Add_tags() {
    CLI::App& command = Command("tags", "Write the module tags of every operation and tensor as JSON",
                                "model.onnx -o tags.json", _tags, Tags);
    Add_path(command, _tags.model);
    Add_tag_options(command, _tags.model);
    command.add_option("-o,--output", _tags.output, "Write here (default: standard output)")->type_name("FILE");
  }

  void Add_extract() {
    CLI::App& command = Command("extract", "Write a module as an ONNX model of its own",
                                "bert.onnx --module encoder.layer.1 -o layer.onnx", _tags, Extract);
    Add_path(command, _tags.model);
    Add_tag_options(command, _tags.model);
    Add_size_options(command, _tags.model);
    command.get_option("--module")->required();
    command.add_option("-o,--output", _tags.output, "The file to write")->type_name("FILE")->required();
  }

  void Add_lineage() {
    CLI::App& command = Command("lineage", "Show what a tensor or a module comes from and goes into",
                                "bert.onnx last_hidden_state --by module", _query, Lineage);
    Add_query_options(command, _query);
    command.add_option("TENSOR", _query.tensor, "A tensor's name; or give --module");
    command.add_option("--direction", _query.direction, "Which way to look (default: both)")
        ->check(One_of({"up", "down", "both"}));
    command.add_option("--by", _query.by, "What text and DOT list (default: tensor)")
        ->check(One_of({"tensor", "module"}));
    Add_depth(command, _query.depth, "How many operations to follow (default: all)");
  }

  void Add_deps() {
    CLI::App& command = Command("deps", "Show which modules read the results of which",
                                "bert.onnx --depth 2 --format dot | dot -Tsvg > deps.svg", _query, Deps);
    Add_query_options(command, _query);
    Add_depth(command, _query.depth, "Count deeper modules as their ancestors at this level (default: none)");
  }

  void Add_profile() {
    CLI::App& command = Command("profile", "Run a model and show the time that each module takes",
                                "model.onnx --dim batch=1 --html profile.html", _profile, Profile);
    Add_timing_options(command, _profile);
    command.add_option("--phase", _profile.phase, "Of a checkpoint (default: decode)")
        ->check(One_of({"prefill", "decode"}));
    Add_count(command, "--prompt", _profile.prompt,
              "Tokens to prefill, or that come before the decode step (default: 32)");
    Add_depth(command, _profile.depth, "Levels of the module tree to show (default: all)");
    command
        .add_option("--html", _profile.page,
                    "Write a page with a flame graph, a roofline, the memory plan and the kernels")
        ->type_name("FILE");
    command.add_option("--trace", _profile.trace, "Write a trace for Perfetto")->type_name("FILE");
  }

  void Add_verify() {
    CLI::App& command = Command("verify", "Find the first module whose output is wrong or NaN",
                                "model.onnx --input image=image.npy", _verify, Verify_model);
    Add_differentiable_model(command, _verify.model);
    Add_inputs(command, _verify.inputs, "; others are made up");
    Add_repeated(
        command, "--expect", _verify.expected, "NAME=FILE",
        "Compare a tensor, or a module's output, with this file (default: all, with an unfused and naive build)");
    command
        .add_option("--tolerance", _verify.tolerance,
                    "As a share of the largest magnitude (default: 1e-4; f16 1e-2; bf16 5e-2)")
        ->check(Not_negative());
    command.add_option("--tokens", _verify.tokens, "A decoder's prompt (default: made up)")->type_name("1,2,3");
    Add_threads(command, _verify.threads);
    command.add_flag("--json", _verify.is_json, "Print JSON");
  }

  void Add_tune() {
    CLI::App& command = Command("tune", "Find the fastest precisions and weight formats that keep the outputs close",
                                "model.onnx --input image=image.npy --tolerance 0.01", _tune, Tune);
    Add_model(command, _tune.model);
    for (const char* chosen : {"--precision", "--weights", "--naive"})
      command.remove_option(command.get_option(chosen));
    Add_inputs(command, _tune.inputs, "");
    command
        .add_option("--tolerance", _tune.tolerance,
                    "How far an output may be from f32's, as a share of its largest magnitude")
        ->required()
        ->check(Not_negative());
    command.add_option("--tokens", _tune.tokens, "A decoder's prompt (default: made up)")->type_name("1,2,3");
    Add_threads(command, _tune.threads);
    command.add_flag("--json", _tune.is_json, "Print JSON");
  }

  void Add_generate() {
    CLI::App& command = Command("generate", "Continue texts or lists of tokens with a decoder",
                                "SmolLM2-135M --tokens 1,2,3 --max-new-tokens 16 --weights q8", _generate, Generate);
    Add_model(command, _generate.model);
    Add_launch_options(command, _generate.model);
    Add_repeated(command, "--tokens", _generate.prompts, "1,2,3", "A prompt; several are decoded as a batch");
    Add_repeated(command, "--text", _generate.texts, "TEXT", "A prompt as text, which is continued as text");
    command.get_option("--text")->excludes("--tokens");
    Add_count(command, "--max-new-tokens", _generate.max_new_tokens, "The most to add to each (default: 32)");
    command.add_flag("--ignore-eos", _generate.ignores_end, "Go on past an end token");
    command
        .add_option("--temperature", _generate.temperature,
                    "Sample at this temperature (default: greedy, or 1 with --top-k, --top-p or --min-p)")
        ->check(CLI::Range(0.0, 1e6));
    Add_count(command, "--top-k", _generate.top_k, "Sample from the K likeliest tokens");
    command.add_option("--top-p", _generate.top_p, "Sample from the likeliest tokens that make up this probability")
        ->check(CLI::Range(1e-9, 1.0));
    command
        .add_option("--min-p", _generate.min_p,
                    "Sample from the tokens that are at least this times as likely as the likeliest")
        ->check(CLI::Range(0.0, 1.0));
    command
        .add_option("--repetition-penalty", _generate.repetition_penalty, "Scale down the logit of each token so far")
        ->check(CLI::Range(1e-6, 1e6));
    command
        .add_option("--presence-penalty", _generate.presence_penalty,
                    "Take this from the logit of each new token so far")
        ->check(CLI::Range(-1e6, 1e6));
    command.add_option("--frequency-penalty", _generate.frequency_penalty, "The same, for each time that it occurs")
        ->check(CLI::Range(-1e6, 1e6));
    command.add_option("--speculate", _generate.most_drafted, "Check up to N drafted tokens in each step")
        ->type_name("N")
        ->check(CLI::Range(int64_t{1}, DECODER_INFO::MAX_BATCH - 1));
    command
        .add_option("--draft", _generate.draft, "A smaller model that drafts them (default: the text's own n-grams)")
        ->type_name("CHECKPOINT");
    command.add_option("--seed", _generate.seed, "For sampling (default: 0)");
    command.add_option("--logits", _generate.logits, "Save the first sequence's logits, a row for each new token")
        ->type_name("FILE.npy");
    Add_threads(command, _generate.threads);
    command.add_flag("--json", _generate.is_json, "Print JSON");
  }

  void Add_dag() {
    CLI::App& command = Command("dag", "Print a model's execution DAG, or check one",
                                "SmolLM2-135M --format dot | dot -Tsvg > dag.svg", _dag, Dag);
    Add_differentiable_model(command, _dag.model);
    Add_mesh_options(command, _dag.model);
    command.get_option("MODEL")->required(false);
    command.add_option("--check", _dag.checked, "Validate a DAG in JSON or .air instead")->type_name("FILE");
    command.add_option("--format", _dag.format, "The form to print (default: json)")
        ->check(One_of({"json", "dot", "air"}));
    command.add_option("--steps", _dag.steps, "Decode steps to show (default: 2)")->check(CLI::Range(0, 1024));
    command.add_flag("--fold", _dag.folds, "In DOT, draw each run of like layers after the first as one node");
  }

  void Add_plan() {
    CLI::App& command = Command("plan", "Estimate and rank the ways to spread a decoder over devices",
                                "Llama-70B --devices 16 --machine 8xh100.json", _plan, Plan);
    command.add_option("CHECKPOINT", _plan.model.path, "A folder with config.json")->required();
    command.add_option("--devices", _plan.devices, "How many to use")
        ->required()
        ->check(CLI::Range(int64_t{1}, MESH::MAX_RANKS));
    command.add_option("--machine", _plan.machine, "A description, or local to measure this one")
        ->type_name("FILE.json|local")
        ->required();
    command
        .add_option("--objective", _plan.objective, "Time to first token, time per token (the default) or throughput")
        ->check(One_of({"ttft", "tpot", "throughput"}));
    Add_count(command, "--prompt", _plan.prompt, "Tokens in each prompt (default: 128)");
    Add_count(command, "--gen", _plan.generated, "Tokens generated for each (default: 128)");
    Add_count(command, "--batch", _plan.batch, "Sequences at once (default: 1; for throughput, one for each device)");
    Add_decoder_options(command, _plan.model);
    for (const char* chosen : {"--max-batch", "--max-step", "--kv-pool"})
      command.remove_option(command.get_option(chosen));
    Add_count(command, "--top", _plan.shown, "Strategies to show (default: 10; JSON has all)");
    command.add_flag("--json", _plan.is_json, "Print JSON");
  }

  void Add_opt() {
    CLI::App& command =
        Command("opt", "Verify a .air file, run passes on it and print it", "net.air --passes fuse,dag", _opt, Opt);
    command.add_option("FILE", _opt.path, "A .air file")->required();
    command.add_option("--passes", _opt.passes, "Passes to run, apart by commas")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(One_of(codegen::Pass_names()));
    Add_cpu(command, _opt.cpu);
    command.add_flag("--print-after-all", _opt.prints_after_all, "Print the program to standard error after each pass");
    command.add_flag("--time-passes", _opt.times_passes, "Print each pass's time to standard error");
    command.add_option("-o,--output", _opt.output, "Write here, with large constants in a .data file beside it")
        ->type_name("FILE");
  }

  CLI::App _app{"airc compiles neural networks ahead of time to C and CUDA that need no runtime.", "airc"};
  MODEL_OPTIONS _model;
  COMPILE_OPTIONS _compile;
  RUN_OPTIONS _run;
  TRAIN_OPTIONS _train;
  TEST_OPTIONS _test;
  BENCH_OPTIONS _bench;
  INFO_OPTIONS _info;
  TAGS_OPTIONS _tags;
  QUERY_OPTIONS _query;
  PROFILE_OPTIONS _profile;
  VERIFY_OPTIONS _verify;
  TUNE_OPTIONS _tune;
  GENERATE_OPTIONS _generate;
  DAG_OPTIONS _dag;
  PLAN_OPTIONS _plan;
  OPT_OPTIONS _opt;
  int _status = 0;
};

int Report(std::string_view message, int status) {
  std::fputs("error: ", stderr);
  for (const char c : message) {
    std::fputc(c, stderr);
    if (c == '\n') std::fputs("       ", stderr);
  }
  std::fputs(status == WRONG_USAGE ? "\n       see --help\n" : "\n", stderr);
  return status;
}

}  // namespace
}  // namespace air::driver

int main(int argc, char** argv) {
  using air::driver::Report;
  air::Handle_interrupts();
  try {
    air::driver::Follow_python_caller();
    air::codegen::Show_progress_on_terminal();
    const int status = air::driver::COMMAND_LINE().Execute(argc, argv);
    return std::fflush(stdout) == 0 ? status : Report("cannot write to standard output", air::driver::BAD_INPUT);
  } catch (const air::driver::USAGE_ERROR& error) {
    return Report(error.what(), air::driver::WRONG_USAGE);
  } catch (const std::bad_alloc&) {
    return Report("out of memory", air::driver::BAD_INPUT);
  } catch (const std::exception& error) {
    return Report(error.what(), air::driver::BAD_INPUT);
  }
}
