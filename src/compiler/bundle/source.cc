#include "compiler/bundle/source.h"

#include <fmt/format.h>

#include <map>

#include "kernels/interface/kernel.h"

namespace kiln::bundle {
namespace {

// The guards, macros, types and members have the names that Glow's headers give them.
constexpr const char* kHeader = R"(/* The bundle {bundle}, as `kiln bundle` wrote it. */

#ifndef _GLOW_BUNDLE_{prefix}_H
#define _GLOW_BUNDLE_{prefix}_H

#include <stdint.h>

#ifndef _GLOW_BUNDLE_COMMON_DEFS
#define _GLOW_BUNDLE_COMMON_DEFS

#define GLOW_SUCCESS 0
#define GLOW_MEM_ALIGN(size) __attribute__((aligned(size)))
#define GLOW_GET_ADDR(base, offset) ((uint8_t*)(base) + (offset))

/* An input or an output. */
typedef struct SymbolTableEntry {{
  const char* name;
  uint64_t offset; /* In bytes, from mutableWeight. */
  uint64_t size;   /* In elements. */
  char kind;       /* Always 1, for mutable. */
}} SymbolTableEntry;

typedef struct BundleConfig {{
  uint64_t constantWeightVarsMemSize;
  uint64_t mutableWeightVarsMemSize;
  uint64_t activationsMemSize;
  uint64_t alignment;
  uint64_t numSymbols;
  const SymbolTableEntry* symbolTable;
}} BundleConfig;

#endif

/* The regions' sizes and their alignment, in bytes. */
#define {prefix}_CONSTANT_MEM_SIZE {constant_bytes}
#define {prefix}_MUTABLE_MEM_SIZE {mutable_bytes}
#define {prefix}_ACTIVATIONS_MEM_SIZE {activation_bytes}
#define {prefix}_MEM_ALIGN {alignment}

/* Where each tensor lies in mutableWeight, in bytes. */
{offsets}
#ifdef __cplusplus
extern "C" {{
#endif

/* The same facts, as data. */
extern BundleConfig {bundle}_config;

/* Runs the model. constantWeight holds {bundle}.weights.bin, and is only read. activations is
   scratch. Threads may call it at once, each with its own mutableWeight and activations. */
int {entry}(uint8_t* constantWeight, uint8_t* mutableWeight, uint8_t* activations);

/* How many threads share each later run. At first it is 1, the caller alone. */
int {bundle}_set_threads(int threads);

/* Those two return GLOW_SUCCESS if they succeed. This is the cause of the calling thread's latest
   failure. */
const char* {bundle}_error(void);

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr const char* kSource = R"(
namespace kiln {{
struct BundleImage {{
  const void* executable;
  const long (*places)[2];
  const char* const* kernels;
  const long (*copies)[5];
  long copy_count;
  unsigned long weights_checksum;
}};
int run_bundle(const BundleImage&, unsigned char*, unsigned char*, unsigned char*) noexcept;
int set_bundle_threads(int) noexcept;
const char* bundle_error() noexcept;

asm(".pushsection .rodata\n.balign 8\n.globl _kiln_executable\n.hidden _kiln_executable\n"
    "_kiln_executable: .incbin \"{executable}\"\n.popsection");
extern const char executable asm("_kiln_executable");
{declarations}
const long places[][2] = {{{places}{{}}}};
const char* const kernels[] = {{{kernels}nullptr}};
const long copies[][5] = {{{copies}{{}}}};
const BundleImage image = {{&executable, places, kernels, copies, {copy_count}, {checksum}UL}};
}}

#include "{header}"

static const SymbolTableEntry _symbols[] = {{{symbols}{{}}}};
BundleConfig {bundle}_config = {{{prefix}_CONSTANT_MEM_SIZE, {prefix}_MUTABLE_MEM_SIZE,
    {prefix}_ACTIVATIONS_MEM_SIZE, {prefix}_MEM_ALIGN, {symbol_count}, _symbols}};

int {entry}(uint8_t* a, uint8_t* b, uint8_t* c) {{ return kiln::run_bundle(kiln::image, a, b, c); }}
int {bundle}_set_threads(int threads) {{ return kiln::set_bundle_threads(threads); }}
const char* {bundle}_error() {{ return kiln::bundle_error(); }}
)";

/// The symbol of its `LinkedKernel::kEntry`. In the Itanium ABI, which both targets use, the
/// class's name is N...E, and a member's goes before that E.
std::string symbol_of(const KernelEntry& entry) {
  const std::string_view type = entry.link->name();
  return fmt::format("_Z{}6kEntryE", type.substr(0, type.size() - 1));
}

std::string place_text(const BundlePlace& place) {
  return fmt::format("{}, {}", static_cast<int64_t>(place.region), place.offset);
}

}  // namespace

std::string header_text(const Layout& layout, const Names& names) {
  std::string offsets;
  for (size_t i = 0; i < layout.placeholders.size(); ++i) {
    const auto& [anchor, shape, offset] = layout.placeholders[i];
    offsets +=
        fmt::format("#define {}_{} {} /* {} {}, {}{} */\n", names.prefix, names.placeholders[i],
                    offset, anchor.direction == Anchor::Direction::kInput ? "Input" : "Output",
                    string_literal(anchor.name), dtype_name(anchor.dtype), shape_text(shape));
  }
  using fmt::arg;
  return fmt::format(fmt::runtime(kHeader), arg("bundle", names.bundle), arg("entry", names.entry),
                     arg("prefix", names.prefix), arg("offsets", offsets),
                     arg("constant_bytes", layout.region_bytes[BundlePlace::kConstant]),
                     arg("mutable_bytes", layout.region_bytes[BundlePlace::kMutable]),
                     arg("activation_bytes", layout.region_bytes[BundlePlace::kActivations]),
                     arg("alignment", kAlignment));
}

std::string source_text(const Layout& layout, const Names& names) {
  std::string declarations, kernels, places, copies, symbols;
  std::map<const KernelEntry*, size_t> numbers;
  for (const KernelEntry* entry : layout.kernels) {
    if (entry && numbers.try_emplace(entry, numbers.size()).second) {
      declarations += fmt::format("extern const char kernel{} asm(\"{}\");\n", numbers[entry],
                                  symbol_of(*entry));
    }
    kernels += entry ? fmt::format("&kernel{},\n", numbers[entry]) : "nullptr,\n";
  }
  for (const BundlePlace& place : layout.places) places += "{" + place_text(place) + "},\n";
  for (const auto& [from, to, bytes] : layout.copies) {
    copies += fmt::format("{{{}, {}, {}}},\n", place_text(from), place_text(to), bytes);
  }
  for (size_t i = 0; i < layout.placeholders.size(); ++i) {
    const Placeholder& each = layout.placeholders[i];
    symbols += fmt::format("{{\"{}\", {}, {}, 1}},\n", names.placeholders[i], each.offset,
                           product(each.shape));
  }
  using fmt::arg;
  return fmt::format(
      fmt::runtime(kSource), arg("bundle", names.bundle), arg("entry", names.entry),
      arg("prefix", names.prefix), arg("header", kHeaderFile), arg("executable", kExecutableFile),
      arg("declarations", declarations), arg("kernels", kernels), arg("places", places),
      arg("copies", copies), arg("copy_count", layout.copies.size()), arg("symbols", symbols),
      arg("symbol_count", layout.placeholders.size()), arg("checksum", layout.weights_checksum));
}

}  // namespace kiln::bundle
