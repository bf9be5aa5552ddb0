#include "codegen/emit.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>

#include "air/base/file.h"
#include "air/base/text.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"
#include "codegen/emit/variants_text.h"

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

std::string Makefile_text(const UNITS& units, const std::string& source) {
  const UNIT& unit = Lead_of(units);
  std::vector<size_t> parts(Most_parts(units));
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
           {"@flags", Kernel_flags(unit.variant_prefix.empty() ? unit.target : Find_target("generic"))}})
    text = Replace_all(text, marker, value);
  return text;
}

// Writes all but the weights that have files of their own, which `staging` has. `spelt` are those that stand in the
// source.
void Write_library(const UNITS& units, const CHECKSUMS& checksums, std::span<const std::byte> spelt, STAGING& staging,
                   const std::string& folder) {
  const UNIT& unit = Lead_of(units);
  const std::string& name = unit.name;
  const std::string source = name + std::string(unit.dialect.source_suffix);
  std::vector<std::string> files = {name + ".h", source, name + ".json", "main.c", "Makefile"};
  if (!unit.dialect.loader.empty()) files.push_back(name + ".js");
  for (int64_t shard = 0; shard < unit.mesh.Shards() && spelt.empty(); ++shard)
    files.push_back(unit.Weights_file(shard));
  for (const std::string& file : files) Check_replaceable(fs::path(folder) / file);

  staging.Write(name + ".h", Header_text(units));
  staging.Write(source, Source_text(units, checksums, Embedded_text(unit, spelt)));
  staging.Write(name + ".json", Manifest_text(units, checksums));
  staging.Write("main.c", Main_text(unit));
  staging.Write("Makefile", Makefile_text(units, source));
  if (!unit.dialect.loader.empty()) staging.Write(name + ".js", Named_prelude(unit.dialect.loader, name));
  staging.Commit();

  // What other options have left would not fit the new files.
  for (const char* suffix : {".c", ".cu", ".weights", ".c.weights", ".js"}) {
    const fs::path stale = fs::path(folder) / (name + suffix);
    std::error_code ignored;
    if (std::ranges::count(files, name + suffix) == 0 && Is_generated(stale)) fs::remove(stale, ignored);
  }
}

// One library has one cache, whichever kernels run.
void Check_same_state(const UNIT& a, const UNIT& b) {
  const auto layout = [](const UNIT& unit) {
    const auto place = [](NODE_PTR state) {
      return fmt::format("{} {}", state.Type().Text(), state.As<STATE>().offset);
    };
    const std::vector<std::string> places = Mapped(unit.entry.Nodes(OPCODE::STATE), place);
    return std::set(places.begin(), places.end());
  };
  if (layout(a) != layout(b))
    Fail("its state is laid out differently for {} and {}, so each needs a library of its own", a.target.name,
         b.target.name);
}

std::vector<UNIT> Variants_of(const std::vector<GLOB_SCOPE*>& programs, const std::string& name) {
  std::vector<UNIT> variants;
  for (GLOB_SCOPE* program : programs) {
    UNIT unit(*program, name);
    if (unit.mesh.Ranks() > 1 || unit.is_profiled) Fail("several ranks, and --profile, need a single --cpu");
    if (!variants.empty()) Check_same_state(variants[0], unit);
    if (variants.empty() || !Adds_nothing(unit, variants.back())) variants.push_back(std::move(unit));
  }
  std::ranges::for_each(variants, &UNIT::Become_variant);
  return variants;
}

}  // namespace

void Emit(GLOB_SCOPE& glob, const std::string& name, const std::string& folder) {
  const UNIT unit(glob, name);
  STAGING staging(folder);
  std::vector<std::byte> spelt(unit.Spells_weights() ? static_cast<size_t>(unit.shards[0].weights_size) : 0);
  const CHECKSUMS checksums = spelt.empty() ? Write_weights(unit, staging) : CHECKSUMS{Fill_weights(unit, spelt)};
  Write_library({&unit}, checksums, spelt, staging, folder);
}

void Emit_variants(const std::vector<GLOB_SCOPE*>& programs, const std::string& name, const std::string& folder) {
  std::vector<UNIT> variants = Variants_of(programs, name);
  const UNITS units = Mapped(variants, [](const UNIT& unit) { return &unit; });
  const UNIT& unit = Lead_of(units);
  STAGING staging(folder);
  // Whether embedded weights are few enough to spell out is known only once they are merged.
  std::vector<std::byte> held = Weights_header(unit, 0, 0);
  std::optional<OUTPUT_FILE> file;
  const auto open_file = [&] { file.emplace(staging.Add(unit.Weights_file(0))).Write(std::exchange(held, {})); };
  if (!unit.embeds_weights) open_file();
  const uint64_t checksum = Merge_weights(variants, [&](std::span<const std::byte> bytes) {
    file ? file->Write(bytes) : static_cast<void>(held.insert(held.end(), bytes.begin(), bytes.end()));
  });
  if (!file && !unit.Spells_weights()) open_file();
  if (file) {
    file->Rewind();
    file->Write(Weights_header(unit, 0, checksum));
    file->Close();
  } else {
    std::ranges::copy(Weights_header(unit, 0, checksum), held.begin());
  }
  Write_library(units, {checksum}, held, staging, folder);
}

std::string Device_text(const UNIT& unit) {
  return Join(unit.dialect.device, "", [&](std::string_view file) { return "\n" + Named_prelude(file, unit.name); });
}

std::string Main_text(const UNIT& unit) {
  const auto part = [&](std::string_view file) { return Named_prelude(file, unit.name); };
  if (!unit.dialect.loader.empty()) return part("wasm_main.c");
  const std::string shared = Replace_all(part("program.h"), "/* @device */\n", Device_text(unit));
  const std::string own = unit.decoder
                              ? Replace_all(part("decoder_main.c"), "/* @generate */\n", "\n" + part("generate.h"))
                              : Replace_all(part("main.c"), "/* @npy */\n", "\n" + part("npy.c"));
  return Replace_all(own, "#include \"program.h\"\n", shared);
}

}  // namespace air::codegen
