#include "common/package/stored_format.h"

#include <fmt/ranges.h>

#include <regex>

#include "common/op_defs/custom.h"
#include "common/op_defs/trace.h"
#include "common/op_defs/tree_ensemble.h"
#include "common/package/contents.h"
#include "kernels/gpu/plan.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::test {
namespace {

const std::map<std::string_view, OpSchema>& schemas() {
  static const auto all = [] {
    // The runtime carries these three out itself.
    std::map<std::string_view, OpSchema> found = {{Custom::kName, schema_of<Custom>()},
                                                  {CustomGrad::kName, schema_of<CustomGrad>()},
                                                  {TracePoint::kName, schema_of<TracePoint>()}};
    for (const KernelEntry& entry : join({portable::kernels(), cpu::tuned_kernels()})) {
      found[entry.op] = entry.schema();
    }
    for (const gpu::PlanEntry& entry : gpu::plans()) found[entry.op] = entry.schema();
    // A list of enum values is stored as plain integers.
    found.at(TreeEnsemble::kName).enums["tests"] = kEnumerators<TreeEnsemble::Test>;
    return found;
  }();
  return all;
}

std::string enum_key(const Enumerator& value) { return fmt::format("enum {}", value.name); }

std::string enum_key(Enumerators values, int64_t number) {
  return enum_key(values[number - values.front().number]);
}

struct DefaultText {
  std::string operator()(const Ints& x) const { return fmt::format("ints {}", x); }
  std::string operator()(const std::vector<double>& x) const { return fmt::format("floats {}", x); }
  std::string operator()(const std::vector<std::string>& x) const {
    return fmt::format("strings {}", x);
  }
  std::string operator()(const Dims& x) const { return "sizes " + shape_text(x); }
  /// These are stored apart from the attributes.
  std::string operator()(const UnbackedSymbols& /*x*/) const { return {}; }
};

class UsedEntries {
 public:
  void add(const PackageContents& contents) {
    for (const Anchor& anchor : contents.anchors) add(anchor.direction, anchor.kind, anchor.dtype);
    for (const Program& program : contents.programs) add(program.role);
    for (const Executable& executable : contents.executables) add(executable);
  }

  template <class... Enums>
    requires(std::is_enum_v<Enums> && ...)
  void add(Enums... values) {
    (keys.insert(enum_key(kEnumerators<Enums>, static_cast<int64_t>(values))), ...);
  }

  std::set<std::string> keys;

 private:
  void add(const Executable& executable) {
    for (const SizeRegister& size : executable.sizes) add(size.op);
    for (const Slot& slot : executable.slots) add(slot.home);
    for (const Buffer& buffer : executable.buffers) add(buffer.dtype);
    for (const Routine& routine : executable.routines) {
      add(routine.entry);
      for (const Instruction& instruction : routine.instructions) add(instruction);
    }
  }

  void add(const ShapeProgram& shape_program) {
    for (const SizeCheck& check : shape_program.checks) add(check.relation, check.assumption);
  }

  void add(const Instruction& instruction) {
    static const std::regex item_number(R"(\.\d+)");
    add(instruction.shape_program);
    keys.insert("kernel " + instruction.kernel);
    const OpSchema& schema = schemas().at(instruction.kernel);
    for (const Attribute& attribute : instruction.attributes) {
      const std::string name = std::regex_replace(attribute.name, item_number, ".*");
      keys.insert(fmt::format("attribute {} {}", instruction.kernel, name));
      if (!schema.enums.contains(name)) continue;
      for (const int64_t number : std::get<Ints>(attribute.value)) {
        keys.insert(enum_key(schema.enums.at(name), number));
      }
    }
  }
};

}  // namespace

FormatEntries current_format() {
  FormatEntries entries;
  const auto add_enum = [&](Enumerators values) {
    for (const Enumerator& value : values) entries[enum_key(value)] = std::to_string(value.number);
  };
  for (const Enumerators values : std::initializer_list<Enumerators>{
           kEnumerators<Blob::Kind>, kEnumerators<Anchor::Direction>, kEnumerators<Kind>,
           kEnumerators<DType>, kEnumerators<Program::Role>, kEnumerators<SizeRegister::Op>,
           kEnumerators<Relation>, kEnumerators<Assumption>, kEnumerators<Slot::Home>}) {
    add_enum(values);
  }
  for (const Attribute& setting : to_attributes(Decoder())) {
    entries["decoder " + setting.name] = std::visit(DefaultText(), setting.value);
  }
  for (const auto& [kernel, schema] : schemas()) {
    entries[fmt::format("kernel {}", kernel)] = {};
    for (const Attribute& attribute : schema.defaults) {
      const std::string text = std::visit(DefaultText(), attribute.value);
      if (!text.empty()) entries[fmt::format("attribute {} {}", kernel, attribute.name)] = text;
    }
    for (const auto& [name, values] : schema.enums) add_enum(values);
  }
  return entries;
}

std::set<std::string> entries_used_by(const std::vector<std::filesystem::path>& files) {
  UsedEntries used;
  for (const std::filesystem::path& file : files) {
    for (const Blob& blob : read_blobs(file)) used.add(blob.kind());
  }
  const Package package = Package::load(files);
  used.add(contents_of(package));
  if (const std::optional<Decoder>& decoder = contents_of(package).decoder) {
    for (const Attribute& setting : to_attributes(*decoder))
      used.keys.insert("decoder " + setting.name);
    for (const auto& part : {decoder->step, decoder->source}) {
      if (part) used.add(*part);
    }
  }
  return used.keys;
}

}  // namespace kiln::test
