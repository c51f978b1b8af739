#include "common/package/serialize.h"

#include <set>

#include "common/base/dtype.h"
#include "common/base/file.h"
#include "common/package/checksum.h"
#include "common/package/schema_generated.h"

namespace kiln {
namespace {

namespace fb = flatbuffers;

// Braced lists are evaluated in order and arguments are not, so each `write` builds its children
// in statements of their own: the bytes must not depend on the compiler.
class Writer {
 public:
  /// `owner` keeps the payload alive.
  template <class Root, class Owner>
  Blob finish(Blob::Kind kind, fb::Offset<Root> root, Bytes payload, Owner owner) {
    builder_.Finish(root);
    const auto both = std::make_shared<std::pair<fb::DetachedBuffer, Owner>>(builder_.Release(),
                                                                             std::move(owner));
    return {kind, std::as_bytes(std::span(both->first.data(), both->first.size())), payload, both};
  }

  auto write(std::string_view text) {
    return builder_.CreateSharedString(text.data(), text.size());
  }

  template <class T>
  auto list(const T& items) {
    if constexpr (std::is_arithmetic_v<typename T::value_type>) {
      return builder_.CreateVector(items);
    } else {
      std::vector<decltype(write(*items.begin()))> offsets;
      offsets.reserve(items.size());
      for (const auto& item : items) offsets.push_back(write(item));
      return builder_.CreateVector(offsets);
    }
  }

  fb::Offset<schema::Axis> write(const Axis& x) {
    const auto name = write(x.name);
    return schema::CreateAxis(builder_, x.size, name, x.mixed_by.empty() ? 0 : write(x.mixed_by));
  }

  fb::Offset<schema::Anchor> write(const Anchor& x) {
    const auto name = write(x.name);
    const auto shape = list(x.shape);
    const auto handle = write(x.handle);
    return schema::CreateAnchor(builder_, name, code(x.direction), code(x.kind), x.optional,
                                code(x.dtype), code(x.key_dtype), shape, handle, list(x.programs),
                                x.per_replica, x.repeats, x.stays_on_host, x.rank_varies,
                                x.is_padding_mask, x.is_padded);
  }

  fb::Offset<schema::Program> write(const Program& x) {
    const auto name = write(x.name);
    const auto inputs = list(x.inputs);
    return schema::CreateProgram(builder_, name, code(x.role), inputs, list(x.outputs));
  }

  fb::Offset<schema::Placement> write(const Placement& x) {
    return schema::CreatePlacement(builder_, x.index, list(x.cores), x.threads, x.memory_limit,
                                   x.contexts, x.execution_units);
  }

  fb::Offset<schema::Forecast> write(const Forecast& x) {
    return schema::CreateForecast(builder_, x.weight_bytes, x.input_bytes, x.output_bytes,
                                  x.seconds, write(x.reason));
  }

  fb::Offset<schema::Partition> write(const Partition& x) {
    const auto name = write(x.name);
    const auto device = write(x.device);
    const auto backend = write(x.backend);
    const auto placement = write(x.placement);
    return schema::CreatePartition(builder_, name, device, backend, x.memory_bytes, x.copy_of,
                                   placement, write(x.forecast));
  }

  fb::Offset<schema::Property> write(const std::pair<const std::string, std::string>& x) {
    const auto key = write(x.first);
    return schema::CreateProperty(builder_, key, write(x.second));
  }

  fb::Offset<schema::ModelMetadata> write(const ModelMetadata& x) {
    const auto producer = write(x.producer_name);
    const auto domain = write(x.domain);
    const auto description = write(x.description);
    const auto graph = write(x.graph_name);
    const auto graph_description = write(x.graph_description);
    return schema::CreateModelMetadata(builder_, producer, domain, description,
                                       x.version.has_value(), x.version.value_or(0), graph,
                                       graph_description, list(x.properties));
  }

