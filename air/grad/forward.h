#pragma once

#include "air/grad/activity.h"
#include "air/tensor/builder.h"

namespace air::grad {

// A copy of the function that is differentiated, with what a backward pass may need of it: each value from before it
// is overwritten, and what each round of a repeat started from. What no backward pass reads is removed afterwards.
//
// Nothing else of a round is kept. The backward pass runs it again, just before it goes through it in reverse.
class FORWARD {
 public:
  FORWARD(const FUNC_SCOPE& source, TENSOR_BUILDER& build, const ACTIVITY& activity)
      : _source(source), _build(build), _activity(activity), _repeats(source) {}

  // Has `image` stand for a node, which is then not copied.
  void Replace(NODE_PTR node, NODE_PTR image);
  void Copy_all() { Copy(0, _source.Size()); }
  // Copies one round of a repeat again, and calls `reverse` while its nodes have those images.
  void Replay(NODE_PTR repeat, EXPR round, const std::function<void()>& reverse);

  // An image has the node's body but for its sizes, and so its operands are in the same order.
  NODE_PTR Image(NODE_PTR node) const { return _images[node.Id()]; }
  // An image, or a copy of it if it is overwritten.
  NODE_PTR Saved(NODE_PTR image) const { return _snapshots[image.Id()] ? _snapshots[image.Id()] : image; }
  // Of a layer norm's rows. The normalised axes have size 1.
  NODE_PTR Inverse_deviation(NODE_PTR norm) const { return _deviations[norm.Id()]; }
  // How many a repeat has run.
  EXPR Rounds(NODE_PTR repeat) const;

  // A splice of an image that reads saved values, and only where the guard holds.
  SPLICE Splice(BODY_BUILDER& into, NODE_PTR image, const EXPRS& guard = {}) const;

 private:
  void Copy(size_t first, size_t end);
  void Copy_node(NODE_PTR node);
  void Copy_repeat(NODE_PTR repeat);
  // The mutables and scatters from before a repeat that it overwrites.
  NODES Carried(NODE_PTR repeat) const;
  void Snapshot(NODE_PTR image);

  // In the dimensions of the round that is replayed.
  EXPR Resized(EXPR size) const;
  TYPE_PTR Resized(TYPE_PTR type) const;
  const FUNC_SCOPE& Resized(const FUNC_SCOPE& body) const;
  FIELDS Resized_fields(NODE_PTR node, const FUNC_SCOPE& into) const;

  const FUNC_SCOPE& _source;
  TENSOR_BUILDER& _build;
  const ACTIVITY& _activity;
  REPEATS _repeats;
  bool _is_replaying = false;
  ID_MAP<DIM_ID, EXPR> _dims;
  ID_MAP<NODE_ID, bool> _is_replaced;
  ID_MAP<NODE_ID, NODE_PTR> _images, _deviations;
  ID_MAP<NODE_ID, NODES> _stacks;        // Of a repeat: for each carried value, a row from each round.
  ID_MAP<NODE_ID, NODE_PTR> _snapshots;  // By the image's ID.
};

}  // namespace air::grad
