#include "profile/dataset.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>

#include "profile/list_file.h"
#include "support/choices.h"
#include "support/errors.h"
#include "support/inputs.h"

namespace kiln::tool {
namespace {

using Path = std::filesystem::path;

const Choices<FileFormat> kFormats = {{"rawbin", FileFormat::kRawBinary},
                                      {"rawtxt", FileFormat::kRawText},
                                      {"npy", FileFormat::kNpy},
                                      {"image", FileFormat::kImage}};

/// An input's name may hold commas, so it ends where a format and a source follow.
size_t find_format(const std::vector<std::string>& fields) {
  for (size_t i = 1; i + 1 < fields.size(); ++i) {
    const bool is_format =
        std::ranges::count(kFormats, fields[i], &Choices<FileFormat>::value_type::first) > 0;
    if (is_format && (fields[i + 1] == "file" || fields[i + 1] == "dir")) return i;
  }
  return 1;
}

DataSource parse_source(const std::string& text) {
  const std::vector<std::string> fields = split(text, ',');
  const auto refuse = [&](std::string_view problem) {
    return UsageError(fmt::format(
        "'{}' {}; expected NAME,FORMAT,file,LIST[,BASE] or NAME,FORMAT,dir,DIR", text, problem));
  };
  const size_t at = find_format(fields);
  if (std::ranges::any_of(fields, &std::string::empty)) throw refuse("has an empty field");
  if (fields.size() < at + 3) throw refuse("has too few fields");
  DataSource source{fmt::format("{}", fmt::join(fields.begin(), fields.begin() + at, ",")),
                    choose(fields[at], kFormats),
                    choose<bool>(fields[at + 1], {{"file", true}, {"dir", false}}), fields[at + 2]};
  if (fields.size() > at + (source.is_list ? 4 : 3)) throw refuse("has too many fields");
  if (fields.size() == at + 4) source.base = fields.back();
  return source;
}

std::vector<Path> listed_files(const DataSource& source) {
  std::vector<Path> files;
  for (const ListLine& line : read_list(source.path)) {
    const Path& file = files.emplace_back(source.base / line.fields[0]);
    std::error_code unknown;
    if (std::filesystem::is_regular_file(file, unknown)) continue;
    fail("{}: there is no file '{}'{}", line.place, file.string(),
         source.base.empty() && file.is_relative()
             ? "; a path starts from BASE or else the current folder, and needs "
               "quotes if it has spaces"
             : "");
  }
  return files;
}

/// What file managers leave in a folder.
bool is_litter(const std::string& name) {
  const std::string plain = lowercase(name);
  return name.starts_with('.') || plain == "thumbs.db" || plain == "desktop.ini";
}

std::vector<Path> files_in_folder(const Path& folder) {
  std::error_code error;
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (is_litter(entry.path().filename())) continue;
    // A broken link is kept, for reading to refuse: skipping it would shift the other entries.
    if (entry.is_regular_file() || !entry.exists()) files.push_back(entry.path());
  }
  if (error) fail("{}: {}", folder.string(), error.message());
  std::ranges::sort(files, {}, &Path::native);
  return files;
}

std::string names_text(const std::vector<Anchor>& inputs) {
  std::string text;
  for (const Anchor& input : inputs) text += (text.empty() ? "'" : ", '") + input.name + "'";
  return text.empty() ? "none" : text;
}

}  // namespace

void add_data_options(const Command& command, DataArguments& arguments) {
  const auto add = [&](const std::string& text) {
    arguments.sources.push_back(parse_source(text));
  };
  command
      .option("--input-dataset", "NAME,FORMAT,SOURCE,OPTS",
              "For each input: rawbin, rawtxt, npy or image; then file,LIST[,BASE] or dir,DIR", add)
      .repeated();
  add_image_options(command, arguments.image);
  add_threads_option(command, arguments.threads);
}

std::vector<std::string> files_read(const std::string& model, const DataArguments& data) {
  std::vector<std::string> files = {model};
  for (const DataSource& source : data.sources) files.push_back(source.path);
  return files;
}

DataSet::DataSet(const DataArguments& arguments, const std::vector<Anchor>& inputs)
    : image_(arguments.image) {
  check_image_options(image_);
  const std::vector<DataSource>& sources = arguments.sources;
  for (const DataSource& source : sources) {
    const auto input = std::ranges::find(inputs, source.input, &Anchor::name);
    if (input == inputs.end()) {
      fail("{}: the model has no input '{}'; its inputs are {}", source.path.string(), source.input,
           names_text(inputs));
    }
    if (std::ranges::count(sources, source.input, &DataSource::input) > 1) {
      fail("{}: input '{}' has two data sets", source.path.string(), source.input);
    }
    if (input->kind != Kind::kTensor) {
      fail("input '{}' is not a tensor, so files cannot feed it", source.input);
    }
    columns_.push_back(
        {source, *input, source.is_list ? listed_files(source) : files_in_folder(source.path)});
    for (const std::filesystem::path& file : columns_.back().files) protect_input(file);
  }
  for (const Anchor& input : inputs) {
    if (input.optional || std::ranges::count(sources, input.name, &DataSource::input) > 0) continue;
    fail("input '{0}' has no data set; add --input-dataset {0},FORMAT,SOURCE,OPTS", input.name);
  }
  for (const Column& column : columns_) {
    const std::string path = column.source.path;
    if (column.files.empty()) {
      fail("{}: expected files for input '{}', and found none", path, column.input.name);
    }
    if (std::ssize(column.files) == size()) continue;
    fail(
        "data sets must be equally long, but {} has {} files for input '{}', and {} "
        "has {} for '{}'",
        columns_[0].source.path.string(), size(), columns_[0].input.name, path, column.files.size(),
        column.input.name);
  }
}

/// A model that needs no input runs once.
int64_t DataSet::size() const { return columns_.empty() ? 1 : std::ssize(columns_[0].files); }

NamedData DataSet::read(int64_t index) const {
  NamedData inputs;
  for (const Column& column : columns_) {
    const Path& file = column.files[index];
    const Tensor tensor = read_input(file, column.source.format, column.input, image_);
    const bool has_no_header = column.source.format != FileFormat::kNpy;
    if (tensor.size() == 0 && has_no_header) {
      fail("input '{}': {}: expected data, but the file is empty", column.input.name,
           file.string());
    }
    inputs[column.input.name] = tensor;
  }
  return inputs;
}

std::string DataSet::files_text(int64_t index) const {
  std::string text;
  for (const Column& column : columns_) {
    text += (text.empty() ? "" : " with ") + column.files[index].string();
  }
  return text;
}

std::vector<Path> DataSet::first_files() const {
  return columns_.empty() ? std::vector<Path>() : columns_[0].files;
}

}  // namespace kiln::tool
