#include "air/onnx/import.h"

#include "air/onnx/cut.h"
#include "air/onnx/interface.h"
#include "air/onnx/node_tags.h"

namespace air::onnx {
namespace {

template <typename DIM_TEST, typename INPUT_TEST>
void Drop_options(IMPORT_OPTIONS& options, const DIM_TEST& drops_dim, const INPUT_TEST& drops_input) {
  std::erase_if(options.dims, [&](const auto& entry) { return drops_dim(entry.first); });
  std::erase_if(options.shapes, [&](const auto& entry) { return drops_input(entry.first); });
  std::erase_if(options.constants, [&](const auto& entry) { return drops_input(entry.first); });
}

MODEL_PROTO Read_tagged(const std::string& path, const TAG_OPTIONS& options) {
  MODEL_PROTO model = Read_model(path);
  Attach_tags(model, options);
  return model;
}

// The part that the options select, and those of the options that are left to apply to it.
std::pair<MODEL_PROTO, IMPORT_OPTIONS> Read_part(const std::string& path, IMPORT_OPTIONS options) {
  MODEL_PROTO model = Read_tagged(path, options.tags);
  if (options.modules.empty()) return {std::move(model), std::move(options)};
  const tag::DATA_FLOW flow = Data_flow(model);
  const std::vector<SOURCE_ID> selected = tag::Select(flow.Sources(), options.modules);
  const INTERFACE_NAMES whole(model.inputs);
  IMPORT_OPTIONS first = options;
  first.offered.clear();
  Drop_options(
      first, [&](const std::string& dim) { return !whole.dims.contains(dim); },
      [&](const std::string& input) { return !whole.inputs.contains(input); });
  MODEL_PROTO part = Cut(model, flow, selected, Infer_facts(model, first));
  const INTERFACE_NAMES own(part.inputs);
  Drop_options(
      options, [&](const std::string& dim) { return whole.dims.contains(dim) && !own.dims.contains(dim); },
      [&](const std::string& input) { return whole.inputs.contains(input) && !own.inputs.contains(input); });
  return {std::move(part), std::move(options)};
}

}  // namespace

PROGRAM Import(const std::string& path, const IMPORT_OPTIONS& options) {
  return Within([&] { return path; }, [&] { return std::apply(Build_program, Read_part(path, options)); });
}

tag::DATA_FLOW Read_flow(const std::string& path, const TAG_OPTIONS& options) {
  return Within([&] { return path; }, [&] { return Data_flow(Read_tagged(path, options)); });
}

void Extract(const std::string& path, const IMPORT_OPTIONS& options, const std::string& destination,
             uint64_t max_inline_bytes) {
  Within([&] { return path; },
         [&] {
           if (options.modules.empty()) Fail("no module is named to extract");
           const auto part = Read_part(path, options);
           const INTERFACE checked(part.first, part.second);  // Refuses an option that names nothing.
           Write_model(part.first, destination, max_inline_bytes);
         });
}

}  // namespace air::onnx
