#include "codegen/run/mpi_job.h"

#include <sched.h>
#include <unistd.h>

#include <thread>

#include "codegen/emit/unit.h"
#include "codegen/run/library_cache.h"
#include "codegen/run/process.h"

namespace air::codegen {

int Usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

PARSED_JSON Run_ranks(const LAUNCH_OPTIONS& options, const std::vector<std::string>& command) {
  std::vector<std::string> words = Words(Environment("MPIRUN", "mpirun"));
  if (words.empty()) Fail("MPIRUN is blank");
  // Open MPI would bind a rank, with all its threads, to one core.
  words.insert(words.end(), {"-np", std::to_string(options.ranks), "--bind-to", "none"});
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  if (options.hostfile.empty()) {
    words.emplace_back("--oversubscribe");
    // Left to itself it goes by all of the machine's cores, and spins on one that another rank needs.
    if (options.ranks * options.threads > Usable_cores())
      words.insert(words.end(), {"--mca", "mpi_yield_when_idle", "1"});
  } else {
    words.insert(words.end(), {"--hostfile", options.hostfile});
  }
  words.insert(words.end(), command.begin(), command.end());
  STAGING scratch(Cache_folder());
  const std::string log = scratch.Add("output");
  if (const auto failure =
          Run_processes({words}, log, PROCESS_KIND::JOB, "the launcher", "install Open MPI, or set MPIRUN"))
    Fail("the job of {} ranks {}", options.ranks, *failure);
  // The launcher may print notices of its own around it.
  const BLOB output = BLOB::Map_file(log);
  const std::string_view text = output.Text().substr(std::min(output.Text().find("{\""), output.Size()));
  return Within([] { return "the job's output"; }, [&] { return Parse_json(text.substr(0, text.find('\n'))); });
}

MPI_JOB::MPI_JOB(GLOB_SCOPE& glob, int threads, std::string hostfile, GLOB_SCOPE* draft)
    : _options{MESH::Of(glob).Ranks(), threads, std::move(hostfile)}, _shards(Cache_folder()) {
  const UNIT unit(glob, "model");
  std::vector<SOURCE_FILE> files = Model_files(unit, Write_weights(unit, _shards));
  files.push_back({"main.c", (draft != nullptr ? "#define AIRC_DRAFT\n" : "") + Main_text(unit)});
  if (draft != nullptr) {
    const UNIT smaller(*draft, "draft");
    files.push_back({"draft.h", Header_text({&smaller})});
    files.push_back({"draft.c", Source_text({&smaller}, Write_weights(smaller, _shards), "")});
  }
  _program = Cached_build(files, BUILD_COMMAND::For(unit, threads > 1, ARTEFACT::MPI_PROGRAM), ARTEFACT::MPI_PROGRAM);
}

PARSED_JSON MPI_JOB::Run(const std::vector<std::string>& arguments) const {
  std::vector<std::string> command = {_program,         "--json",    "--weights-dir",
                                      _shards.Folder(), "--threads", std::to_string(_options.threads)};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return Run_ranks(_options, command);
}

}  // namespace air::codegen
