#include "codegen/tokenizer/tables.h"

#include <algorithm>
#include <utility>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/tokenizer/automaton.h"
#include "codegen/emit/tokenizer_code.h"

namespace air::codegen {
namespace {

using tokenizer::ADDED_TOKEN;
using tokenizer::AUTOMATON;
using tokenizer::CODE_SET;
using tokenizer::PATTERN;
using tokenizer::STEP;

const unsigned char* Unsigned(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.data()); }

uint32_t Split_rule(const STEP& step) {
  uint32_t rule = 0;
  for (uint32_t spans = 0; spans < 4; ++spans) {
    const bool was_match = (spans / 2 == 1) != step.is_inverted;
    const bool is_match = (spans % 2 == 1) != step.is_inverted;
    const bool joins = (step.behavior == STEP::BEHAVIOR::CONTIGUOUS && was_match == is_match) ||
                       (step.behavior == STEP::BEHAVIOR::MERGED_WITH_PREVIOUS && !was_match && is_match) ||
                       (step.behavior == STEP::BEHAVIOR::MERGED_WITH_NEXT && was_match && !is_match);
    if (joins) rule |= 1U << spans;
    if (step.behavior == STEP::BEHAVIOR::REMOVED && is_match) rule |= 1U << (airc_rule_drops + spans % 2);
  }
  return rule;
}

AUTOMATON Automaton_of(const STEP& step) {
  constexpr size_t MAX_SHOWN = 200;
  if (step.kind == STEP::KIND::SPLIT_NUMERALS) return AUTOMATON(PATTERN::Of(tokenizer::Numerals()));
  return Within(
      [&] { return "the pattern " + Printable(step.text.substr(0, MAX_SHOWN)); },
      [&] {
        return AUTOMATON(step.kind == STEP::KIND::SPLIT_TEXT ? PATTERN::Literal(step.text) : PATTERN::Parse(step.text));
      });
}

// No step makes more than growth * (length + extra) bytes of a text.
struct TEXT_BOUND {
  explicit TEXT_BOUND(const tokenizer::PIPELINE& pipeline) {
    constexpr size_t MAX_GROWTH = 256;
    bool is_split = false;
    bool has_own_ascii = true;  // Each ASCII character is still one byte of the text, or was counted as one.
    for (const STEP& step : Joined(pipeline.normalizer, pipeline.pre_tokenizer)) {
      if (step.Splits()) {
        is_split = true;
      } else if (step.kind == STEP::KIND::NFC) {
        has_own_ascii = false;
      } else if (step.kind == STEP::KIND::REPLACE) {
        if (!has_own_ascii || step.text.size() > 1 || step.replacement.size() > 3)
          growth *= (step.replacement.size() + step.text.size() - 1) / step.text.size();
        has_own_ascii &= step.replacement == tokenizer::METASPACE;
      } else if (is_split) {
        growth *= 1 + step.text.size();
        has_own_ascii = false;
      } else {
        extra += step.text.size();
      }
      if (growth > MAX_GROWTH) Fail("its steps may make a text more than {} times as long", MAX_GROWTH);
    }
  }

  size_t growth = 3;  // An invalid byte becomes U+FFFD. NFC, which comes first, at most triples what was valid.
  size_t extra = 1;
};

class TABLE_WRITER {
 public:
  explicit TABLE_WRITER(const tokenizer::DESCRIPTION& description)
      : _description(description), _pipeline(description.pipeline) {}

  // Later tables are made by running the C code on the earlier ones.
  std::vector<uint32_t> Write() {
    const TEXT_BOUND bound(_pipeline);
    Set(airc_at_layout, AIRC_TABLES_LAYOUT);
    Set(airc_at_growth, bound.growth);
    Set(airc_at_extra, bound.extra);
    Set(airc_at_before, List(_pipeline.before));
    Set(airc_at_after, List(_pipeline.after));
    Write_unicode();
    Set(airc_at_normalizer, Steps(_pipeline.normalizer));
    Set(airc_at_pre_tokenizer, Steps(_pipeline.pre_tokenizer));
    const std::vector<ADDED_TOKEN> added = Write_added_tokens();
    Write_texts(added);
    Write_symbols();
    Write_merges();
    Write_whole_words();
    return std::move(_words);
  }

