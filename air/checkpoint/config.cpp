#include "air/checkpoint/config.h"

#include <cmath>
#include <limits>

#include "air/base/blob.h"
#include "air/base/diagnostic.h"
#include "air/base/json.h"
#include "air/base/text.h"

namespace air::checkpoint {

namespace {

// How transformers itself saves NaN and the infinities. A null in their place would select the default.
constexpr std::string_view NOT_FINITE = R"({"__float__": "NaN"})";

std::string Value_text(const PARSED_JSON& value) {
  constexpr size_t MAX_LENGTH = 80;
  if (value.contains("__float__")) return "NaN or infinity";
  if (value.is_structured()) return fmt::format("this {}", value.type_name());
  return Printable(value.dump().substr(0, MAX_LENGTH));
}

bool Is_finite_f32(const PARSED_JSON& value) {
  return value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<float>::max();
}

}  // namespace

CONFIG CONFIG::Read(const std::string& path) {
  auto json = std::make_shared<const PARSED_JSON>(Parse_json(BLOB::Map_file(path).Text(), NOT_FINITE));
  if (!json->is_object()) Fail("it is not a JSON object");
  return {std::move(json), ""};
}

const PARSED_JSON* CONFIG::Find(const char* key) const {
  for (const PARSED_JSON* object : {_json.get(), _base.get()}) {
    if (object != nullptr && object->contains(key)) return (*object)[key].is_null() ? nullptr : &(*object)[key];
  }
  return nullptr;
}

bool CONFIG::Is_null(const char* key) const { return _json && _json->contains(key) && !Has(key); }
bool CONFIG::Is_empty() const { return !_json || _json->empty(); }

std::vector<std::string> CONFIG::Keys() const {
  std::vector<std::string> keys;
  if (Is_empty()) return keys;
  for (const auto& entry : _json->items()) keys.push_back(entry.key());
  return keys;
}

bool CONFIG::Is_active(const char* key, std::optional<double> neutral) const {
  const PARSED_JSON* value = Find(key);
  if (value == nullptr) return false;
  if (value->is_boolean()) return value->get<bool>();
  if (value->is_number()) return value->get<double>() != neutral;
  return !value->is_array() || !value->empty();
}

bool CONFIG::Is_below(const char* key, int64_t limit) const {
  const PARSED_JSON* value = Find(key);
  return value != nullptr && value->is_number() && *value > 0 && *value < limit;
}

std::string CONFIG::Assignment(const char* key) const {
  const PARSED_JSON* value = Find(key);
  return value == nullptr || value->is_structured() ? key : fmt::format("{}={}", key, Value_text(*value));
}

void CONFIG::Refuse(const char* key, std::string_view wanted) const {
  const PARSED_JSON* value = Find(key);
  if (value == nullptr) Fail("{}{} is missing", _prefix, key);
  Fail("{}{} must be {}, not {}", _prefix, key, wanted, Value_text(*value));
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
  if (value == nullptr || !Is_finite_f32(*value) || (may_be_zero ? *value < 0 : *value <= 0))
    Refuse(key, "a positive number that is finite in f32");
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
  return List<double>(key, "finite positive numbers",
                      [](const PARSED_JSON& item) { return Is_finite_f32(item) && item > 0; });
}

std::vector<std::string> CONFIG::Texts(const char* key) const {
  return List<std::string>(key, "strings", [](const PARSED_JSON& item) { return item.is_string(); });
}

CONFIG CONFIG::Child(const char* key) const {
  const PARSED_JSON* value = Find(key);
  if (value != nullptr && !value->is_object()) Refuse(key, "an object");
  return {std::shared_ptr<const PARSED_JSON>(_json, value), _prefix + key + "."};
}

CONFIG CONFIG::Over(const CONFIG& base) const {
  if (Is_empty()) return base;
  CONFIG merged = *this;
  merged._base = base._json;
  return merged;
}

}  // namespace air::checkpoint