  fb::Offset<schema::Metadata> write(const Metadata& x) {
    const auto anchors = list(x.anchors);
    const auto programs = list(x.programs);
    const auto partitions = list(x.partitions);
    return schema::CreateMetadata(builder_, anchors, programs, partitions, write(x.model));
  }

  fb::Offset<schema::Call> write(const Call& x) {
    return schema::CreateCall(builder_, x.executable, x.partition, list(x.arguments));
  }

  fb::Offset<schema::ExecutionPlan> write(const ExecutionPlan& x) {
    const auto reads = list(x.reads);
    const auto calls = list(x.calls);
    const auto outputs = list(x.outputs);
    const auto writes = list(x.writes);
    return schema::CreateExecutionPlan(builder_, reads, calls, outputs, writes, list(x.written),
                                       x.mutates);
  }

  fb::Offset<schema::FixedWeight> write(const std::pair<const std::string, uint64_t>& x) {
    return schema::CreateFixedWeight(builder_, write(x.first), x.second);
  }

  fb::Offset<schema::ExecutionPlans> write_plans(const PackageContents& x) {
    std::vector<std::string> names;
    for (const Executable& executable : x.executables) names.push_back(executable.name);
    const auto plans = list(x.plans);
    const auto executables = list(names);
    return schema::CreateExecutionPlans(builder_, interface_checksum(x), plans, executables,
                                        x.variable_count, list(x.fixed_weights));
  }

  fb::Offset<schema::Part> write_part(const PackageContents* x) {
    if (!x) return 0;
    const auto metadata = write(*x);
    return schema::CreatePart(builder_, metadata, write_plans(*x));
  }

  fb::Offset<schema::Decoder> write(const Decoder& x) {
    const auto settings = list(to_attributes(x));
    const auto step = write_part(x.step.get());
    return schema::CreateDecoder(builder_, settings, step, write_part(x.source.get()));
  }

  fb::Offset<schema::Opaque> write_opaque(std::string_view blob_name, std::string_view executable) {
    const auto name = write(blob_name);
    return schema::CreateOpaque(builder_, name, write(executable));
  }

  fb::Offset<schema::Pairing> write_pairing(uint64_t checksum) {
    return schema::CreatePairing(builder_, checksum);
  }

  fb::Offset<schema::TensorData> write(const Tensor& x, std::string_view blob_name) {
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
    return schema::CreateSizeCheck(builder_, code(x.relation), x.a, x.b, write(x.subject),
                                   code(x.assumption));
  }

  fb::Offset<schema::ShapeProgram> write(const ShapeProgram& x) {
    const auto symbols = list(x.symbols);
    const auto computed = list(x.computed);
    const auto checks = list(x.checks);
    return schema::CreateShapeProgram(builder_, symbols, computed, checks, list(x.buffers));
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
                                     outputs, regions, binds, write(x.shape_program));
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

