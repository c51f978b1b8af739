#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/package.h"
#include "kiln/runner.h"
#include "kiln/tensor.h"

namespace kiln {

/// Reads a NumPy `.npy` file or an ONNX `.pb` tensor, whichever the name says.
Tensor read_tensor(const std::filesystem::path& file);

/// An image is turned upright as its EXIF data says, and becomes floats as
/// (pixel / 255 * white - mean) / stddev, with 65535 in place of 255 if it has 16 bits to a
/// channel. `mean` and `stddev` have one value, or one for each channel in RGB order.
struct ImageOptions {
  /// What becomes of an image whose size is not the input's.
  enum class Fit : uint8_t {
    kExact,    ///< It is refused.
    kCrop,     ///< It is scaled until it covers the input, and its middle is taken.
    kStretch,  ///< Each side is scaled on its own.
  };

  float white = 1;
  std::vector<float> mean = {0};
  std::vector<float> stddev = {1};
  Fit fit = Fit::kExact;
  /// If not 0, `Fit::kCrop` scales the shorter side to this many pixels.
  int shorter_side = 0;
  /// Whether the input takes blue first.
  bool bgr = false;
};

/// Reads what `read_tensor` does, and the files that take their type and layout from `input`:
/// raw elements (`.raw`, `.bin`) and images (`.png`, `.jpg`, `.jpeg`).
Tensor read_input(const std::filesystem::path& file, const Anchor& input,
                  const ImageOptions& image = {});

/// Raw text is numbers with commas or white space between them.
enum class FileFormat : uint8_t { kRawBinary, kRawText, kNpy, kImage };

/// The same for a file of a known format, whatever its name.
Tensor read_input(const std::filesystem::path& file, FileFormat format, const Anchor& input,
                  const ImageOptions& image = {});

/// Adds made-up values, the same every time, for the inputs that `given` lacks. Floats are in
/// [-1, 1) and bytes are random. Other integers are 1, which is a valid index, mask or length.
/// A dynamic axis takes its size from `dims` or from a given input; failing that, it is 1 if it
/// comes first and otherwise 128.
NamedData generate_inputs(const Package& package, NamedData given = {},
                          const std::map<std::string, int64_t>& dims = {});

/// Writes a file that appears whole or not at all. Strings become NumPy's Unicode type, and the
/// types that NumPy lacks become opaque ("void") elements of the same width.
void write_npy(const std::filesystem::path& file, const Tensor& tensor);

/// From now on, Kiln refuses to write over any file that it has read in this process: a model, its
/// external data, a package, a profile, an input or a plugin. It suits a program that does one job.
void protect_inputs();
/// Counts a file among those, ahead of its reading or because the caller reads it itself.
void protect_input(const std::filesystem::path& file);

/// Files of which none appears until all have been written.
class FileBatch {
 public:
  FileBatch();
  ~FileBatch();
  FileBatch(const FileBatch&) = delete;
  FileBatch& operator=(const FileBatch&) = delete;

  void add_npy(const std::filesystem::path& file, const Tensor& tensor);
  void add_text(const std::filesystem::path& file, std::string_view text);
  void commit();

 private:
  struct Draft;

  void add(const std::filesystem::path& file, const std::function<void(Draft&)>& write);

  std::vector<std::unique_ptr<Draft>> drafts_;
};

}  // namespace kiln
