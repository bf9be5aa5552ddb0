#pragma once

#include <string>
#include <vector>

#include "air/ir/type.h"
#include "codegen/target.h"

namespace air::codegen {

// A parameter of a generated function.
struct PARAMETER {
  std::string type;
  std::string name;
};

// How one language spells what the IR says. A string with {0}, {1}, ... is a format.
struct DIALECT {
  // Files. Those of the prelude go by their names.
  std::string_view source_suffix;
  std::string_view makefile;
  std::string_view mpi_compiler;  // The Makefile's lines for several ranks.
  std::string_view part_linker;   // What joins the objects of a source that was compiled in parts.
  std::vector<std::string_view> kernel_prelude;
  std::string_view execute, phase, exchange;
  // What the header and a program need if tensors live on a device. Both are empty if they do not.
  std::string_view queues;
  std::vector<std::string_view> device;
  std::string_view loader = {};  // The JavaScript that runs a WebAssembly module.

  // Kernels.
  std::string_view kernel_head;  // The threads of a block.
  std::string_view scratch_parameter;
  DTYPE dim_type;
  // Declares `thread` or `block`, from its type and its name. Where it is empty they are parameters.
  std::string_view coordinate;
  std::string (*vector_type)(TYPE_PTR type);
  std::string_view vector_load;   // The vector's type, the address, and the lanes.
  std::string_view vector_store;  // The vector's type, the address, and the vector.
  std::string_view masked_load;   // The vector's type, the address, and the active lanes.
  std::string_view masked_store;  // The vector's type, the address, the vector, and the active lanes.
  std::string_view vector_zero;   // The vector's type.
  std::string_view vector_of;     // The vector's type, that of its elements, and the elements.

  // The host.
  std::vector<PARAMETER> host_parameters;
  std::string_view host_thread;   // The number of the thread that is running.
  std::string_view first_thread;  // The condition that it is 0, unless that always holds.
  std::string_view launch;        // The kernel, its arguments, blocks, threads, shared bytes, and the stream.
  std::string_view copy;          // To, from, bytes, and the stream. Where it is empty a kernel copies.
  std::string_view communicate;   // An exchange's call.
  std::string_view step;          // One of those three as a statement, and the launch's number.
  std::string_view fetch;         // A variable, and the address of a tensor's element for it.

  bool Has_device() const { return !device.empty(); }
};

const DIALECT& Dialect_of(const TARGET& target);

}  // namespace air::codegen
