#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "common/base/dtype.h"
#include "common/base/enumerators.h"
#include "common/base/file.h"
#include "common/package/schema_generated.h"
#include "common/package/serialize.h"

namespace kiln {
namespace {

namespace fb = flatbuffers;

template <class Root>
const Root& verified(const Blob& blob) {
  constexpr int kMaxDepth = 16;
  const auto* data = reinterpret_cast<const uint8_t*>(blob.descriptor().data());
  if (blob.descriptor().size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !fb::Verifier(data, blob.descriptor().size(), kMaxDepth, blob.descriptor().size())
           .VerifyBuffer<Root>(nullptr)) {
    fail("a blob's descriptor is malformed");
  }
  return *fb::GetRoot<Root>(data);
}

template <class Enum>
Enum known(uint8_t code) {
  if (!has_number(kEnumerators<Enum>, code)) fail("it uses an unknown code, {}", code);
  return static_cast<Enum>(code);
}

Kind anchor_kind(uint8_t code) {
  if (known<Kind>(code) == Kind::kNone) fail("an input or output has no kind");
  return static_cast<Kind>(code);
}

DType dtype(uint8_t code) {
  const std::optional<DType> found = dtype_from_code(code);
  if (!found) fail("it uses an unknown element type, {}", code);
  return *found;
}

struct Reader {
  static std::string read(const fb::String& text) { return text.str(); }

  template <class T>
  static std::vector<T> list(const fb::Vector<T>* items) {
    std::vector<T> values(items->size());
    // The verifier does not promise that 8-byte elements are aligned.
    if (!values.empty()) std::memcpy(values.data(), items->Data(), values.size() * sizeof(T));
    return values;
  }

  template <class T>
  static auto list(const fb::Vector<fb::Offset<T>>* items) {
    std::vector<decltype(read(*items->Get(0)))> values;
    values.reserve(items->size());
    for (const T* item : *items) values.push_back(read(*item));
    return values;
  }

  static ModelMetadata read(const schema::ModelMetadata& x) {
    ModelMetadata model = {
        read(*x.producer_name()), read(*x.domain()),
        read(*x.description()),   x.has_version() ? std::optional(x.version()) : std::nullopt,
        read(*x.graph_name()),    read(*x.graph_description())};
    for (const schema::Property* each : *x.properties())
      model.properties[read(*each->key())] = read(*each->value());
    return model;
  }

  static Axis read(const schema::Axis& x) {
    return {x.size(), x.name()->str(), fb::GetString(x.mixed_by())};
  }

  static Anchor read(const schema::Anchor& x) {
    return {x.name()->str(),       known<Anchor::Direction>(x.direction()),
            anchor_kind(x.kind()), x.is_optional(),
            dtype(x.dtype()),      dtype(x.key_dtype()),
            list(x.shape()),       x.handle()->str(),
            list(x.programs()),    x.per_replica(),
            x.repeats(),           x.stays_on_host(),
            x.rank_varies(),       x.is_padding_mask(),
            x.is_padded()};
  }

  static Program read(const schema::Program& x) {
    return {x.name()->str(), known<Program::Role>(x.role()), list(x.inputs()), list(x.outputs())};
  }

  static Call read(const schema::Call& x) {
    return {x.executable(), x.partition(), list(x.arguments())};
  }

  static ExecutionPlan read(const schema::ExecutionPlan& x) {
    return {list(x.reads()),  list(x.calls()),   list(x.outputs()),
            list(x.writes()), list(x.written()), x.mutates()};
  }

  static Placement read(const schema::Placement& x) {
    return {x.index(),        list(x.cores()), x.threads(),
            x.memory_limit(), x.contexts(),    x.execution_units()};
  }

  static Forecast read(const schema::Forecast& x) {
    return {x.weight_bytes(), x.input_bytes(), x.output_bytes(), x.seconds(), x.reason()->str()};
  }

  static Partition read(const schema::Partition& x) {
    return {x.name()->str(), x.device()->str(),    x.backend()->str(), x.memory_bytes(),
            x.copy_of(),     read(*x.placement()), read(*x.forecast())};
  }

  static SizeRegister read(const schema::SizeRegister& x) {
    return {known<SizeRegister::Op>(x.op()), x.a(), x.b(), x.c(), x.constant(), x.meaning()->str()};
  }

  static SizeCheck read(const schema::SizeCheck& x) {
    return {known<Relation>(x.relation()), x.a(), x.b(), x.subject()->str(),
            known<Assumption>(x.assumption())};
  }

  static ShapeProgram read(const schema::ShapeProgram& x) {
    return {list(x.symbols()), list(x.computed()), list(x.checks()), list(x.buffers())};
  }

  static Slot read(const schema::Slot& x) { return {known<Slot::Home>(x.home()), x.constant()}; }

