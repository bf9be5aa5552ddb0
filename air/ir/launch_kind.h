#pragma once

#include "air/ir/node.h"

namespace air {

// What a launch does, as reports and the rules of a dag see it. Files, `LAUNCH::kind` and `EXCHANGE::kind` hold the
// name.
enum class LAUNCH_KIND : uint8_t {
  OTHER,  // A name that airc does not give.
  LINEAR,
  CONV,
  LM_HEAD,
  EXPERT_FFN,
  ATTENTION,
  SOFTMAX,
  NORM,
  REDUCE,
  EMBEDDING,
  ACTIVATION,
  ELEMENTWISE,
  ASSIGN,    // A scatter into a mutable.
  TRANSFER,  // A copy from one device to another.
  KV_WRITE,  // A scatter into a state.
  // The kinds of an EXCHANGE.
  ALL_REDUCE,
  ALL_GATHER,
  SCATTER,
  GATHER,
  SEND,
  RECV,
};

std::string_view Name_of(LAUNCH_KIND kind);
LAUNCH_KIND Kind_named(std::string_view name);
// Of a launch or an exchange. Any other node is OTHER.
LAUNCH_KIND Kind_of(NODE_PTR node);
inline bool Is_exchange(LAUNCH_KIND kind) { return kind >= LAUNCH_KIND::ALL_REDUCE; }
// Between two ranks, where the other exchanges are among all the ranks of an axis.
inline bool Is_point_to_point(LAUNCH_KIND kind) { return kind == LAUNCH_KIND::SEND || kind == LAUNCH_KIND::RECV; }

}  // namespace air
