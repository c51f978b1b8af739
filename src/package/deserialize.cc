#include <algorithm>
#include <cstring>
#include <map>

#include "base/dtype.h"
#include "package/schema_generated.h"
#include "package/serialize.h"

namespace kiln {
namespace {

namespace fb = flatbuffers;

template <class Root>
const Root& verified(const Blob& blob) {
  constexpr int kMaxDepth = 16;
  const auto* data = reinterpret_cast<const uint8_t*>(blob.descriptor.data());
  if (blob.descriptor.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !fb::Verifier(data, blob.descriptor.size(), kMaxDepth, blob.descriptor.size())
           .VerifyBuffer<Root>(nullptr)) {
    fail("a blob's descriptor is malformed");
  }
  return *fb::GetRoot<Root>(data);
}

template <class Enum>
Enum up_to(Enum last, uint8_t code) {
  if (code > static_cast<uint8_t>(last)) fail("it uses an unknown code, {}", code);
  return static_cast<Enum>(code);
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

  static Axis read(const schema::Axis& x) { return {x.size(), x.name()->str()}; }

  static Anchor read(const schema::Anchor& x) {
    return {x.name()->str(),
            up_to(Anchor::Direction::kOutput, x.direction()),
            up_to(Kind::kMapSequence, x.kind()),
            x.is_optional(),
            dtype(x.dtype()),
            dtype(x.key_dtype()),
            list(x.shape())};
  }

  static Program read(const schema::Program& x) {
    return {x.name()->str(), up_to(Program::Role::kSave, x.role()), list(x.inputs()),
            list(x.outputs()), x.partition()};
  }

  static Partition read(const schema::Partition& x) {
    return {x.name()->str(), x.device()->str(), x.backend()->str(), x.memory_bytes()};
  }

  static SizeRegister read(const schema::SizeRegister& x) {
    return {up_to(SizeRegister::Op::kIfNegative, x.op()),
            x.a(),
            x.b(),
            x.c(),
            x.constant(),
            x.meaning()->str()};
  }

  static SizeCheck read(const schema::SizeCheck& x) {
    return {up_to(Relation::kBroadcastsWith, x.relation()), x.a(), x.b(), x.subject()->str()};
  }

  static Stage read(const schema::Stage& x) {
    return {list(x.symbols()), list(x.computed()), list(x.checks()), list(x.buffers())};
  }

  static Slot read(const schema::Slot& x) {
    return {up_to(Slot::Home::kContainer, x.home()), x.constant()};
  }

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
            list(x.regions()),    list(x.binds()),      read(*x.stage())};
  }

  static Routine::Binding read(const schema::Binding& x) {
    return {x.argument(), x.axis(), x.size()};
  }

  static Routine read(const schema::Routine& x) {
    return {list(x.arguments()), list(x.bindings()), read(*x.entry()), list(x.instructions()),
            list(x.results())};
  }
};

Tensor read_tensor(const schema::TensorData& x, const Blob& blob) {
  if (x.strings()) return Tensor::of_strings(Reader::list(x.shape()), Reader::list(x.strings()));
  Tensor tensor =
      Tensor::view(dtype(x.dtype()), Reader::list(x.shape()), blob.payload.data(), blob.owner);
  if (tensor.dtype() == DType::kString || tensor.byte_size() != blob.payload.size()) {
    fail("tensor '{}' does not match its data", x.name()->str());
  }
  return tensor;
}

/// Blobs of one kind, by name.
template <class T>
class Catalog {
 public:
  explicit Catalog(std::string_view kind) : kind_(kind) {}

  void add(const std::string& name, T item) {
    if (!items_.emplace(name, std::move(item)).second) fail("{} '{}' appears twice", kind_, name);
  }

  const T& find(const std::string& name) const {
    const auto found = items_.find(name);
    if (found == items_.end()) fail("{} '{}' is missing; was a file left out?", kind_, name);
    return found->second;
  }

 private:
  std::string_view kind_;
  std::map<std::string, T> items_;
};

void check_program(const Program& program, const PackageContents& contents) {
  const auto matches = [&](const Indices& anchors, const Indices& buffers) {
    const Executable& executable = contents.executables[program.partition];
    return std::ranges::equal(anchors, buffers, [&](size_t index, int buffer_index) {
      if (index >= contents.anchors.size()) return false;
      const Anchor& anchor = contents.anchors[index];
      const Buffer& buffer = executable.buffers[buffer_index];
      return anchor.dtype == buffer.dtype && anchor.shape.size() == buffer.shape.size() &&
             buffer.is_container == (anchor.optional || anchor.kind != Kind::kTensor);
    });
  };
  if (static_cast<size_t>(program.partition) >= contents.executables.size() ||
      !matches(program.inputs, contents.executables[program.partition].routines[0].arguments) ||
      !matches(program.outputs, contents.executables[program.partition].routines[0].results)) {
    fail("program '{}' does not match its executable", program.name);
  }
}

}  // namespace

PackageContents from_blobs(const std::vector<Blob>& blobs) {
  Catalog<const schema::Metadata*> metadata("blob");
  Catalog<const schema::Executable*> executables("executable");
  Catalog<Tensor> tensors("tensor");
  for (const Blob& blob : blobs) {
    if (blob.kind == BlobKind::kMetadata) {
      metadata.add("metadata", &verified<schema::Metadata>(blob));
    } else if (blob.kind == BlobKind::kExecutable) {
      const auto& executable = verified<schema::Executable>(blob);
      executables.add(executable.name()->str(), &executable);
    } else if (blob.kind == BlobKind::kTensorData) {
      const auto& tensor = verified<schema::TensorData>(blob);
      tensors.add(tensor.name()->str(), read_tensor(tensor, blob));
    }
  }

  const schema::Metadata& model = *metadata.find("metadata");
  PackageContents contents{Reader::list(model.anchors()), Reader::list(model.programs()),
                           Reader::list(model.partitions())};
  for (const Partition& partition : contents.partitions) {
    const schema::Executable& stored = *executables.find(partition.name);
    Executable executable{Reader::list(stored.sizes()),
                          {},
                          Reader::list(stored.slots()),
                          Reader::list(stored.buffers()),
                          Reader::list(stored.routines())};
    for (const fb::String* name : *stored.constants()) {
      executable.constants.push_back(tensors.find(name->str()));
    }
    with_context([&] { return fmt::format("executable '{}' is malformed", partition.name); },
                 [&] { check_indices(executable); });
    contents.executables.push_back(std::move(executable));
  }
  for (const Program& program : contents.programs) check_program(program, contents);
  return contents;
}

}  // namespace kiln