  static Buffer read(const schema::Buffer& x) {
    return {x.name()->str(), dtype(x.dtype()), x.is_container(),
            list(x.shape()), x.slot(),         x.type()->str()};
  }

  static Attribute read(const schema::Attribute& x) {
    if (x.ints()) return {x.name()->str(), list(x.ints())};
    if (x.floats()) return {x.name()->str(), list(x.floats())};
    if (x.strings()) return {x.name()->str(), list(x.strings())};
    if (!x.sizes() || !x.size_is_register() || x.sizes()->size() != x.size_is_register()->size()) {
      fail("attribute '{}' has no value", x.name()->str());
    }
    Dims dims;
    for (const int64_t value : list(x.sizes())) {
      const bool is_register = x.size_is_register()->Get(dims.size()) != 0;
      dims.push_back(is_register ? Dim::symbol(static_cast<int>(value), {}) : value);
    }
    return {x.name()->str(), dims};
  }

  static Instruction read(const schema::Instruction& x) {
    return {x.kernel()->str(),    list(x.attributes()), x.node_name()->str(),
            x.node_type()->str(), list(x.inputs()),     list(x.outputs()),
            list(x.regions()),    list(x.binds()),      read(*x.shape_program())};
  }

  static Routine::Binding read(const schema::Binding& x) {
    return {x.argument(), x.axis(), x.size()};
  }

  static Routine read(const schema::Routine& x) {
    return {list(x.arguments()), list(x.bindings()), read(*x.entry()), list(x.instructions()),
            list(x.results())};
  }

  /// Without its constants.
  static Executable read(const schema::Executable& x) {
    return {x.name()->str(), list(x.sizes()),   {},
            list(x.slots()), list(x.buffers()), list(x.routines())};
  }
};

/// The blobs of the kinds that make a package, by kind and name.
class Catalog {
 public:
  explicit Catalog(const std::vector<Blob>& blobs) {
    for (const Blob& blob : blobs) entries_[{blob.kind(), blob.name()}].push_back(&blob);
  }

  /// The only one, or if it `is_replaceable`, the last.
  const Blob& take(Blob::Kind kind, const std::string& name, bool is_replaceable = false) {
    const auto found = entries_.find({kind, name});
    const auto subject = [&] {
      const std::string_view kind_name = Blob(kind, {}, {}, nullptr).kind_name();
      return name.empty() ? fmt::format("the {} blob", kind_name)
                          : fmt::format("{} '{}'", kind_name, name);
    };
    if (found == entries_.end()) fail("{} is missing; was a file left out?", subject());
    if (found->second.size() > 1 && !is_replaceable) fail("{} appears twice", subject());
    taken_.insert(found->second.back());
    return *found->second.back();
  }

  size_t count(Blob::Kind kind, const std::string& name) const {
    const auto found = entries_.find({kind, name});
    return found == entries_.end() ? 0 : found->second.size();
  }

  bool is_taken(const Blob& blob) const { return taken_.contains(&blob); }

