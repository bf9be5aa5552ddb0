#pragma once

#include <string>

#include "air/base/json.h"

namespace air::codegen {

// What the planner knows of a machine. doc/parallel.md gives its JSON.
struct HARDWARE {
  struct RATES {
    double flops_per_s;
    double bytes_per_s;  // Of memory.
  };
  struct LINK {
    double latency_s;
    double bytes_per_s;
  };

  static HARDWARE Read(const std::string& path);
  // This machine, as one node with a device for each core. It takes a few seconds, and needs MPI.
  static HARDWARE Measure(int64_t devices);
  JSON Json() const;

  std::string name;
  int64_t devices_per_node;
  double memory_bytes;  // Of a device.
  RATES device;
  RATES node;        // For all its devices together.
  RATES efficiency;  // The shares of those rates that kernels reach.
  double launch_s;
  LINK link;     // Between devices of a node.
  LINK network;  // Between nodes.
};

}  // namespace air::codegen
