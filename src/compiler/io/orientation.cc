#include "compiler/io/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <string>

namespace kiln::io {
namespace {

/// libexif finds the data in a JPEG file itself. A PNG file has it in the chunk "eXIf".
std::string exif_of_png(std::string_view chunks) {
  // A chunk is its length, its type, its data and its checksum.
  constexpr size_t kFraming = 12;
  while (chunks.size() >= kFraming) {
    const size_t length = exif_get_long(reinterpret_cast<const unsigned char*>(chunks.data()),
                                        EXIF_BYTE_ORDER_MOTOROLA);
    if (chunks.substr(4, 4) == "eXIf")
      return std::string("Exif\0\0", 6).append(chunks.substr(8, length));
    chunks.remove_prefix(std::min(chunks.size(), length + kFraming));
  }
  return {};
}

/// From 1 to 8. A file that gives none, or a damaged one, is shown as it is stored.
int exif_orientation(std::string_view file) {
  constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
  std::string chunk;
  if (file.starts_with(kPngSignature))
    file = chunk = exif_of_png(file.substr(kPngSignature.size()));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(file.data()), file.size()),
      exif_data_unref);
  if (!exif) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

}  // namespace

Picture upright(Picture stored, Bytes file) {
  const int orientation = exif_orientation(as_text(file));
  if (orientation == 1) return stored;
  const bool transposes = orientation >= 5;
  const bool reverses_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;

  Picture shown = stored;
  if (transposes) std::swap(shown.height, shown.width);
  for (int64_t row = 0; row < stored.height; ++row) {
    for (int64_t column = 0; column < stored.width; ++column) {
      int64_t y = reverses_rows ? stored.height - 1 - row : row;
      int64_t x = reverses_columns ? stored.width - 1 - column : column;
      if (transposes) std::swap(y, x);
      std::copy_n(&stored.pixels[(row * stored.width + column) * stored.channels], stored.channels,
                  &shown.pixels[(y * shown.width + x) * stored.channels]);
    }
  }
  return shown;
}

}  // namespace kiln::io
