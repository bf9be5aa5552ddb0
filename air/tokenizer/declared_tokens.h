#pragma once

#include "air/tokenizer/classes.h"

namespace air::tokenizer {

// The JSON files beside a model's weights. One that is absent is an empty object.
struct TOKENIZER_FILES {
  PARSED_JSON tokenizer;
  PARSED_JSON config;  // tokenizer_config.json
  // Only a checkpoint from before added_tokens_decoder has these read.
  PARSED_JSON special_tokens_map = PARSED_JSON::object();
  PARSED_JSON added_tokens = PARSED_JSON::object();
};

// A checkpoint's added and special tokens, as transformers gathers them. The Python package has the same in
// _tokenizer.py. A token is a string, which is special, or an object with a content and options.
class DECLARED_TOKENS {
 public:
  DECLARED_TOKENS(const TOKENIZER_FILES& files, const TOKENIZER_CLASS* kind);

  void Add_to(ADDED_TOKENS& added, const VOCABULARY& vocabulary) const;
  // The content of "bos_token" or its like, or null.
  PARSED_JSON Content_of_role(const std::string& role) const;

 private:
  struct ROLE {
    std::string name;
    PARSED_JSON token;
    bool has_known_place;  // The order of an object's keys is lost when it is read.
  };

  void Name(const std::string& role, const PARSED_JSON& token, bool has_known_place);

  std::vector<PARSED_JSON> _listed;  // By number.
  std::vector<ROLE> _roles;
  std::vector<PARSED_JSON> _extra;
  bool _resets_special_tokens;
};

}  // namespace air::tokenizer
