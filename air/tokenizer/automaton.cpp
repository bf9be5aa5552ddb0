#include "air/tokenizer/automaton.h"

#include <algorithm>
#include <map>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"

namespace air::tokenizer {
namespace {

void Check_limit(size_t count, size_t limit, std::string_view of) {
  if (count > limit) Fail("it needs more than {} {}", limit, of);
}

// Thompson's construction. Node 0 is the match.
class NFA {
 public:
  using THREADS = std::vector<uint32_t>;  // Nodes, the preferred one first.
  using MEMBERSHIP = std::vector<bool>;   // Of a character, in each of the sets.

  explicit NFA(const PATTERN& pattern) : _start(Add(pattern, 0)) {}

  uint32_t Start() const { return _start; }
  const std::vector<CODE_SET>& Sets() const { return _sets; }

  // The threads after a character, and whether one matched before it. That ends all which it is preferred to.
  std::pair<THREADS, bool> Step(const THREADS& threads, const MEMBERSHIP& is_in) const {
    THREADS after;
    std::vector<bool> is_seen(_nodes.size());
    for (THREADS pending(threads.rbegin(), threads.rend()); !pending.empty();) {
      const uint32_t index = pending.back();
      pending.pop_back();
      if (index == 0) return {after, true};
      if (is_seen[index]) continue;
      is_seen[index] = true;
      const NODE& node = _nodes[index];
      if (node.kind == PATTERN::KIND::CHOICE) {
        pending.insert(pending.end(), {node.other, node.next});
      } else if (is_in[node.other] != (node.kind == PATTERN::KIND::NOT_AHEAD)) {
        (node.kind == PATTERN::KIND::CHARACTER ? after : pending).push_back(node.next);
      }
    }
    return {after, false};
  }

 private:
  struct NODE {
    PATTERN::KIND kind;
    uint32_t next;
    uint32_t other;  // A choice's second node, or else a set.
  };

  uint32_t Add(NODE node) {
    Check_limit(_nodes.size(), 2048, "nodes");
    _nodes.push_back(node);
    return static_cast<uint32_t>(_nodes.size() - 1);
  }

  uint32_t Add_repeat(const PATTERN& pattern, uint32_t next) {
    const auto choice = [&](uint32_t again) {
      return pattern.is_lazy ? NODE{PATTERN::KIND::CHOICE, next, again} : NODE{PATTERN::KIND::CHOICE, again, next};
    };
    uint32_t first = next;
    if (pattern.most == PATTERN::UNBOUNDED) {
      first = Add(NODE{});
      const uint32_t body = Add(pattern.parts[0], first);
      _nodes[first] = choice(body);
    }
    for (int i = pattern.least; i < pattern.most; ++i) first = Add(choice(Add(pattern.parts[0], first)));
    for (int i = 0; i < pattern.least; ++i) first = Add(pattern.parts[0], first);
    return first;
  }

  // Gives the node that matches the pattern and goes on at `next`.
  uint32_t Add(const PATTERN& pattern, uint32_t next) {
    const std::vector<PATTERN>& parts = pattern.parts;
    if (pattern.kind == PATTERN::KIND::REPEAT) return Add_repeat(pattern, next);
    if (pattern.kind == PATTERN::KIND::SEQUENCE) {
      for (size_t i = parts.size(); i-- > 0;) next = Add(parts[i], next);
      return next;
    }
    if (pattern.kind == PATTERN::KIND::CHOICE) {
      uint32_t rest = Add(parts.back(), next);
      for (size_t i = parts.size() - 1; i-- > 0;) rest = Add({PATTERN::KIND::CHOICE, Add(parts[i], next), rest});
      return rest;
    }
    const auto set = static_cast<uint32_t>(std::ranges::find(_sets, pattern.set) - _sets.begin());
    if (set == _sets.size()) _sets.push_back(pattern.set);
    return Add({pattern.kind, next, set});
  }

  std::vector<NODE> _nodes = {NODE{}};
  std::vector<CODE_SET> _sets;
  uint32_t _start;
};

// Gives the number of `item` in `items`, to which it adds a new one.
template <typename T>
uint32_t Numbered(const T& item, std::vector<T>& items, std::map<T, uint32_t>& numbers) {
  const auto [entry, is_new] = numbers.emplace(item, items.size());
  if (is_new) items.push_back(item);
  return entry->second;
}

// Whether moves that accept nothing lead from the state back to it.
bool Is_on_idle_loop(const std::vector<AUTOMATON::STATE>& states, uint32_t state) {
  std::vector<bool> is_seen(states.size());
  for (std::vector<uint32_t> pending = {state}; !pending.empty() && !is_seen[state];) {
    const uint32_t from = pending.back();
    pending.pop_back();
    for (const AUTOMATON::MOVE& move : states[from].moves) {
      if (!move.next || move.accepts || is_seen[*move.next]) continue;
      is_seen[*move.next] = true;
      pending.push_back(*move.next);
    }
  }
  return is_seen[state];
}

}  // namespace

AUTOMATON::AUTOMATON(const PATTERN& pattern) {
  if (pattern.May_be_empty()) Fail("it may match an empty text");
  const NFA nfa(pattern);

  // Characters that are in the same sets are one class.
  std::vector<char32_t> edges = {0};
  for (const CODE_SET& set : nfa.Sets()) edges.insert(edges.end(), set.Edges().begin(), set.Edges().end());
  Sort_unique(edges);
  std::vector<NFA::MEMBERSHIP> columns;
  std::map<NFA::MEMBERSHIP, uint32_t> column_numbers;
  for (const char32_t edge : edges) {
    const auto is_in = Mapped(nfa.Sets(), [&](const CODE_SET& set) { return set.Has(edge); });
    classes.push_back({edge, Numbered(is_in, columns, column_numbers)});
    Check_limit(columns.size(), 256, "classes of characters");
  }
  columns.emplace(columns.begin(), nfa.Sets().size());  // The end of the text is in no set.

  std::vector<NFA::THREADS> threads;
  std::map<NFA::THREADS, uint32_t> state_numbers;
  Numbered({nfa.Start()}, threads, state_numbers);
  while (states.size() < threads.size()) {
    Check_limit(threads.size(), 1024, "states");
    states.push_back({Mapped(columns, [&](const NFA::MEMBERSHIP& is_in) {
      const auto [after, accepts] = nfa.Step(threads[states.size()], is_in);
      return MOVE{after.empty() ? std::nullopt : std::optional(Numbered(after, threads, state_numbers)), accepts};
    })});
  }
  for (uint32_t state = 0; state < states.size(); ++state) {
    if (Is_on_idle_loop(states, state)) states[state].mark = mark_count++;
  }
  Check_limit(mark_count, 64, "states on loops");
}

}  // namespace air::tokenizer
