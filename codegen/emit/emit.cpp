#include "codegen/emit.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "air/base/file.h"
#include "air/base/text.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

namespace fs = std::filesystem;

// Each generated file says so in its first bytes.
bool Is_generated(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  const BLOB file = Within([&] { return path.string(); }, [&] { return BLOB::Map_file(path); });
  const std::string_view start = file.Text().substr(0, 80);
  return start.starts_with("AIRCWTS") || start.find("by airc") != std::string_view::npos ||
         start.find("airc-manifest") != std::string_view::npos;
}

void Check_replaceable(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error) && fs::file_size(path, error) > 0 && !Is_generated(path)) {
    Fail("{} was not written by airc, and would be replaced; move it, or choose another folder", path.string());
  }
}

std::string Makefile_text(const UNIT& unit, const std::string& source) {
  std::vector<size_t> parts(unit.Most_parts());
  std::iota(parts.begin(), parts.end(), 0);
  const std::string object_rule = parts.size() > 1 ? Named_prelude("Makefile.parts.in", unit.name)
                                                   : unit.name + ".o: @source @program.h\n\t$(COMPILE_MODEL) -o $@\n";
  std::string text = Named_prelude(unit.dialect.makefile, unit.name);
  for (const auto& [marker, value] : std::initializer_list<std::pair<std::string_view, std::string>>{
           {"@object\n", object_rule},
           {"@numbers", Join(parts, " ")},
           {"@linker", std::string(unit.dialect.part_linker)},
           {"@compiler", std::string(unit.mesh.Ranks() > 1 ? unit.dialect.mpi_compiler : "")},
           {"@libraries", Cuda_libraries(unit)},
           {"@arch", std::string(unit.target.architecture)},
           {"@source", source},
           {"@program", unit.name},
           {"@flags", Kernel_flags(unit.target)}})
    text = Replace_all(text, marker, value);
  return text;
}

}  // namespace

void Emit(GLOB_SCOPE& glob, const std::string& name, const std::string& folder) {
  const UNIT unit(glob, name);
  const std::string source = name + std::string(unit.dialect.source_suffix);
  std::vector<std::string> files = {name + ".h", source, name + ".json", "main.c", "Makefile"};
  for (int64_t shard = 0; shard < unit.mesh.Shards() && !unit.Spells_weights(); ++shard)
    files.push_back(unit.Weights_file(shard));
  for (const std::string& file : files) Check_replaceable(fs::path(folder) / file);
  STAGING staging(folder);

  std::vector<std::byte> spelt(unit.Spells_weights() ? static_cast<size_t>(unit.shards[0].weights_size) : 0);
  const CHECKSUMS checksums = spelt.empty() ? Write_weights(unit, staging) : CHECKSUMS{Fill_weights(unit, spelt)};
  staging.Write(name + ".h", Header_text(unit));
  staging.Write(source, Source_text(unit, checksums, Embedded_text(unit, spelt)));
  staging.Write(name + ".json", Manifest_text(unit, checksums));
  staging.Write("main.c", Main_text(unit));
  staging.Write("Makefile", Makefile_text(unit, source));
  staging.Commit();

  // What other options have left would not fit the new files.
  for (const char* suffix : {".c", ".cu", ".weights", ".c.weights"}) {
    const fs::path stale = fs::path(folder) / (name + suffix);
    std::error_code ignored;
    if (std::ranges::count(files, name + suffix) == 0 && Is_generated(stale)) fs::remove(stale, ignored);
  }
}

std::string Device_text(const UNIT& unit) {
  return Join(unit.dialect.device, "", [&](std::string_view file) { return "\n" + Named_prelude(file, unit.name); });
}

std::string Main_text(const UNIT& unit) {
  const auto part = [&](std::string_view file) { return Named_prelude(file, unit.name); };
  const std::string shared = Replace_all(part("program.h"), "/* @device */\n", Device_text(unit));
  const std::string own = unit.decoder
                              ? Replace_all(part("decoder_main.c"), "/* @generate */\n", "\n" + part("generate.h"))
                              : Replace_all(part("main.c"), "/* @npy */\n", "\n" + part("npy.c"));
  return Replace_all(own, "#include \"program.h\"\n", shared);
}

}  // namespace air::codegen
