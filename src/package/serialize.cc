#include "package/serialize.h"

#include "base/dtype.h"
#include "package/schema_generated.h"

namespace kiln {
namespace {

namespace fb = flatbuffers;

// Braced lists are evaluated in order and arguments are not, so each `write` builds its children
// in statements of their own: the bytes must not depend on the compiler.
class Writer {
 public:
  template <class Root>
  Blob finish(BlobKind kind, fb::Offset<Root> root, Bytes payload = {}) {
    builder_.Finish(root);
    const auto buffer = std::make_shared<fb::DetachedBuffer>(builder_.Release());
    return {kind, std::as_bytes(std::span(buffer->data(), buffer->size())), payload, buffer};
  }

  auto write(std::string_view text) {
    return builder_.CreateSharedString(text.data(), text.size());
  }

  template <class T>
  auto list(const T& items) {
    if constexpr (std::is_arithmetic_v<typename T::value_type>) {
      return builder_.CreateVector(items);
    } else {
      std::vector<decltype(write(items[0]))> offsets;
      offsets.reserve(items.size());
      for (const auto& item : items) offsets.push_back(write(item));
      return builder_.CreateVector(offsets);
    }
  }

  fb::Offset<schema::Axis> write(const Axis& x) {
    return schema::CreateAxis(builder_, x.size, write(x.name));
  }

  fb::Offset<schema::Anchor> write(const Anchor& x) {
    const auto name = write(x.name);
    return schema::CreateAnchor(builder_, name, code(x.direction), code(x.kind), x.optional,
                                code(x.dtype), code(x.key_dtype), list(x.shape));
  }

  fb::Offset<schema::Program> write(const Program& x) {
    const auto name = write(x.name);
    const auto inputs = list(x.inputs);
    return schema::CreateProgram(builder_, name, code(x.role), inputs, list(x.outputs),
                                 x.partition);
  }

  fb::Offset<schema::Partition> write(const Partition& x) {
    const auto name = write(x.name);
    const auto device = write(x.device);
    return schema::CreatePartition(builder_, name, device, write(x.backend), x.memory_bytes);
  }

  fb::Offset<schema::Metadata> write(const PackageContents& x) {
    const auto anchors = list(x.anchors);
    const auto programs = list(x.programs);
    return schema::CreateMetadata(builder_, anchors, programs, list(x.partitions));
  }

  fb::Offset<schema::TensorData> write(const Tensor& x, const std::string& blob_name) {
    const auto name = write(blob_name);
    const auto shape = list(x.shape());
    return schema::CreateTensorData(
        builder_, name, code(x.dtype()), shape,
        x.dtype() == DType::kString ? list(x.elements<std::string_view>()) : 0);
  }

  fb::Offset<schema::SizeRegister> write(const SizeRegister& x) {
    return schema::CreateSizeRegister(builder_, code(x.op), x.a, x.b, x.c, x.constant,
                                      write(x.meaning));
  }

  fb::Offset<schema::SizeCheck> write(const SizeCheck& x) {
    return schema::CreateSizeCheck(builder_, code(x.relation), x.a, x.b, write(x.subject));
  }

  fb::Offset<schema::Stage> write(const Stage& x) {
    const auto symbols = list(x.symbols);
    const auto computed = list(x.computed);
    const auto checks = list(x.checks);
    return schema::CreateStage(builder_, symbols, computed, checks, list(x.buffers));
  }

  fb::Offset<schema::Slot> write(const Slot& x) {
    return schema::CreateSlot(builder_, code(x.home), x.constant);
  }

  fb::Offset<schema::Buffer> write(const Buffer& x) {
    const auto name = write(x.name);
    const auto shape = list(x.shape);
    return schema::CreateBuffer(builder_, name, code(x.dtype), x.is_container, shape, x.slot,
                                write(x.type));
  }

  fb::Offset<schema::Attribute> write(const Attribute& x) {
    const auto name = write(x.name);
    if (const auto* ints = std::get_if<Ints>(&x.value)) {
      return schema::CreateAttribute(builder_, name, list(*ints));
    }
    if (const auto* floats = std::get_if<std::vector<double>>(&x.value)) {
      return schema::CreateAttribute(builder_, name, 0, list(*floats));
    }
    if (const auto* strings = std::get_if<std::vector<std::string>>(&x.value)) {
      return schema::CreateAttribute(builder_, name, 0, 0, list(*strings));
    }
    Ints values;
    std::vector<uint8_t> is_register;
    for (const Dim& dim : std::get<Dims>(x.value)) {
      values.push_back(dim.is_constant() ? dim.offset() : dim.symbols().at(0));
      is_register.push_back(dim.is_constant() ? 0 : 1);
    }
    const auto sizes = list(values);
    return schema::CreateAttribute(builder_, name, 0, 0, 0, sizes, list(is_register));
  }

  fb::Offset<schema::Instruction> write(const Instruction& x) {
    const auto kernel = write(x.kernel);
    const auto attributes = list(x.attributes);
    const auto node_name = write(x.node_name);
    const auto node_type = write(x.node_type);
    const auto inputs = list(x.inputs);
    const auto outputs = list(x.outputs);
    const auto regions = list(x.regions);
    const auto binds = list(x.binds);
    return schema::CreateInstruction(builder_, kernel, attributes, node_name, node_type, inputs,
                                     outputs, regions, binds, write(x.stage));
  }

  fb::Offset<schema::Binding> write(const Routine::Binding& x) {
    return schema::CreateBinding(builder_, x.argument, x.axis, x.size);
  }

  fb::Offset<schema::Routine> write(const Routine& x) {
    const auto arguments = list(x.arguments);
    const auto bindings = list(x.bindings);
    const auto entry = write(x.entry);
    const auto instructions = list(x.instructions);
    return schema::CreateRoutine(builder_, arguments, bindings, entry, instructions,
                                 list(x.results));
  }

  fb::Offset<schema::Executable> write(const Executable& x, const std::string& blob_name,
                                       const std::vector<std::string>& constant_names) {
    const auto name = write(blob_name);
    const auto sizes = list(x.sizes);
    const auto constants = list(constant_names);
    const auto slots = list(x.slots);
    const auto buffers = list(x.buffers);
    return schema::CreateExecutable(builder_, name, sizes, constants, slots, buffers,
                                    list(x.routines));
  }

 private:
  static uint8_t code(auto value) { return static_cast<uint8_t>(value); }

  fb::FlatBufferBuilder builder_;
};

}  // namespace

std::vector<Blob> to_blobs(const PackageContents& contents) {
  std::vector<Blob> blobs;
  const auto add = [&](BlobKind kind, Bytes payload, const auto&... described) {
    Writer writer;
    blobs.push_back(writer.finish(kind, writer.write(described...), payload));
  };
  add(BlobKind::kMetadata, {}, contents);
  for (size_t i = 0; i < contents.partitions.size(); ++i) {
    const Executable& executable = contents.executables[i];
    std::vector<std::string> names;
    while (names.size() < executable.constants.size()) {
      names.push_back(fmt::format("{}/{}", contents.partitions[i].name, names.size()));
    }
    add(BlobKind::kExecutable, {}, executable, contents.partitions[i].name, names);
    for (size_t k = 0; k < names.size(); ++k) {
      const Tensor& tensor = executable.constants[k];
      const size_t size = tensor.dtype() == DType::kString ? 0 : tensor.byte_size();
      add(BlobKind::kTensorData, {static_cast<const std::byte*>(tensor.data()), size}, tensor,
          names[k]);
    }
  }
  return blobs;
}

}  // namespace kiln
