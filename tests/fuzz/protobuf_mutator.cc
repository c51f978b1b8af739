// Changes one field of a message and keeps the lengths around it right. Nearly every change of
// plain bytes breaks one of those, and gets no further than the wire format.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using Random = std::minstd_rand;
using Wire = protozero::pbf_wire_type;

/// Each with its key. Empty if the bytes are no message.
std::vector<std::string> split_fields(std::string_view message) {
  std::vector<std::string> fields;
  protozero::pbf_reader reader(message.data(), message.size());
  try {
    for (size_t start = 0; reader.next(); start += fields.back().size()) {
      reader.skip();
      fields.emplace_back(message.substr(start, message.size() - reader.length() - start));
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

int64_t odd_number(Random& random) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  constexpr std::array<int64_t, 6> kLarge = {1 << 16,          int64_t{1} << 31, int64_t{1} << 32,
                                             int64_t{1} << 47, int64_t{1} << 62, kMax};
  const int64_t size = random() % 2 ? kLarge[random() % kLarge.size()] : random() % 18;
  return random() % 3 ? size : -size - 1;
}

std::string mutate_bytes(std::string bytes, Random& random) {
  const size_t size = bytes.size();
  if (size >= 8 && size % 8 == 0 && random() % 2) {
    const int64_t number = odd_number(random);
    std::memcpy(&bytes[random() % (size / 8) * 8], &number, 8);
    return bytes;
  }
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

std::string mutate_message(const std::string& message, Random& random);

std::string mutate_field(const std::string& field, Random& random) {
  protozero::pbf_reader reader(field);
  reader.next();
  std::string changed;
  protozero::pbf_writer writer(changed);
  if (reader.wire_type() == Wire::varint) {
    writer.add_int64(reader.tag(), odd_number(random));
  } else if (reader.wire_type() == Wire::length_delimited) {
    writer.add_bytes(reader.tag(), mutate_message(reader.get_bytes(), random));
  } else {
    constexpr std::array kFloats = {0.0f,
                                    -1.0f,
                                    1e-40f,
                                    3e38f,
                                    std::numeric_limits<float>::infinity(),
                                    std::numeric_limits<float>::quiet_NaN()};
    writer.add_float(reader.tag(), kFloats[random() % kFloats.size()]);
  }
  return changed;
}

std::string mutate_message(const std::string& message, Random& random) {
  std::vector<std::string> fields = split_fields(message);
  if (fields.empty()) return mutate_bytes(message, random);

  // The longer of two, since numbers lie deep and names are short.
  std::string& field = fields[std::ranges::max({random() % fields.size(), random() % fields.size()},
                                               {}, [&](size_t i) { return fields[i].size(); })];
  switch (random() % 30) {
    case 0: field.clear(); break;
    case 1: field += field; break;
    default: field = mutate_field(field, random);
  }
  std::string changed;
  for (const std::string& part : fields) changed += part;
  return changed;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Random random(seed);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::string changed = mutate_message(std::string(data, data + size), random);
  if (changed.size() > max_size) return size;
  std::ranges::copy(changed, data);
  return changed.size();
}