 private:
  using KEYS = std::vector<std::pair<std::string, uint32_t>>;
  using RANGES = std::vector<std::array<uint32_t, 2>>;

  uint32_t End() const {
    constexpr size_t MAX_WORDS = size_t{1} << 26U;
    if (_words.size() > MAX_WORDS) Fail("its tables take more than {} bytes", 4 * MAX_WORDS);
    return static_cast<uint32_t>(_words.size());
  }
  void Set(size_t at, size_t value) { _words[at] = static_cast<uint32_t>(value); }
  void Put(size_t value) { _words.push_back(static_cast<uint32_t>(value)); }
  template <size_t N>
  void Put(const std::array<uint32_t, N>& row) {
    _words.insert(_words.end(), row.begin(), row.end());
  }

  // Each of these appends a table, and gives its position.
  template <typename ROW>
  uint32_t List(const std::vector<ROW>& rows) {
    const uint32_t start = End();
    Put(rows.size());
    for (const ROW& row : rows) Put(row);
    return start;
  }

  uint32_t String(const std::string& text) {
    const uint32_t start = End();
    Put(text.size());
    _words.resize(_words.size() + (text.size() + 3) / 4);
    std::ranges::copy(text, reinterpret_cast<char*>(&_words[start] + 1));
    return start;
  }

  uint32_t Map(RANGES ranges) {
    const uint32_t start = End();
    ranges.erase(std::unique(ranges.begin(), ranges.end(), [](auto a, auto b) { return a[1] == b[1]; }), ranges.end());
    for (uint32_t code = 0; code < 128; ++code)
      Put(std::ranges::upper_bound(ranges, code, {}, [](auto range) { return range[0]; })[-1][1]);
    List(ranges);
    return start;
  }

  uint32_t Trie(KEYS keys) {
    struct NODE {
      size_t first, end, depth;  // It stands for the first `depth` bytes of these keys.
    };
    std::ranges::sort(keys);
    const auto twice = std::ranges::adjacent_find(keys, {}, &KEYS::value_type::first);
    if (twice != keys.end()) Fail("two tokens stand for {}", Quote(twice->first));
    const uint32_t start = End();
    std::vector<NODE> nodes = {{0, keys.size(), 0}};
    for (size_t i = 0; i < nodes.size(); ++i) {
      auto [first, end, depth] = nodes[i];
      Put(start + 3 * nodes.size());
      Put(depth == 0 ? 0 : Unsigned(keys[first].first)[depth - 1]);
      Put(first < end && keys[first].first.size() == depth ? keys[first++].second : AIRC_ABSENT);
      for (size_t next = first; first < end; first = next) {
        while (next < end && keys[next].first[depth] == keys[first].first[depth]) ++next;
        nodes.push_back({first, next, depth + 1});
      }
    }
    Put(End());  // Where the last node's children end.
    return start;
  }

  uint32_t Automaton(const AUTOMATON& automaton) {
    const uint32_t map = Map(automaton.classes);
    const uint32_t start = End();
    const uint32_t mark_bytes = (automaton.mark_count + 7) / 8;
    Set(airc_at_mark_bytes, std::max(_words[airc_at_mark_bytes], mark_bytes));
    Put(std::array{map, mark_bytes});
    for (const AUTOMATON::STATE& state : automaton.states) {
      Put(state.mark.value_or(AIRC_ABSENT));
      for (const AUTOMATON::MOVE& move : state.moves) {
        const size_t next = move.next ? start + 2 + *move.next * (1 + state.moves.size()) : 0;
        Put(2 * next + (move.accepts ? 1 : 0));
      }
    }
    return start;
  }

