#pragma once

#include "air/ir/builder.h"

namespace air {

// How far a pass may combine nodes. It is a property of the program.
enum class FUSION_SCOPE : uint8_t { MODEL, MODULE, OPERATION };
void Limit_fusion(GLOB_SCOPE& glob, FUSION_SCOPE scope);

// What a rule sees: a node of the old function, and where the nodes before it went in the new one.
class MATCH {
 public:
  explicit MATCH(const FUNC_SCOPE& old);

  NODE_PTR Node() const { return _node; }
  // The replacement of an earlier old node.
  NODE_PTR Image(NODE_PTR old) const { return _image[old.Id()]; }
  NODES Images(NODES old) const;
  // How many distinct live nodes use an old node.
  int Users(NODE_PTR old) const { return _users[old.Id()]; }
  // Whether the node's replacement may take over the work of an old node, within the program's FUSION_SCOPE.
  bool May_absorb(NODE_PTR old) const;

 private:
  friend class REWRITER;

  FUSION_SCOPE _scope;
  NODE_PTR _node;
  ID_MAP<NODE_ID, NODE_PTR> _image;
  ID_MAP<NODE_ID, int> _users;
  ID_MAP<NODE_ID, NODE_ID> _first_user;
  ID_MAP<NODE_ID, bool> _is_live;
};

// Builds a new function from an old one, node by node, and keeps the origins whole so that no pass has to:
//   - what a rule builds has the attributes of the node that it replaces;
//   - a node that the new function no longer needs gives its attributes to its first user, and to no other, so a
//     shared value does not spread its tags;
//   - an operation that is then in no origin is recorded as dead, folded or an identity, and its other
//     attributes stay with its value.
class REWRITER {
 public:
  using RULE = std::function<std::optional<NODE_PTR>(const MATCH&)>;

  explicit REWRITER(const FUNC_SCOPE& old);
  // The function to give the builder.
  FUNC_SCOPE& Target() { return _target; }
  // Calls `rule` for each live node in order. A node for which it returns nothing is copied.
  FUNC_SCOPE Run(BUILDER& build, const RULE& rule);

 private:
  void Pass_on_origins();

  const FUNC_SCOPE* _old;
  FUNC_SCOPE _target;
  MATCH _match;
  ID_MAP<NODE_ID, NODES> _made;
};

// Records as removed, for `reason`, each source operation of `origins` that no node of `func` still names.
void Record_removals(const FUNC_SCOPE& func, std::span<const ORIGIN_ID> origins, REMOVAL reason);

// Whether no node names a dimension.
bool Is_static(const FUNC_SCOPE& func);
// Which nodes are computed from constants alone.
ID_MAP<NODE_ID, bool> Constant_nodes(const FUNC_SCOPE& func);

// `rule(match, build)` returns the replacement of `match.Node()`, or nothing.
template <typename BUILDER_TYPE = BUILDER, typename RULE>
FUNC_SCOPE Rewrite_with(const FUNC_SCOPE& func, const RULE& rule) {
  REWRITER rewriter(func);
  BUILDER_TYPE build(rewriter.Target());
  return rewriter.Run(build, [&](const MATCH& match) { return rule(match, build); });
}

}  // namespace air
