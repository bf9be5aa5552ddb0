#pragma once

#include "air/base/file.h"
#include "air/base/json.h"
#include "air/ir/scope.h"

namespace air::codegen {

struct LAUNCH_OPTIONS {
  int64_t ranks;
  int threads = 1;            // Of each rank.
  std::string hostfile = {};  // Without one, all run on this machine.
};

// Runs a program under $MPIRUN, or mpirun, and returns the JSON that it prints. Fails if any rank does.
PARSED_JSON Run_ranks(const LAUNCH_OPTIONS& options, const std::vector<std::string>& command);

// A decoder's program, with its shards in a folder of the cache for as long as this lives.
class MPI_JOB {
 public:
  // Each rank runs all of `draft`, a decoder for one processor, if there is one.
  MPI_JOB(GLOB_SCOPE& glob, int threads, std::string hostfile, GLOB_SCOPE* draft = nullptr);
  // The arguments are those of codegen/prelude/programs/decoder_main.c.
  PARSED_JSON Run(const std::vector<std::string>& arguments) const;

 private:
  LAUNCH_OPTIONS _options;
  STAGING _shards;
  std::string _program;
};

// The processors that this process may run on.
int Usable_cores();

}  // namespace air::codegen