  uint32_t Steps(const std::vector<STEP>& steps) {
    return List(Mapped(steps, [&](const STEP& step) -> std::array<uint32_t, 3> {
      switch (step.kind) {
        case STEP::KIND::NFC: return {airc_step_compose};
        case STEP::KIND::REPLACE: return {airc_step_replace, String(step.text), String(step.replacement)};
        case STEP::KIND::PREPEND: return {airc_step_prepend, String(step.text)};
        case STEP::KIND::PREFIX: return {airc_step_prefix, String(step.text)};
        case STEP::KIND::PREFIX_FIRST: return {airc_step_prefix_first, String(step.text)};
        default: return {airc_step_split, Automaton(Automaton_of(step)), Split_rule(step)};
      }
    }));
  }

  void Write_unicode() {
    const bool has_nfc = std::ranges::count(_pipeline.normalizer, STEP::KIND::NFC, &STEP::kind) != 0;
    const tokenizer::NFC_DATA nfc = has_nfc ? tokenizer::Nfc_data() : tokenizer::NFC_DATA();
    Set(airc_at_decompositions, List(nfc.decompositions));
    Set(airc_at_compositions, List(nfc.compositions));
    const CODE_SET spaces = tokenizer::White_space();
    const CODE_SET words = tokenizer::Word_characters();
    std::map<uint32_t, uint32_t> classes = {{0, 0}};  // Has each code point at which a property may change.
    for (const char32_t edge : Joined(spaces.Edges(), words.Edges())) classes[edge] = 0;
    for (const auto& [code, combining_class] : nfc.classes) {
      classes[code] = combining_class;
      classes[code + 1] = 0;
    }
    Set(airc_at_properties, Map(Mapped(classes, [&](const auto& entry) {
          const int flags = (spaces.Has(entry.first) ? airc_is_space : 0) + (words.Has(entry.first) ? airc_is_word : 0);
          return std::array{entry.first, entry.second + static_cast<uint32_t>(flags)};
        })));
  }

  std::string Normalised(const std::string& text) const {
    std::vector<unsigned char> scratch(airc_scratch_size(As_tables(_words), text.size()));
    const airc_encoder encoder = airc_new_encoder(As_tables(_words), text.size(), scratch.data(), nullptr, 0);
    return {encoder.normal, encoder.normal + airc_normalise(&encoder, Unsigned(text), text.size())};
  }

  // Gives all tokens by number, with the content that the decoder gets.
  std::vector<ADDED_TOKEN> Write_added_tokens() {
    std::vector<ADDED_TOKEN> tokens;
    const auto slot = [&](uint32_t number) -> ADDED_TOKEN& {
      tokens.resize(std::max<size_t>(tokens.size(), number + 1));
      return tokens[number];
    };
    for (const auto& [content, number] : _description.vocabulary.numbers) {
      if (!std::exchange(slot(number).content, content).empty()) Fail("two tokens have the number {}", number);
    }
    KEYS given;
    KEYS normal;
    for (const auto& [number, token] : _description.added.By_number()) {
      ADDED_TOKEN& own = slot(number) = token;
      if (token.is_normalized) own.content = Normalised(token.content);
      const int flags = (token.is_special ? airc_added_special : 0) + (token.is_single_word ? airc_added_word : 0) +
                        (token.strips_left ? airc_added_lstrip : 0) + (token.strips_right ? airc_added_rstrip : 0);
      (token.is_normalized ? normal : given)
          .emplace_back(own.content, number << uint32_t{airc_added_bits} | static_cast<uint32_t>(flags));
    }
    Set(airc_at_added, Trie(std::move(given)));
    Set(airc_at_added_normal, Trie(std::move(normal)));
    return tokens;
  }

  void Write_texts(const std::vector<ADDED_TOKEN>& tokens) {
    const tokenizer::DECODING& decoding = _description.decoding;
    Set(airc_at_token_count, tokens.size());
    Set(airc_at_replaces_bytes, decoding.is_byte_level ? 0 : 1);
    constexpr std::array BLANKS = {airc_keep_blanks, airc_drop_first_blank, airc_drop_blanks_of_first_token};
    Set(airc_at_leading_blank, BLANKS.at(static_cast<size_t>(decoding.leading_blank)));
    Set(airc_at_texts, End());
    const size_t first_byte = 4 * (End() + tokens.size() + 2);  // Past the offsets and the string's length.
    std::string all;
    for (const ADDED_TOKEN& token : tokens) {
      const std::string text = decoding.Text_of(token.content);
      Set(airc_at_longest_text, std::max<size_t>(_words[airc_at_longest_text], text.size()));
      Put(2 * (first_byte + all.size()) + (token.is_special ? 1 : 0));
      all += text;
    }
    Put(2 * (first_byte + all.size()));
    String(all);
  }

