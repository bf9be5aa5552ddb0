#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "air/tensor/read.h"
#include "codegen/lower.h"
#include "test/support/program.h"

namespace air::test {
namespace {

// A file holds "; passes: a,b", perhaps "; cpu: name", a program, this line, and the passes' output as comments.
// AIRC_UPDATE_EXPECTED=1 rewrites that output.
constexpr std::string_view EXPECTED_LINE = "; expected:\n";
constexpr const char* FOLDER = AIRC_TEST_DIR "/files/";

std::vector<std::string> File_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(FOLDER)) {
    if (entry.path().extension() == ".air") names.push_back(entry.path().stem());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string Path_of(const std::string& name) { return FOLDER + name + ".air"; }

std::string Text_of(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(Path_of(name)).rdbuf();
  return text.str();
}

// Empty if the file has no such line.
std::string Setting(const std::string& text, const std::string& key) {
  const std::string label = "; " + key + ": ";
  const size_t line = text.find(label);
  if (line == std::string::npos) return "";
  return text.substr(line + label.size(), text.find('\n', line) - line - label.size());
}

std::string As_comments(const std::string& text) {
  std::istringstream lines(text);
  std::string comments;
  for (std::string line; std::getline(lines, line);) comments += (line.empty() ? ";" : "; ") + line + "\n";
  return comments;
}

using AIR_FILE = testing::TestWithParam<std::string>;

TEST_P(AIR_FILE, PassesPrintWhatTheFileExpects) {
  const std::string text = Text_of(GetParam());
  const std::string input = text.substr(0, text.find(EXPECTED_LINE));
  ASSERT_TRUE(input.starts_with("; passes: "));
  const std::string cpu = Setting(input, "cpu");
  const PROGRAM program = Parse_air(input, Path_of(GetParam()));
  Run_passes(*program, Setting(input, "passes"), cpu.empty() ? "generic" : cpu);
  const std::string printed = Print_air(*program);
  EXPECT_EQ(Print_air(*Parse_air(printed, "printed.air")), printed);

  const std::string output = std::string(EXPECTED_LINE) + As_comments(printed);
  const char* update = std::getenv("AIRC_UPDATE_EXPECTED");
  if (update != nullptr && std::string_view(update) == "1") {
    EXPECT_TRUE(std::ofstream(Path_of(GetParam())) << input << output << std::flush);
  } else {
    EXPECT_EQ(output, text.substr(input.size())) << "If the change is right, run with AIRC_UPDATE_EXPECTED=1.";
  }
}

INSTANTIATE_TEST_SUITE_P(Files, AIR_FILE, testing::ValuesIn(File_names()), [](const auto& file) { return file.param; });

TEST(AirFiles, EveryPassIsTheLastOfSomeFile) {
  const std::vector<std::string> names = File_names();
  for (const std::string_view pass : codegen::Pass_names()) {
    const auto ends_with_pass = [&](const std::string& name) {
      return ("," + Setting(Text_of(name), "passes")).ends_with("," + std::string(pass));
    };
    EXPECT_TRUE(std::ranges::any_of(names, ends_with_pass)) << pass;
  }
}

}  // namespace
}  // namespace air::test
