#pragma once

#include "air/checkpoint/import.h"
#include "air/ir/mesh.h"
#include "codegen/plan/hardware.h"

namespace air::codegen {

enum class OBJECTIVE : uint8_t { FIRST_TOKEN, EACH_TOKEN, THROUGHPUT };

struct PLAN_REQUEST {
  std::string folder;
  checkpoint::IMPORT_OPTIONS import;  // Its max_batch is not used.
  int64_t devices;
  int64_t prompt;
  int64_t generated;
  int64_t batch;  // Over all replicas.
  OBJECTIVE objective;
};

struct ESTIMATE {
  MESH mesh;
  double first_token_s;  // Of one prompt alone.
  double each_token_s;   // A decode step of the batch.
  double tokens_per_s;   // Generated, over the batch's prefill and decoding together.
  int64_t memory_bytes;  // Of the fullest device.
};

struct REJECTION {
  MESH mesh;
  std::string reason;
};

struct PLAN {
  std::vector<ESTIMATE> ranked;  // The best first.
  std::vector<REJECTION> rejected;
};

// Considers every mesh of just that many devices. It reads only config.json.
PLAN Make_plan(const PLAN_REQUEST& request, const HARDWARE& hardware);

// What the whole model needs for the request on that mesh.
checkpoint::IMPORT_OPTIONS Import_options(const PLAN_REQUEST& request, const MESH& mesh);

}  // namespace air::codegen