  void Write_symbols() {
    const tokenizer::VOCABULARY& vocabulary = _description.vocabulary;
    const std::optional<uint32_t> unknown = _pipeline.unknown ? vocabulary.Find(*_pipeline.unknown) : std::nullopt;
    if (!_description.Covers_all_text()) {
      if (_pipeline.unknown && !unknown)
        Fail("the unknown token {} is not in the vocabulary", Quote(*_pipeline.unknown));
      if (_pipeline.is_byte_level && _pipeline.has_byte_fallback) Fail("it has a byte fallback at the byte level");
    }
    Set(airc_at_unknown, unknown.value_or(AIRC_ABSENT));
    Set(airc_at_fuses_unknown, _pipeline.fuses_unknown ? 1 : 0);
    Set(airc_at_bytes, End());
    for (const std::optional<uint32_t> token : _description.Byte_tokens()) Put(token.value_or(AIRC_ABSENT));
    if (_pipeline.is_byte_level) return;
    KEYS characters;
    for (const auto& [token, number] : vocabulary.numbers) {
      if (token.size() <= 4 && tokenizer::Code_points(token).size() == 1) characters.emplace_back(token, number);
    }
    Set(airc_at_characters, Trie(std::move(characters)));
  }

  void Write_merges() {
    const auto& merges = _description.vocabulary.merges;
    std::vector<std::array<uint32_t, 4>> rows;
    rows.reserve(merges.size());
    for (uint32_t rank = 0; rank < merges.size(); ++rank)
      rows.push_back({merges[rank].left, merges[rank].right, rank, merges[rank].result});
    std::ranges::sort(rows);
    const uint32_t starts = End();
    const uint32_t count = _words[airc_at_token_count];
    Set(airc_at_merges, starts);
    _words.resize(_words.size() + count + 1);
    auto row = rows.begin();
    for (uint32_t left = 0; left <= count; ++left) {
      Set(starts + left, End());
      for (; row != rows.end() && (*row)[0] == left; ++row) {
        // Of a pair that is listed twice, the later rank counts.
        const bool is_repeated = row + 1 != rows.end() && row[1][0] == left && row[1][1] == (*row)[1];
        if (!is_repeated) Put(std::array{(*row)[1], (*row)[2], (*row)[3]});
      }
    }
  }

  // With ignore_merges, a word that is a token is that token. Only those that the merges do not reach need an entry.
  void Write_whole_words() {
    Set(airc_at_whole_words, Trie({}));
    if (!_pipeline.ignores_merges) return;
    KEYS words;
    std::vector<uint32_t> work(airc_words_per_symbol * tokenizer::MAX_TOKEN_BYTES);
    for (const auto& [token, number] : _description.vocabulary.numbers) {
      const std::string word = _pipeline.is_byte_level ? tokenizer::Bytes_of(token).value_or("") : token;
      if (word.empty()) continue;
      if (airc_encode_word(As_tables(_words), Unsigned(word), word.size(), work.data()) != 1 || work[0] != number)
        words.emplace_back(word, number);
    }
    Set(airc_at_whole_words, Trie(std::move(words)));
  }

  const tokenizer::DESCRIPTION& _description;
  const tokenizer::PIPELINE& _pipeline;
  std::vector<uint32_t> _words = std::vector<uint32_t>(airc_header_words);
};

}  // namespace

std::vector<uint32_t> Tokenizer_tables(const tokenizer::DESCRIPTION& description) {
  return TABLE_WRITER(description).Write();
}

}  // namespace air::codegen
