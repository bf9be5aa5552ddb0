#pragma once

#include <unordered_map>

#include "air/ir/scope.h"
#include "air/tag/modules.h"

// How tensors flow between the operations and modules of the source model. None of it needs the model to compile.
namespace air::tag {

enum class ROLE : uint8_t { MODEL_INPUT, MODEL_OUTPUT, PARAMETER, INTERMEDIATE };
// "model_input"
std::string_view Name_of(ROLE role);

struct TENSOR {
  std::string name;
  ROLE role = ROLE::PARAMETER;
  SOURCE_ID producer = {};
  std::vector<SOURCE_ID> consumers = {};
  bool is_output = false;   // An input or a parameter can be an output too.
  bool is_constant = true;  // No model input and no random operation reaches it.
};
using TENSOR_ID = ID<TENSOR>;
using TENSOR_IDS = std::vector<TENSOR_ID>;

struct SUBGRAPH {
  std::vector<SOURCE_ID> operations;
  TENSOR_IDS inputs;     // Read inside and not made there, parameters included.
  TENSOR_IDS outputs;    // Made inside, and read outside or a model output.
  TENSOR_IDS internals;  // The others that are made inside.
};

enum class DIRECTION : uint8_t { UPSTREAM, DOWNSTREAM };

// What a value comes from, or goes into. Each list has the nearest first, and leaves out the start.
struct LINEAGE {
  struct STEP {
    TENSOR_ID tensor;
    size_t distance;  // In operations.
  };
  std::vector<STEP> tensors;
  std::vector<SOURCE_ID> operations;
  std::vector<std::string> modules;
};

// The module `to` reads tensors that the module `from` makes.
struct DEPENDENCY {
  std::string from;
  std::string to;
  TENSOR_IDS tensors;
};

class DATA_FLOW {
 public:
  static constexpr size_t NO_LIMIT = SIZE_MAX;

  DATA_FLOW(SOURCE_TAB sources, std::span<const std::string> outputs);
  explicit DATA_FLOW(GLOB_SCOPE& glob);

  const SOURCE_TAB& Sources() const { return _sources; }
  // In the order in which the model first names them, its inputs first.
  const std::vector<TENSOR>& Tensors() const { return _tensors; }
  const TENSOR& operator[](TENSOR_ID id) const { return _tensors[id.Value()]; }
  // Unset if there is none.
  TENSOR_ID Find(const std::string& name) const;
  // Fails instead, suggesting the nearest names.
  TENSOR_ID Get(const std::string& name) const;
  // Each once, without those that are left out.
  const TENSOR_IDS& Inputs(SOURCE_ID op) const { return _inputs[op]; }
  const TENSOR_IDS& Outputs(SOURCE_ID op) const { return _outputs[op]; }

  // The producer's tags, then each consumer's.
  std::vector<std::string> Tags(TENSOR_ID tensor) const;
  // `operations` must be in ID order, as Select and MODULE_TREE give them.
  SUBGRAPH Subgraph(std::vector<SOURCE_ID> operations) const;
  LINEAGE Lineage(const TENSOR_IDS& start, DIRECTION direction, size_t max_distance = NO_LIMIT) const;
  // Between modules cut off at `depth`, in the model's order. A constant is no dependency, wherever it stands.
  std::vector<DEPENDENCY> Dependencies(size_t depth = NO_LIMIT) const;

 private:
  TENSOR_ID Enter(const std::string& name);
  void Find_constants();

  SOURCE_TAB _sources;
  std::vector<TENSOR> _tensors;
  std::unordered_map<std::string, TENSOR_ID> _ids;
  ID_MAP<SOURCE_ID, TENSOR_IDS> _inputs;
  ID_MAP<SOURCE_ID, TENSOR_IDS> _outputs;
};

// A distinct name for each operation: its own if it is the first to have it, and else with `#` and its ID.
ID_MAP<SOURCE_ID, std::string> Labels(const SOURCE_TAB& sources);

}  // namespace air::tag
