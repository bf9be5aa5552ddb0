#pragma once

#include <array>

#include "air/checkpoint/import.h"
#include "air/ir/views.h"

namespace air::codegen {

// The dag of a decoder's busiest shard, for a model cut down to one layer of each structure, and without a pipeline.
// Its launches are the critical path: it runs them in turn, and the others wait for it in each collective.
class PROBE {
 public:
  // A stretch of the model: what comes before the layers, a layer, or what comes after.
  struct PART {
    NODES prefill;
    NODES decode;
    int64_t weight_bytes = 0;
    int64_t cache_bytes = 0;  // For each sequence.
  };

  // `like` is what checkpoint::Like_layers says. Fails if the mesh cannot apply.
  PROBE(const std::string& folder, checkpoint::IMPORT_OPTIONS options, const std::vector<size_t>& like,
        const MESH& mesh);

  // The model's first layer, with all that comes before it.
  const PART& Front() const { return _parts.front(); }
  // Any other layer. Layer 0 is here without what comes before it.
  const PART& Layer(size_t like) const { return _parts[_positions.at(like)]; }
  const PART& Back() const { return _parts.back(); }
  // What the back reads of the front's weights, which it needs a copy of in a stage of its own.
  int64_t Tied_bytes() const { return _tied_bytes; }
  // Of what goes from layer to layer.
  int64_t Hidden_bytes(bool is_prefill, std::span<const int64_t> dims) const;
  int64_t Workspace_bytes() const { return _workspace_bytes; }
  int64_t Chunk() const { return _chunk; }

 private:
  PROGRAM _program;
  std::map<size_t, size_t> _positions;
  std::vector<PART> _parts;
  int64_t _tied_bytes = 0;
  int64_t _workspace_bytes = 0;
  int64_t _chunk = 0;
};

}  // namespace air::codegen