 private:
  std::map<std::pair<Blob::Kind, std::string>, std::vector<const Blob*>> entries_;
  std::set<const Blob*> taken_;
};

Executable read_executable(const std::string& name, Catalog& catalog) {
  const auto& stored = verified<schema::Executable>(catalog.take(Blob::Kind::kExecutable, name));
  Executable executable = Reader::read(stored);
  for (const fb::String* constant : *stored.constants()) {
    executable.constants.push_back(catalog.take(Blob::Kind::kTensor, constant->str()).tensor());
  }
  with_context([&] { return fmt::format("executable '{}' is malformed", name); },
               [&] { check_indices(executable); });
  return executable;
}

Metadata read_metadata(const schema::Metadata& x) {
  return {Reader::list(x.anchors()), Reader::list(x.programs()), Reader::list(x.partitions()),
          x.model() ? Reader::read(*x.model()) : ModelMetadata()};
}

PackageContents read_programs(Metadata metadata, const schema::ExecutionPlans& plans,
                              Catalog& catalog) {
  PackageContents contents{std::move(metadata)};
  if (plans.interface_checksum() != interface_checksum(contents)) {
    fail("the metadata does not describe the compiled code; only its names may be changed");
  }
  contents.plans = Reader::list(plans.plans());
  contents.variable_count = plans.variable_count();
  for (const schema::FixedWeight* weight : *plans.fixed_weights()) {
    contents.fixed_weights[weight->name()->str()] = weight->checksum();
  }
  for (const fb::String* name : *plans.executables()) {
    contents.executables.push_back(read_executable(name->str(), catalog));
  }
  check_plans(contents);
  return contents;
}

Decoder read_decoder(Catalog& catalog) {
  const auto& stored = verified<schema::Decoder>(catalog.take(Blob::Kind::kDecoder, {}));
  const auto read_part = [&](const schema::Part* part) {
    return part ? std::make_shared<PackageContents>(
                      read_programs(read_metadata(*part->metadata()), *part->plans(), catalog))
                : nullptr;
  };
  auto decoder = from_attributes<Decoder>(Reader::list(stored.settings()));
  decoder.step = read_part(stored.step());
  decoder.source = read_part(stored.source());
  return decoder;
}

void read_weights(Catalog& catalog, PackageContents& contents) {
  const std::optional<int> load = contents.find_program(Program::Role::kLoad);
  for (const int anchor : load ? contents.programs[*load].inputs : Indices()) {
    const std::string& name = contents.anchors[anchor].name;
    const Tensor value = catalog.take(Blob::Kind::kTensor, name, true).tensor();
    if (contents.is_replaced_by(name, value)) contents.weights[name] = value;
  }
}

/// The weights file of another program may override a package's own weights, but not stand in for
/// them: that is also what a save leaves behind if it is cut short between its two files.
void check_pairing(const std::vector<Blob>& blobs, const Catalog& catalog,
                   const PackageContents& contents) {
  if (catalog.count(Blob::Kind::kPairing, {}) == 0) return;
  const uint64_t program = program_checksum(blobs);
  const auto is_own = [&](const Blob& blob) {
    return blob.kind() == Blob::Kind::kPairing &&
           verified<schema::Pairing>(blob).program_checksum() == program;
  };
  const auto is_overridden = [&](const auto& weight) {
    return catalog.count(Blob::Kind::kTensor, weight.first) > 1;
  };
  if (std::ranges::any_of(blobs, is_own) || std::ranges::all_of(contents.weights, is_overridden)) {
    return;
  }
  fail(
      "the weights file was saved with another program, perhaps by a save that was cut short; "
      "save both again, or make weights for any program with `kiln weights`");
}

void require_kind(const Blob& blob, bool is_right, std::string_view wanted) {
  if (!is_right) fail("a blob of kind '{}' has no {}", blob.kind_name(), wanted);
}

}  // namespace

std::string_view Blob::kind_name() const {
  static constexpr std::array kNames = {"unknown", "metadata", "executable", "tensor", "feed",
                                        "opaque",  "flow",     "pairing",    "decoder"};
  const auto code = static_cast<size_t>(kind_);
  return kNames[code < kNames.size() ? code : 0];
}

std::string Blob::name() const {
  switch (kind_) {
    case Kind::kExecutable: return verified<schema::Executable>(*this).name()->str();
    case Kind::kTensor:
    case Kind::kFeed: return verified<schema::TensorData>(*this).name()->str();
    case Kind::kOpaque: return verified<schema::Opaque>(*this).name()->str();
    default: return {};
  }
}

Metadata Blob::metadata() const {
  require_kind(*this, kind_ == Kind::kMetadata, "metadata");
  return read_metadata(verified<schema::Metadata>(*this));
}

Tensor Blob::tensor() const {
  require_kind(*this, kind_ == Kind::kTensor || kind_ == Kind::kFeed, "tensor");
  const auto& x = verified<schema::TensorData>(*this);
  if (x.strings()) return Tensor::of_strings(Reader::list(x.shape()), Reader::list(x.strings()));
  Tensor tensor = Tensor::view(dtype(x.dtype()), Reader::list(x.shape()), payload_.data(), owner_);
  if (tensor.dtype() == DType::kString || tensor.byte_size() != payload_.size()) {
    fail("tensor '{}' does not match its data", x.name()->str());
  }
  return tensor;
}

std::string Blob::executable() const {
  require_kind(*this, kind_ == Kind::kOpaque, "executable");
  return verified<schema::Opaque>(*this).executable()->str();
}

Executable read_bare_executable(const void* descriptor) {
  return Reader::read(*fb::GetRoot<schema::Executable>(descriptor));
}

PackageContents deserialize(const std::vector<Blob>& blobs) {
  Catalog catalog(blobs);
  Metadata metadata = catalog.take(Blob::Kind::kMetadata, {}).metadata();
  const auto& plans = verified<schema::ExecutionPlans>(catalog.take(Blob::Kind::kFlow, {}));
  PackageContents contents = read_programs(std::move(metadata), plans, catalog);
  if (catalog.count(Blob::Kind::kDecoder, {}) > 0) contents.decoder = read_decoder(catalog);
  read_weights(catalog, contents);
  check_pairing(blobs, catalog, contents);

  for (const Blob& blob : blobs) {
    if (blob.kind() == Blob::Kind::kPairing) continue;
    if (blob.kind() == Blob::Kind::kOpaque && blob.executable() == kFolderFiles) {
      contents.files[blob.name()] = as_text(blob.payload());
    }
    if (blob.kind() != Blob::Kind::kTensor || catalog.is_taken(blob)) {
      contents.blobs.push_back(blob);
    } else {
      // This refuses a tensor whose writer meant it to have an effect that it cannot have.
      contents.is_replaced_by(blob.name(), blob.tensor());
    }
  }
  return contents;
}

}  // namespace kiln
