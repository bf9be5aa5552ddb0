#include "air/ir/mesh.h"

#include <algorithm>

#include "air/ir/scope.h"

namespace air {
namespace {

constexpr std::string_view MESH_KEY = "airc_mesh";

}  // namespace

std::string_view Name_of(STRATEGY strategy) {
  constexpr std::array<std::string_view, 5> NAMES = {"tp", "sp", "ep", "pp", "dp"};
  return NAMES[static_cast<size_t>(strategy)];
}

MESH MESH::Of(GLOB_SCOPE& glob) {
  MESH mesh;
  if (!glob.Entry_sym().Has_attr(MESH_KEY)) return mesh;
  const auto degrees = glob.Entry_sym().Attr_array<int64_t>(MESH_KEY);
  if (degrees.size() != mesh.degrees.size()) Fail("{} must have a degree for each of tp, sp, ep, pp and dp", MESH_KEY);
  std::ranges::copy(degrees, mesh.degrees.begin());
  mesh.Check();
  return mesh;
}

void MESH::Record(GLOB_SCOPE& glob) const {
  Check();
  glob.Entry_sym().Set_attr_array<int64_t>(MESH_KEY, degrees);
}

void MESH::Check() const {
  if (std::ranges::min(degrees) < 1) Fail("each degree of parallelism must be at least 1");
  if (std::ranges::max(degrees) > MAX_RANKS || Ranks() > MAX_RANKS)
    Fail("{} needs more than {} devices, which is the limit", Text(), MAX_RANKS);
}

int64_t MESH::Stride(STRATEGY strategy) const {
  int64_t stride = 1;
  for (size_t axis = 0; axis < static_cast<size_t>(strategy); ++axis) stride *= degrees[axis];
  return stride;
}

std::string MESH::Text() const {
  std::string text;
  for (const STRATEGY strategy : STRATEGIES) {
    if ((*this)[strategy] != 1)
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", Name_of(strategy), (*this)[strategy]);
  }
  return text.empty() ? "one device" : text;
}

int64_t Cut(int64_t total, int64_t parts, int64_t unit, int64_t place) {
  const int64_t units = (total + unit - 1) / unit;
  return std::min(total, unit * (place * (units / parts) + std::min(place, units % parts)));
}

}  // namespace air
