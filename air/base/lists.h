#pragma once

#include <algorithm>
#include <functional>
#include <type_traits>
#include <vector>

namespace air {

// The results of a function, or of a member, for each item in order.
template <typename RANGE, typename FUNCTION>
auto Mapped(RANGE&& items, const FUNCTION& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (auto&& item : items) results.push_back(std::invoke(function, item));
  return results;
}

// The items that `keeps` accepts, in order.
template <typename T, typename KEEPS>
std::vector<T> Filtered(std::vector<T> items, const KEEPS& keeps) {
  std::erase_if(items, std::not_fn(keeps));
  return items;
}

// Two lists as one.
template <typename LIST>
LIST Joined(LIST first, const LIST& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <typename T>
void Sort_unique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace air
