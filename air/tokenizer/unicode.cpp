#include "air/tokenizer/unicode.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <map>

#include "air/base/diagnostic.h"

static_assert(U_ICU_VERSION_MAJOR_NUM >= 70, "airc needs an ICU that has Unicode 14");

namespace air::tokenizer {
namespace {

constexpr int CATEGORIES_FROM_ICU = 14;
constexpr int NFC_VERSION = 9;

// What Unicode 15 and 16 added or changed, which Debian 12's ICU does not all have; and U+0295, which 17 changed.
const std::map<std::string_view, std::vector<std::array<char32_t, 2>>> LATER_CATEGORIES = {
    // clang-format off
    {"Cf", {{0x13439, 0x1343F}}},
    {"Ll", {{0x295, 0x295}, {0x1C8A, 0x1C8A}, {0xA7CD, 0xA7CD}, {0xA7DB, 0xA7DB}, {0x10D70, 0x10D85},
            {0x1DF25, 0x1DF2A}}},
    {"Lm", {{0x10D4E, 0x10D4E}, {0x10D6F, 0x10D6F}, {0x16D40, 0x16D42}, {0x16D6B, 0x16D6C}, {0x1E030, 0x1E06D},
            {0x1E4EB, 0x1E4EB}}},
    {"Lo", {{0x105C0, 0x105F3}, {0x10D4A, 0x10D4D}, {0x10D4F, 0x10D4F}, {0x10EC2, 0x10EC4}, {0x1123F, 0x11240},
            {0x11380, 0x11389}, {0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113B7},
            {0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0}, {0x11F02, 0x11F02}, {0x11F04, 0x11F10},
            {0x11F12, 0x11F33}, {0x1342F, 0x1342F}, {0x13441, 0x13446}, {0x13460, 0x143FA}, {0x16100, 0x1611D},
            {0x16D43, 0x16D6A}, {0x18CFF, 0x18CFF}, {0x1B132, 0x1B132}, {0x1B155, 0x1B155}, {0x1E4D0, 0x1E4EA},
            {0x1E5D0, 0x1E5ED}, {0x1E5F0, 0x1E5F0}, {0x2B739, 0x2B739}, {0x2EBF0, 0x2EE5D}, {0x31350, 0x323AF}}},
    {"Lu", {{0x1C89, 0x1C89}, {0xA7CB, 0xA7CC}, {0xA7DA, 0xA7DA}, {0xA7DC, 0xA7DC}, {0x10D50, 0x10D65}}},
    {"Mc", {{0xCF3, 0xCF3}, {0x113B8, 0x113BA}, {0x113C2, 0x113C2}, {0x113C5, 0x113C5}, {0x113C7, 0x113CA},
            {0x113CC, 0x113CD}, {0x113CF, 0x113CF}, {0x1171E, 0x1171E}, {0x11F03, 0x11F03}, {0x11F34, 0x11F35},
            {0x11F3E, 0x11F3F}, {0x11F41, 0x11F41}, {0x1612A, 0x1612C}}},
    {"Mn", {{0x897, 0x897}, {0xECE, 0xECE}, {0x10D69, 0x10D6D}, {0x10EFC, 0x10EFF}, {0x11241, 0x11241},
            {0x113BB, 0x113C0}, {0x113CE, 0x113CE}, {0x113D0, 0x113D0}, {0x113D2, 0x113D2}, {0x113E1, 0x113E2},
            {0x11F00, 0x11F01}, {0x11F36, 0x11F3A}, {0x11F40, 0x11F40}, {0x11F42, 0x11F42}, {0x11F5A, 0x11F5A},
            {0x13440, 0x13440}, {0x13447, 0x13455}, {0x1611E, 0x16129}, {0x1612D, 0x1612F}, {0x1E08F, 0x1E08F},
            {0x1E4EC, 0x1E4EF}, {0x1E5EE, 0x1E5EF}}},
    {"Nd", {{0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x11F50, 0x11F59}, {0x16130, 0x16139},
            {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9}, {0x1E4F0, 0x1E4F9}, {0x1E5F1, 0x1E5FA}}},
    {"No", {{0x1D2C0, 0x1D2D3}}},
    {"Pd", {{0x10D6E, 0x10D6E}}},
    {"Po", {{0x1B4E, 0x1B4F}, {0x1B7F, 0x1B7F}, {0x113D4, 0x113D5}, {0x113D7, 0x113D8}, {0x11B00, 0x11B09},
            {0x11BE1, 0x11BE1}, {0x11F43, 0x11F4F}, {0x16D6D, 0x16D6F}, {0x1E5FF, 0x1E5FF}}},
    {"Sm", {{0x10D8E, 0x10D8F}}},
    {"So", {{0x2427, 0x2429}, {0x2FFC, 0x2FFF}, {0x31E4, 0x31E5}, {0x31EF, 0x31EF}, {0x1CC00, 0x1CCEF},
            {0x1CD00, 0x1CEB3}, {0x1F6DC, 0x1F6DC}, {0x1F774, 0x1F776}, {0x1F77B, 0x1F77F}, {0x1F7D9, 0x1F7D9},
            {0x1F8B2, 0x1F8BB}, {0x1F8C0, 0x1F8C1}, {0x1FA75, 0x1FA77}, {0x1FA87, 0x1FA89}, {0x1FA8F, 0x1FA8F},
            {0x1FAAD, 0x1FAAF}, {0x1FABB, 0x1FABF}, {0x1FAC6, 0x1FAC6}, {0x1FACE, 0x1FACF}, {0x1FADA, 0x1FADC},
            {0x1FADF, 0x1FADF}, {0x1FAE8, 0x1FAE9}, {0x1FAF7, 0x1FAF8}, {0x1FBCB, 0x1FBEF}}},
    // clang-format on
};

bool Is_in_version(char32_t code, int major) {
  UVersionInfo age;
  u_charAge(static_cast<UChar32>(code), age);
  return age[0] != 0 && age[0] <= major;
}

const char* Category_name(int category) {
  return u_getPropertyValueName(UCHAR_GENERAL_CATEGORY, category, U_SHORT_PROPERTY_NAME);
}

std::array<CODE_SET, U_CHAR_CATEGORY_COUNT> All_categories() {
  std::vector<uint8_t> categories(CODE_POINT_COUNT, U_UNASSIGNED);
  for (char32_t code = 0; code < CODE_POINT_COUNT; ++code) {
    const auto category = static_cast<uint8_t>(u_charType(static_cast<UChar32>(code)));
    if (category != U_UNASSIGNED && Is_in_version(code, CATEGORIES_FROM_ICU)) categories[code] = category;
  }
  for (const auto& [name, ranges] : LATER_CATEGORIES) {
    const auto category =
        static_cast<uint8_t>(u_getPropertyValueEnum(UCHAR_GENERAL_CATEGORY, std::string(name).c_str()));
    for (const auto& [first, last] : ranges) std::fill(&categories[first], &categories[last + 1], category);
  }
  std::array<CODE_SET, U_CHAR_CATEGORY_COUNT> sets;
  for (char32_t code = 0; code < CODE_POINT_COUNT; ++code) sets.at(categories[code]).Append(code);
  return sets;
}

// `get` is unorm2_getDecomposition or its like. Empty if there is none.
template <typename GET>
std::vector<uint32_t> Parts(const GET& get, const UNormalizer2* nfc, char32_t code) {
  std::array<UChar, 16> units{};
  UErrorCode error = U_ZERO_ERROR;
  const int32_t length = get(nfc, static_cast<UChar32>(code), units.data(), units.size(), &error);
  std::vector<uint32_t> parts;
  for (int32_t at = 0; at < length;) {
    UChar32 part = 0;
    U16_NEXT_UNSAFE(units.data(), at, part);
    parts.push_back(static_cast<uint32_t>(part));
  }
  return parts;
}

}  // namespace

CODE_SET CODE_SET::operator|(const CODE_SET& other) const {
  std::vector<char32_t> all;
  std::ranges::set_union(_edges, other._edges, std::back_inserter(all));
  CODE_SET both;
  for (const char32_t edge : all) {
    if ((Has(edge) || other.Has(edge)) != (both._edges.size() % 2 == 1)) both._edges.push_back(edge);
  }
  return both;
}

CODE_SET CODE_SET::operator~() const {
  CODE_SET rest;
  std::ranges::set_symmetric_difference(_edges, std::array{char32_t{0}, CODE_POINT_COUNT},
                                        std::back_inserter(rest._edges));
  return rest;
}

bool CODE_SET::Has(char32_t code) const { return (std::ranges::upper_bound(_edges, code) - _edges.begin()) % 2 == 1; }

void CODE_SET::Append(char32_t code) {
  if (_edges.empty() || _edges.back() != code) _edges.insert(_edges.end(), 2, code);
  ++_edges.back();
}

std::optional<CODE_SET> Category(std::string_view name) {
  static const std::array SETS = All_categories();
  std::optional<CODE_SET> found;
  for (size_t i = 0; i < SETS.size() && !name.empty(); ++i) {
    if (std::string_view(Category_name(static_cast<int>(i))).starts_with(name))
      found = found.value_or(CODE_SET()) | SETS[i];
  }
  return found;
}

CODE_SET White_space() { return Category("Z").value() | CODE_SET('\t', '\r') | CODE_SET(0x85); }

CODE_SET Word_characters() {
  // The joiners, and the letters in circles and squares.
  CODE_SET set = CODE_SET(0x200C, 0x200D) | CODE_SET(0x24B6, 0x24E9) | CODE_SET(0x1F130, 0x1F149) |
                 CODE_SET(0x1F150, 0x1F169) | CODE_SET(0x1F170, 0x1F189);
  for (const char* name : {"L", "M", "Nd", "Nl", "Pc"}) set = set | Category(name).value();
  return set;
}

CODE_SET Numerals() { return Category("N").value() | CODE_SET(0x11DE0, 0x11DE9) | CODE_SET(0x16FF4, 0x16FF6); }

// Unicode never changes how a character that it has is normalised, so leaving out the later ones gives an old version.
NFC_DATA Nfc_data() {
  constexpr char32_t END = 0x30000;
  UErrorCode error = U_ZERO_ERROR;
  const UNormalizer2* const nfc = unorm2_getNFCInstance(&error);
  if (U_FAILURE(error) != 0) Fail("ICU has no data for NFC: {}", u_errorName(error));
  NFC_DATA data;
  for (char32_t code = 0; code < END; ++code) {
    const bool is_syllable = code >= 0xAC00 && code <= 0xD7A3;
    if (is_syllable || !Is_in_version(code, NFC_VERSION)) continue;
    if (const uint8_t combining_class = unorm2_getCombiningClass(nfc, static_cast<UChar32>(code)))
      data.classes.push_back({code, combining_class});
    std::vector<uint32_t> parts = Parts(unorm2_getDecomposition, nfc, code);
    if (parts.empty()) continue;
    parts.resize(4);
    data.decompositions.push_back({code, parts[0], parts[1], parts[2], parts[3]});
    if (u_hasBinaryProperty(static_cast<UChar32>(code), UCHAR_FULL_COMPOSITION_EXCLUSION) != 0) continue;
    const std::vector<uint32_t> pair = Parts(unorm2_getRawDecomposition, nfc, code);
    data.compositions.push_back({pair.at(0), pair.at(1), code});
  }
  std::ranges::sort(data.compositions);
  return data;
}

std::u32string Code_points(std::string_view text) {
  std::u32string codes;
  const auto* const bytes = reinterpret_cast<const uint8_t*>(text.data());
  for (size_t at = 0; at < text.size();) {
    UChar32 code = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): within ICU's macro
    U8_NEXT_OR_FFFD(bytes, at, text.size(), code);
    codes += static_cast<char32_t>(code);
  }
  return codes;
}

std::string Utf8(std::u32string_view codes) {
  std::string text(U8_MAX_LENGTH * codes.size(), '\0');
  auto* const bytes = reinterpret_cast<uint8_t*>(text.data());
  size_t length = 0;
  for (const char32_t code : codes) U8_APPEND_UNSAFE(bytes, length, code);
  text.resize(length);
  return text;
}

}  // namespace air::tokenizer
