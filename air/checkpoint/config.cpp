#include "air/checkpoint/config.h"

#include <algorithm>
#include <cmath>

#include "air/base/diagnostic.h"
#include "air/base/json.h"
#include "air/base/text.h"

namespace air::checkpoint {

CONFIG CONFIG::Read(const std::string& path) {
  auto json = std::make_shared<const PARSED_JSON>(Read_json(path));
  if (!json->is_object()) Fail("it is not a JSON object");
  return {std::move(json), ""};
}

const PARSED_JSON* CONFIG::Find(const char* key) const {
  return _json && _json->contains(key) && !(*_json)[key].is_null() ? &(*_json)[key] : nullptr;
}

bool CONFIG::Is_null(const char* key) const { return _json && _json->contains(key) && !Has(key); }
bool CONFIG::Is_empty() const { return !_json || _json->empty(); }

void CONFIG::Refuse(const char* key, std::string_view wanted) const {
  const PARSED_JSON* value = Find(key);
  if (value == nullptr) Fail("{}{} is missing", _prefix, key);
  const std::string found = value->is_structured() ? fmt::format("this {}", value->type_name()) : value->dump();
  Fail("{}{} must be {}, not {}", _prefix, key, wanted, Printable(found.substr(0, 80)));
}

int64_t CONFIG::Size(const char* key, std::optional<int64_t> absent, int64_t least) const {
  constexpr int64_t LIMIT = int64_t{1} << 24U;
  const PARSED_JSON* value = Find(key);
  if (value == nullptr && absent) return *absent;
  const double number = value != nullptr && value->is_number() ? value->get<double>() : NAN;
  if (number != std::floor(number) || number < static_cast<double>(least) || number > LIMIT)
    Refuse(key, fmt::format("a whole number from {} to {}", least, LIMIT));
  return static_cast<int64_t>(number);
}

double CONFIG::Real(const char* key, std::optional<double> absent, bool may_be_zero) const {
  const PARSED_JSON* value = Find(key);
  if (value == nullptr && absent) return *absent;
  if (value == nullptr || !value->is_number() || (may_be_zero ? *value < 0 : *value <= 0))
    Refuse(key, "a positive number");
  return value->get<double>();
}

bool CONFIG::Flag(const char* key, bool absent) const {
  const PARSED_JSON* value = Find(key);
  if (value != nullptr && !value->is_boolean()) Refuse(key, "true or false");
  return value == nullptr ? absent : value->get<bool>();
}

std::string CONFIG::Text(const char* key, std::optional<std::string> absent) const {
  const PARSED_JSON* value = Find(key);
  if (value == nullptr && absent) return *absent;
  if (value == nullptr || !value->is_string()) Refuse(key, "a string");
  return value->get<std::string>();
}

template <typename T, typename FITS>
std::vector<T> CONFIG::List(const char* key, std::string_view wanted, const FITS& fits) const {
  std::vector<T> items;
  if (!Has(key)) return items;
  if (Find(key)->is_object()) Refuse(key, wanted);
  for (const PARSED_JSON& item : *Find(key)) {
    if (!fits(item)) Refuse(key, wanted);
    items.push_back(item.get<T>());
  }
  return items;
}

std::vector<int64_t> CONFIG::Integers(const char* key) const {
  return List<int64_t>(key, "whole numbers", [](const PARSED_JSON& item) { return item.is_number_integer(); });
}

std::vector<double> CONFIG::Reals(const char* key) const {
  return List<double>(key, "positive numbers", [](const PARSED_JSON& item) { return item.is_number() && item > 0; });
}

std::vector<std::string> CONFIG::Texts(const char* key) const {
  return List<std::string>(key, "strings", [](const PARSED_JSON& item) { return item.is_string(); });
}

CONFIG CONFIG::Child(const char* key) const {
  const PARSED_JSON* value = Find(key);
  if (value != nullptr && !value->is_object()) Refuse(key, "an object");
  return {std::shared_ptr<const PARSED_JSON>(_json, value), _prefix + key + "."};
}

}  // namespace air::checkpoint
