#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace air::checkpoint {

// An object of a JSON configuration. A key that is null counts as absent, and one of the wrong type is an error that
// names it. So is NaN or an infinity.
class CONFIG {
 public:
  static CONFIG Read(const std::string& path);

  bool Has(const char* key) const { return Find(key) != nullptr; }
  bool Is_null(const char* key) const;
  bool Is_empty() const;
  std::vector<std::string> Keys() const;
  // Whether the key has a value other than false, an empty list and `neutral`.
  bool Is_active(const char* key, std::optional<double> neutral = {}) const;
  // Whether the key is a positive number that is less than `limit`.
  bool Is_below(const char* key, int64_t limit) const;
  // "key=value" for a message, or only the key if its value is a list or an object.
  std::string Assignment(const char* key) const;

  // From 1 to 2^24, unless `least` says otherwise. Without `absent`, the key is required.
  int64_t Size(const char* key, std::optional<int64_t> absent = {}, int64_t least = 1) const;
  // Finite in f32, and positive unless `may_be_zero`.
  double Real(const char* key, std::optional<double> absent = {}, bool may_be_zero = false) const;
  bool Flag(const char* key, bool absent) const;
  std::string Text(const char* key, std::optional<std::string> absent = {}) const;
  // These are empty if the key is absent. A single value is a list of one.
  std::vector<int64_t> Integers(const char* key) const;
  std::vector<double> Reals(const char* key) const;
  std::vector<std::string> Texts(const char* key) const;
  CONFIG Child(const char* key) const;
  // This object, with `base` for the keys that it lacks.
  CONFIG Over(const CONFIG& base) const;

 private:
  CONFIG(std::shared_ptr<const nlohmann::json> json, std::string prefix)
      : _json(std::move(json)), _prefix(std::move(prefix)) {}

  const nlohmann::json* Find(const char* key) const;
  [[noreturn]] void Refuse(const char* key, std::string_view wanted) const;
  template <typename T, typename FITS>
  std::vector<T> List(const char* key, std::string_view wanted, const FITS& fits) const;

  std::shared_ptr<const nlohmann::json> _json;
  std::string _prefix;
  std::shared_ptr<const nlohmann::json> _base;
};

// What a checkpoint asks of transformers' generate(). Settings are listed as `key=value`, without the neutral ones.
struct GENERATION_CONFIG {
  // generation_config.json, or else config.json, where older checkpoints keep the settings.
  std::string file;
  // Those of both files, sorted.
  std::vector<int64_t> end_tokens;
  // They change the tokens, and airc has nothing like them.
  std::vector<std::string> unsupported;
  // airc has these, but takes them from its caller.
  std::vector<std::string> left_to_caller;
};

GENERATION_CONFIG Read_generation_config(const std::string& folder, const CONFIG& config, int64_t vocabulary);

}  // namespace air::checkpoint
