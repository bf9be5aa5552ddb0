#pragma once

#include "air/tag/flow.h"

// The answers to tag queries, as doc/tags.md describes them.
namespace air::tag {

constexpr std::string_view TAGS_FORMAT = "airc-tags";
constexpr int TAGS_VERSION = 1;

enum class FORM : uint8_t { TEXT, JSON, DOT };

// `node_tags`, `tensor_tags` and `subgraph_info`, for these operations and what they read and make.
std::string Tags_json(const DATA_FLOW& flow, const std::vector<SOURCE_ID>& operations);

struct LINEAGE_REPORT {
  std::string subject;
  TENSOR_IDS start;
  std::optional<LINEAGE> upstream;
  std::optional<LINEAGE> downstream;
  bool is_by_module;
  SUBGRAPH inside = {};  // If the subject is a module. A drawing joins the two sides through it.
};
std::string Lineage_text(const DATA_FLOW& flow, const LINEAGE_REPORT& report, FORM form);

std::string Dependencies_text(const DATA_FLOW& flow, const std::vector<std::string>& modules,
                              const std::vector<DEPENDENCY>& edges, FORM form);

}  // namespace air::tag
