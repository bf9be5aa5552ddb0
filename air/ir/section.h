#pragma once

#include "air/ir/builder.h"

namespace air {

// A differentiated function is cut into sections, each of which the generated interface runs on its own. A section
// lasts until the next begins. They stand in this order, but that START comes first.
enum class SECTION : uint8_t {
  RUN,       // The forward pass, and all of a function that has no sections.
  BACKWARD,  // From the outputs' cotangents to gradients, in a later call than the run.
  JACOBIAN,
  LOSS,    // It checks the labels, so that a step with bad ones changes nothing.
  UPDATE,  // The loss's gradients, and the optimiser.
  START,   // Sets the training state to the model's own weights.
};

// On a mutable of a constant, or on a state: the name of the weight that it holds.
constexpr std::string_view VARIABLE_KEY = "airc_variable";
// On such a mutable, if the weight is to be trained.
constexpr std::string_view TRAINED_KEY = "airc_trained";
// On the state of a trained filter, whose axes are in the order that Filter_order gives.
constexpr std::string_view FILTER_KEY = "airc_filter";
// On an output's symbol: it takes no cotangent, and gets its own gradient as one more output.
constexpr std::string_view PROBE_KEY = "airc_probe";
// On the entry of a program that trains: the hash of its state's layout, an i64.
constexpr std::string_view LAYOUT_KEY = "airc_state_layout";

// The tensors that differentiation adds. A role stands before the name of the tensor that it is for, as in "grad:x".
constexpr std::string_view COTANGENT_ROLE = "cotangent", GRADIENT_ROLE = "grad", JACOBIAN_ROLE = "jacobian";
constexpr std::string_view LABELS = "labels", LEARNING_RATE = "learning_rate", LOSS_OUTPUT = "loss";
constexpr std::string_view TRAINING_HEADER = "airc_training";
// A class number that leaves its sample out of the loss.
constexpr int IGNORED_LABEL = -100;

// The axes of a filter [features, channels, window...] in the order [window..., channels, features].
std::vector<int64_t> Filter_order(size_t rank);
// The type of a state, with the shape that the model's file has and the strides that the state has.
TYPE_PTR File_type(NODE_PTR state);

// The words with which the training state opens: a magic one, the format's version, and the hash of the layout.
std::array<int64_t, 3> Training_header(GLOB_SCOPE& glob);

// "grad:x" or "labels"; or "grad2:x" or "labels2", if the model or an earlier differentiation has taken that.
std::string Free_name(const FUNC_SCOPE& func, std::string_view role, std::string_view tensor = {});

// A weight that has a gradient, or is trained. It is a mutable, so that nothing folds it into other constants.
NODE_PTR Variable(BUILDER& build, NODE_PTR constant, std::string_view name, bool is_trained);
inline bool Is_variable(NODE_PTR node) { return node.Is(OPCODE::MUTABLE) && node.Has_attr(VARIABLE_KEY); }
inline bool Is_trained(NODE_PTR node) { return Is_variable(node) && node.Has_attr(TRAINED_KEY); }

std::string_view Name_of(SECTION section);
// The one that a `section` node begins. Fails if there is none of that name.
SECTION Section_begun_by(NODE_PTR marker);
void Begin_section(BUILDER& build, SECTION section);

ID_MAP<NODE_ID, SECTION> Sections(const FUNC_SCOPE& func);
inline bool Has_sections(const FUNC_SCOPE& func) { return !func.Nodes(OPCODE::BEGIN_SECTION).empty(); }
bool Has_section(const FUNC_SCOPE& func, SECTION section);
// The nodes of that opcode in it.
NODES Nodes_in(const FUNC_SCOPE& func, SECTION section, OPCODE opcode);

// The params and results of the generated interface, in its order: the run's inputs, its outputs, and then the rest.
NODES Interface_tensors(const FUNC_SCOPE& func);

// Sections are in order and outside repeats, and none uses what another that need not have run has computed.
void Verify_sections(const FUNC_SCOPE& entry);

}  // namespace air
