#pragma once

#include "air/onnx/branch_search.h"
#include "air/onnx/input_axes.h"

namespace air::onnx {

// The types of a model's inputs: what the file declares, narrowed by the options and by what an earlier attempt at
// the import has shown. Shapes are easiest to prove things about when such facts hold from the first node on, so an
// import that learns one starts again.
//
// A strict import takes all sizes that meet to be equal, whether they meet under a placeholder, in a broadcast, in a
// branch or from round to round. Its dimensions are the `dims` of the generated interface. A relaxed import lets such
// sizes differ.
class INTERFACE {
 public:
  // Fails if an option names something that the model lacks.
  INTERFACE(const MODEL_PROTO& model, IMPORT_OPTIONS options, bool is_relaxed = false);

  // All are tensors, or else cannot be imported.
  const std::vector<VALUE_PROTO>& Inputs() const { return _inputs; }
  bool Has_default(std::string_view input) const { return _defaults.contains(input); }
  // Null unless the input is bound to a constant.
  const HOST_TENSOR* Constant(std::string_view input) const;
  // Makes the listed dimensions, which come before all others.
  void Begin(GLOB_SCOPE& glob);
  TYPE_PTR Declare(GLOB_SCOPE& glob, const VALUE_PROTO& input) const;

  // Asking notes that a relaxed import would differ.
  bool May_relax() { return _could_relax = true, _is_relaxed; }
  bool Could_relax() const { return _could_relax; }
  // Lists only the dimensions that the strict import has.
  void List_dims_of(GLOB_SCOPE& strict);
  // What given dimensions, or maxima of them, broadcast to.
  EXPR Broadcast_size(GLOB_SCOPE& glob, const EXPRS& sizes);

  // For a dimension that an operator needs to know. It holds from the next attempt on.
  void Fix(GLOB_SCOPE& glob, EXPR size, EXPR value);
  // Notes which dimensions are one size under two names, which have an upper bound, and which cannot be the 1 of a
  // broadcast. Says whether any is new.
  bool Learn_from(GLOB_SCOPE& glob);
  BRANCH_SEARCH& Branches() { return _branches; }
  // Forgets what was learnt with the old ones. Says whether there are any.
  bool Try_other_branches();

  // What the options allow for the sizes that the node which makes this tensor measures.
  int64_t Bound_of(const std::string& tensor) const;
  // Says whether the options allow that.
  bool Assume_bound(const std::string& tensor);
  const IMPORT_OPTIONS& Options() const { return _options; }
  uint64_t Seed() const { return _options.seed; }
  void Warn(const std::string& message) const;

  bool Has_offers(const std::vector<std::string>& inputs) const;
  // Binds the inputs to the values that were offered for them. Says whether they all had one.
  bool Take_offers(const std::vector<std::string>& inputs);

 private:
  using NAME_PAIRS = std::set<std::pair<std::string, std::string>>;
  using PLACE = std::pair<std::string, size_t>;  // An input and an axis.
  // A number, or the position of a listed dimension.
  struct STRICT_SIZE {
    std::optional<int64_t> number;
    size_t dim;
  };

  struct FACTS {
    std::map<std::string, RANGE> ranges;
    std::map<std::string, std::string> aliases;
    NAME_PAIRS covers;  // Where the two broadcast, the result has the first one's size.
  };

  void Convert_given_values();
  EXPR Dimension(GLOB_SCOPE& glob, std::string name, EXPR usual) const;
  EXPR Usual_size(GLOB_SCOPE& glob, const PLACE& place) const;
  RANGE& Range(const std::string& dim);
  bool Learn_covers(GLOB_SCOPE& glob, EXPR fact);

  IMPORT_OPTIONS _options;
  std::vector<VALUE_PROTO> _inputs;
  std::set<std::string_view> _defaults;
  std::map<std::string, std::string> _conversions;  // What to say of a value, should it become a constant.
  bool _is_relaxed;
  bool _could_relax = false;
  bool _has_fixed = false;
  std::map<PLACE, STRICT_SIZE> _strict_sizes;
  std::vector<std::string> _listed_names;
  EXPRS _listed;
  NAME_PAIRS _broadcasts;
  FACTS _facts;
  BRANCH_SEARCH _branches;
};

}  // namespace air::onnx
