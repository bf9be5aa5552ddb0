#pragma once

#include <exception>
#include <string_view>

namespace air::onnx {
struct WIRE_MISMATCH : std::exception {};
}  // namespace air::onnx

// protozero only asserts that a field has the wire type that is asked for.
#define protozero_assert(holds) \
  ((holds) ? void() : throw air::onnx::WIRE_MISMATCH())  // NOLINT(readability-identifier-naming)
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

// Protocol Buffers' wire format. The field numbers wherever this is used are those of onnx.proto.
namespace air::onnx {

using READER = protozero::pbf_reader;
using WRITER = protozero::pbf_writer;

inline READER Reader(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

inline std::string_view Bytes(READER& in) {
  const auto view = in.get_view();
  return {view.data(), view.size()};
}

inline void Add(WRITER& out, protozero::pbf_tag_type field, std::string_view bytes) {
  out.add_bytes(field, bytes.data(), bytes.size());
}

}  // namespace air::onnx
