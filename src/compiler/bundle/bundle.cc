#include "kiln/bundle.h"

#include <list>

#include "common/base/atomic_file.h"
#include "common/base/memory.h"
#include "common/package/serialize.h"
#include "compiler/bundle/source.h"
#include "compiler/bundle/toolchain.h"

namespace kiln {
namespace bundle {
namespace {

/// Gives the contents of the constant region, in pieces.
void for_each_piece(const Layout& layout, FunctionRef<void(Bytes)> visit) {
  static constexpr std::array<std::byte, kAlignment> kZeros{};
  const auto padded = [&](Bytes bytes) {
    visit(bytes);
    visit(std::span(kZeros).first(-bytes.size() % kAlignment));
  };
  padded(std::as_bytes(std::span(&layout.weights_checksum, 1)));
  for (const Tensor& weight : layout.weights) {
    padded({static_cast<const std::byte*>(weight.data()), weight.byte_size()});
  }
}

void write_as_text(const Layout& layout, AtomicFile& file) {
  constexpr size_t kBytesInLine = 16;
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string line;
  for_each_piece(layout, [&](Bytes bytes) {
    for (const std::byte byte : bytes) {
      const auto value = std::to_integer<int>(byte);
      line += {'0', 'x', kDigits[value / 16], kDigits[value % 16], ','};
      if (line.size() < 5 * kBytesInLine) continue;
      file.write(line += '\n');
      line.clear();
    }
  });
}

std::shared_ptr<const MappedFile> build_object(const Layout& layout, const Names& names,
                                               const BundleOptions& options) {
  const Toolchain toolchain(options);
  const auto add_text = [&](const std::string& name, const std::string& text) {
    toolchain.add_file(name, std::as_bytes(std::span(text)));
  };
  toolchain.add_file(kExecutableFile, bare_executable_blob(layout.executable).descriptor());
  add_text(kHeaderFile, header_text(layout, names));
  add_text("bundle.cc", source_text(layout, names));
  return toolchain.build_object("bundle.cc", names.symbols());
}

}  // namespace
}  // namespace bundle

void write_bundle(const Package& package, const std::filesystem::path& folder,
                  const BundleOptions& options) {
  const bundle::Layout layout = bundle::lay_out(package);
  const bundle::Names names(options, layout.placeholders);
  std::list<AtomicFile> files;
  const auto add = [&](const char* ending) -> AtomicFile& {
    return files.emplace_back(folder / (names.bundle + ending));
  };
  add(".h").write(bundle::header_text(layout, names));
  add(".o").write(bundle::build_object(layout, names, options)->bytes());
  AtomicFile& weights = add(".weights.bin");
  bundle::for_each_piece(layout, [&](Bytes bytes) { weights.write(bytes); });
  if (options.weights_as_text) bundle::write_as_text(layout, add(".weights.txt"));
  for (AtomicFile& file : files) file.finish();
  for (AtomicFile& file : files) file.commit();
}

}  // namespace kiln
