#include "air/tokenizer/declared_tokens.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::tokenizer {
namespace {

// Tokens that the vocabulary lacks are numbered in this order.
constexpr std::array<const char*, 7> USUAL_ROLES = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                    "pad_token", "cls_token", "mask_token"};
constexpr const char* EXTRA_KEY = "extra_special_tokens";
constexpr const char* OLD_EXTRA_KEY = "additional_special_tokens";
// Marks an object that comes from special_tokens_map.json.
constexpr const char* FROM_MAP_KEY = "airc_from_map";

using NUMBERED_TOKENS = std::vector<std::pair<int64_t, PARSED_JSON>>;

std::string Content_of(const PARSED_JSON& token) {
  return token.is_string() ? token.get<std::string>() : Parse_added_token(token).content;
}

ADDED_TOKEN As_added(const PARSED_JSON& token) {
  return token.is_string() ? ADDED_TOKEN{.content = token, .is_special = true} : Parse_added_token(token);
}

bool Is_usual_role(const std::string& key) { return std::ranges::count(USUAL_ROLES, key) != 0; }

void Take_named_extras(PARSED_JSON& settings, PARSED_JSON& own) {
  if (!Member(settings, EXTRA_KEY).is_object()) return;
  own.update(settings[EXTRA_KEY]);
  settings.erase(EXTRA_KEY);
}

// Roles of the model's own, such as image_token, which special_tokens_map.json cannot override.
PARSED_JSON Take_own_roles(PARSED_JSON& settings) {
  PARSED_JSON own = PARSED_JSON::object();
  for (const auto& [key, value] : settings.items()) {
    if (key.ends_with("_token") && !Is_usual_role(key) && value.is_string()) own[key] = value;
  }
  for (const auto& entry : own.items()) settings.erase(entry.key());
  Take_named_extras(settings, own);
  const PARSED_JSON& specific = Member(settings, "model_specific_special_tokens");
  if (own.empty() && Is_truthy(specific)) own.update(specific);
  return own;
}

void Merge_map(PARSED_JSON& settings, const PARSED_JSON& map) {
  const auto special = [](PARSED_JSON token) {
    if (token.is_object()) token.update({{"special", true}, {"__type", "AddedToken"}, {FROM_MAP_KEY, true}});
    return token;
  };
  for (const auto& [key, value] : map.items()) {
    if (key.ends_with("_special_tokens") && value.is_array()) {
      if (key != EXTRA_KEY || !Is_truthy(settings[key])) settings[key] = PARSED_JSON::array();
      for (const PARSED_JSON& token : value) settings[key].push_back(special(token));
    } else {
      settings[key] = key.ends_with("_token") ? special(value) : value;
    }
  }
}

NUMBERED_TOKENS Older_listed_tokens(const TOKENIZER_FILES& files, const PARSED_JSON& settings) {
  std::vector<PARSED_JSON> declared(Member(settings, EXTRA_KEY).begin(), Member(settings, EXTRA_KEY).end());
  for (const char* role : USUAL_ROLES) declared.push_back(Member(settings, role));
  // transformers overlooks those that tokenizer_config.json gives as objects.
  std::set<std::string> special;
  for (const PARSED_JSON& token : declared) {
    if (token.is_string() || token.contains(FROM_MAP_KEY)) special.insert(Content_of(token));
  }
  NUMBERED_TOKENS listed;
  std::set<int64_t> numbers;
  for (const auto& [text, number] : files.added_tokens.items()) {
    if (!numbers.insert(number.get<int64_t>()).second) Fail("added_tokens.json gives two tokens one number");
    const bool is_special = special.contains(text);
    listed.emplace_back(number, PARSED_JSON{{"content", text}, {"special", is_special}, {"normalized", !is_special}});
  }
  for (const PARSED_JSON& token : Member(files.tokenizer, "added_tokens")) listed.emplace_back(token.at("id"), token);
  return listed;
}

NUMBERED_TOKENS Listed_tokens(const PARSED_JSON& decoder) {
  NUMBERED_TOKENS listed;
  for (const auto& [key, token] : decoder.get_ref<const PARSED_JSON::object_t&>()) {
    const char* const end = key.data() + key.size();
    if (key.empty() || std::from_chars(key.data(), end, listed.emplace_back(0, token).first).ptr != end)
      Fail("the key {} of added_tokens_decoder is not a number", Quote(key));
  }
  std::ranges::stable_sort(listed, {}, &NUMBERED_TOKENS::value_type::first);
  return listed;
}

}  // namespace