  fb::Offset<schema::Executable> write(const Executable& x,
                                       const std::vector<std::string>& constant_names) {
    const auto name = write(x.name);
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

Blob tensor_blob(Blob::Kind kind, std::string_view name, const Tensor& tensor) {
  const size_t size = tensor.dtype() == DType::kString ? 0 : tensor.byte_size();
  Writer writer;
  return writer.finish(kind, writer.write(tensor, name),
                       {static_cast<const std::byte*>(tensor.data()), size}, tensor);
}

/// Adds the executables, and those of their constants that are not yet `stored`.
void add_executables(const PackageContents& contents, std::set<std::string>& stored,
                     std::vector<Blob>& blobs) {
  for (const Executable& executable : contents.executables) {
    // Named for their contents, constants are stored once, and those of another compilation are
    // never taken for them.
    std::vector<std::string> names;
    for (const Tensor& constant : executable.constants) {
      names.push_back(fmt::format("constant/{:016x}", tensor_checksum(constant)));
    }
    Writer writer;
    blobs.push_back(
        writer.finish(Blob::Kind::kExecutable, writer.write(executable, names), {}, nullptr));
    for (size_t i = 0; i < names.size(); ++i) {
      if (!stored.insert(names[i]).second) continue;
      blobs.push_back(Blob::of_tensor(names[i], executable.constants[i]));
    }
  }
}

}  // namespace

Blob Blob::of_metadata(const Metadata& metadata) {
  Writer writer;
  return writer.finish(Kind::kMetadata, writer.write(metadata), {}, nullptr);
}

Blob Blob::of_tensor(std::string_view name, const Tensor& tensor) {
  return tensor_blob(Kind::kTensor, name, tensor);
}

Blob Blob::of_feed(std::string_view name, const Tensor& entries) {
  if (entries.shape().empty()) fail("feed '{}' is a scalar, and needs an axis of entries", name);
  return tensor_blob(Kind::kFeed, name, entries);
}

Blob Blob::of_opaque(std::string_view name, Bytes bytes, std::string_view executable) {
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  Writer writer;
  return writer.finish(Kind::kOpaque, writer.write_opaque(name, executable), *copy, copy);
}

Blob bare_executable_blob(const Executable& executable) {
  Writer writer;
  return writer.finish(Blob::Kind::kExecutable, writer.write(executable, {}), {}, nullptr);
}

uint64_t interface_checksum(const Metadata& metadata) {
  Ints facts;
  const auto note = [&](auto... values) { (facts.push_back(static_cast<int64_t>(values)), ...); };
  for (const Anchor& x : metadata.anchors) {
    note(x.direction, x.kind, x.optional, x.dtype, x.key_dtype, x.repeats, x.shape.size());
    if (x.rank_varies) note(true);
    for (const Axis& axis : x.shape) note(axis.size);
    for (const int program : x.programs) note(program);
  }
  for (const Program& x : metadata.programs) {
    note(x.role, x.inputs.size(), x.outputs.size());
    for (const int anchor : x.inputs) note(anchor);
    for (const int anchor : x.outputs) note(anchor);
  }
  for (const Partition& x : metadata.partitions)
    note(checksum(std::as_bytes(std::span(x.backend))));
  return checksum(std::as_bytes(std::span(facts)));
}

uint64_t program_checksum(const std::vector<Blob>& blobs) {
  std::vector<uint64_t> sums;
  for (const Blob& blob : blobs) {
    if (blob.kind() != Blob::Kind::kFlow && blob.kind() != Blob::Kind::kExecutable) continue;
    sums.push_back(checksum(blob.descriptor()));
  }
  std::ranges::sort(sums);
  return checksum(std::as_bytes(std::span(sums)));
}

Blob pairing_blob(const std::vector<Blob>& program) {
  Writer writer;
  return writer.finish(Blob::Kind::kPairing, writer.write_pairing(program_checksum(program)), {},
                       nullptr);
}

std::vector<Blob> serialize(const PackageContents& contents) {
  Writer plans;
  std::vector<Blob> blobs = {
      Blob::of_metadata(contents),
      plans.finish(Blob::Kind::kFlow, plans.write_plans(contents), {}, nullptr)};
  std::set<std::string> stored;
  add_executables(contents, stored, blobs);
  if (const std::optional<Decoder>& decoder = contents.decoder) {
    Writer writer;
    blobs.push_back(writer.finish(Blob::Kind::kDecoder, writer.write(*decoder), {}, nullptr));
    for (const auto& part : {decoder->step, decoder->source}) {
      if (part) add_executables(*part, stored, blobs);
    }
  }
  for (const auto& [path, text] : contents.files) {
    blobs.push_back(Blob::of_opaque(path, std::as_bytes(std::span(text)), kFolderFiles));
  }
  for (const auto& [name, value] : contents.weights) blobs.push_back(Blob::of_tensor(name, value));
  return blobs;
}

}  // namespace kiln
