#include "air/onnx/test_data.h"

#include "air/base/lists.h"
#include "air/onnx/containers.h"
#include "air/onnx/idioms.h"
#include "air/tensor/npy.h"
#include "air/tensor/strided.h"

namespace air::onnx {
namespace {

TEST_VALUE Read_value(const std::filesystem::path& path, const VALUE_PROTO& type) {
  return Within([&] { return path.string(); },
                [&]() -> TEST_VALUE {
                  const BLOB file = BLOB::Map_file(path);
                  if (!type.is_sequence && !type.is_optional)
                    return {{Is_npy(file) ? Parse_npy(file) : Parse_tensor_file(file, path)}};
                  const auto tensors = Parse_container_message(file.Text(), type);
                  if (!tensors) return std::nullopt;
                  return Mapped(*tensors,
                                [&](const TENSOR_PROTO& tensor) { return TENSOR_READER(file, path).Read(tensor); });
                });
}

std::vector<HOST_TENSOR> Rows_as_items(const HOST_TENSOR& rows, const HOST_TENSOR* shapes) {
  GLOB_SCOPE glob;
  const EXPRS room = glob.Ints(std::span(rows.shape).subspan(1));
  std::vector<HOST_TENSOR> items;
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    EXPRS shape = room;
    for (size_t axis = 0; shapes != nullptr && axis < shape.size(); ++axis)
      shape[axis] = glob.Int(shapes->At(items.size() * shape.size() + axis).integer);
    const TYPE_PTR whole = glob.Tensor_type(rows.dtype, room);
    const TYPE_PTR item = glob.Tensor_type(rows.dtype, shape)
                              .With({.strides = whole.Strides(), .storage_offset = whole.Elements() * row});
    items.push_back(From_storage(rows.bytes, item, {}));
  }
  return items;
}

}  // namespace

TEST_DATA::TEST_DATA(const std::string& model, const std::filesystem::path& folder) {
  const MODEL_PROTO proto = Within([&] { return model; }, [&] { return Read_model(model); });
  const INTERFACE interface(proto, {});
  size_t count = 0;
  for (const VALUE_PROTO& input : proto.inputs) {
    if (interface.Has_default(input.name)) continue;
    const TEST_VALUE value = Read_value(folder / fmt::format("input_{}.pb", count++), input);
    const auto add = [&](const auto& part, const HOST_TENSOR& tensor) {
      inputs[fmt::format("{}.{}", input.name, part)] = tensor;
    };
    if (input.is_optional) add("present", From_list(DTYPE::BOOL, INTS{value ? 1 : 0}, true));
    if (!value) continue;
    if (!input.is_sequence) inputs[std::string(input.name)] = value->at(0);
    if (input.is_sequence) add("length", From_list(DTYPE::I64, INTS{std::ssize(*value)}, true));
    for (size_t i = 0; input.is_sequence && i < value->size(); ++i) add(i, value->at(i));
  }
  for (const VALUE_PROTO& output : proto.outputs)
    outputs.emplace_back(output.name, Read_value(folder / fmt::format("output_{}.pb", outputs.size()), output));
}

TEST_VALUE Gathered_output(const FUNC_SCOPE& entry, std::span<const HOST_TENSOR> results, std::string_view name) {
  std::map<std::string_view, std::vector<HOST_TENSOR>> parts;
  std::set<std::string_view> seen;
  const NODES nodes = entry.Nodes(OPCODE::RESULT);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const SYM_PTR sym = nodes[i].Sym();
    const char* whole = sym.Attr(WHOLE_KEY);
    if ((whole != nullptr ? whole : sym.Name()) == name && seen.insert(sym.Name()).second)
      parts[whole != nullptr && sym.Has_attr(PART_KEY) ? sym.Attr(PART_KEY) : "item"].push_back(results[i]);
  }
  if (parts.contains("present") && parts["present"][0].At(0).integer == 0) return std::nullopt;
  if (parts.contains("rows"))
    return Rows_as_items(parts["rows"][0], parts.contains("shapes") ? parts["shapes"].data() : nullptr);
  return parts[parts.contains("map") ? "map" : "item"];
}

}  // namespace air::onnx