DECLARED_TOKENS::DECLARED_TOKENS(const TOKENIZER_FILES& files, const TOKENIZER_CLASS* kind)
    : _resets_special_tokens(kind != nullptr && kind->resets_special_tokens) {
  PARSED_JSON settings = files.config;
  if (settings.contains(OLD_EXTRA_KEY) && !Is_truthy(Member(settings, EXTRA_KEY))) {
    settings[EXTRA_KEY] = settings[OLD_EXTRA_KEY];
    settings.erase(OLD_EXTRA_KEY);
  }
  PARSED_JSON own = Take_own_roles(settings);
  Merge_map(settings, files.special_tokens_map);
  Take_named_extras(settings, own);

  std::map<int64_t, PARSED_JSON> by_number;
  std::map<std::string, PARSED_JSON> by_content;
  for (const auto& [number, token] : settings.contains("added_tokens_decoder")
                                         ? Listed_tokens(settings["added_tokens_decoder"])
                                         : Older_listed_tokens(files, settings))
    by_number[number] = by_content[Content_of(token)] = token;
  for (const auto& entry : by_number) _listed.push_back(entry.second);

  for (const char* role : USUAL_ROLES) Name(role, nullptr, true);
  if (const PARSED_JSON& padding = Member(files.tokenizer, "padding"); Is_truthy(padding))
    Name("pad_token", padding.at("pad_token"), true);
  for (const auto& [role, content] : kind == nullptr ? TOKENIZER_CLASS::ROLES() : kind->defaults)
    Name(role, content.empty() ? PARSED_JSON() : PARSED_JSON(content), true);
  for (const auto& [key, value] : settings.items()) {
    if (Is_usual_role(key)) {
      // A role's token has the options with which it is listed.
      const auto listed = value.is_null() ? by_content.end() : by_content.find(Content_of(value));
      Name(key, listed == by_content.end() ? value : listed->second, true);
    } else if (key.ends_with("_token")) {
      Name(key, value.is_string() || Member(value, "__type") == "AddedToken" ? value : PARSED_JSON(), false);
    }
  }
  for (const auto& [role, token] : own.items()) Name(role, token, false);
  std::erase_if(_roles, [](const ROLE& role) { return role.token.is_null(); });

  const PARSED_JSON& extra = Member(settings, settings.contains(EXTRA_KEY) ? EXTRA_KEY : OLD_EXTRA_KEY);
  if (!extra.is_null() && !extra.is_array()) Fail("{} is neither a list nor an object", EXTRA_KEY);
  _extra.assign(extra.begin(), extra.end());
}

void DECLARED_TOKENS::Name(const std::string& role, const PARSED_JSON& token, bool has_known_place) {
  constexpr size_t MAX_ROLES = 1024;
  const auto found = std::ranges::find(_roles, role, &ROLE::name);
  if (found != _roles.end()) {
    found->token = token;
    return;
  }
  if (_roles.size() == MAX_ROLES) Fail("it names more than {} roles of tokens", MAX_ROLES);
  _roles.push_back({role, token, has_known_place});
}

void DECLARED_TOKENS::Add_to(ADDED_TOKENS& added, const VOCABULARY& vocabulary) const {
  std::set<std::string> named;
  for (const ROLE& role : _roles) named.insert(Content_of(role.token));
  const auto add = [&](PARSED_JSON token) {
    if (token.is_object() && named.contains(Content_of(token))) token["special"] = true;
    added.Add(As_added(token), vocabulary);
  };
  std::ranges::for_each(_listed, add);

  const ADDED_TOKENS known = added;
  std::set<PARSED_JSON> seen;
  std::set<std::string> unordered;
  for (const ROLE& role : _roles) {
    const std::string content = Content_of(role.token);
    if (known.Find(content) || !seen.insert(role.token).second) continue;
    if (!role.has_known_place && !added.Find(content) && !vocabulary.Find(content)) unordered.insert(content);
    add(role.token);
  }
  if (unordered.size() > 1) Fail("no file gives a number to the special tokens {}", Join(unordered, ", ", Printable));
  for (const PARSED_JSON& token : _extra) {
    if (!known.Find(Content_of(token)) && seen.insert(token).second) add(token);
  }
  if (!_resets_special_tokens) return;
  for (const ROLE& role : _roles) add(Content_of(role.token));
  for (const PARSED_JSON& token : _extra) add(Content_of(token));
}

PARSED_JSON DECLARED_TOKENS::Content_of_role(const std::string& role) const {
  const auto found = std::ranges::find(_roles, role, &ROLE::name);
  return found == _roles.end() ? PARSED_JSON() : PARSED_JSON(Content_of(found->token));
}

}  // namespace air::tokenizer
