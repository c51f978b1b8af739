#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kiln/io.h"
#include "support/options.h"

namespace kiln::tool {

/// One `--input-dataset`.
struct DataSource {
  std::string input;
  FileFormat format = FileFormat::kRawBinary;
  bool is_list = false;
  /// The list, or the folder.
  std::filesystem::path path;
  /// What a list's relative paths start from.
  std::filesystem::path base;
};

struct DataArguments {
  std::vector<DataSource> sources;
  ImageOptions image;
  int threads = 0;
};

void add_data_options(const Command& command, DataArguments& arguments);

/// The model and the lists, which an output must not replace.
std::vector<std::string> files_read(const std::string& model, const DataArguments& data);

/// Files for each of a model's inputs. Entry i of each forms run i.
class DataSet {
 public:
  /// Throws unless each input that needs data has some, all are equally long, and every file
  /// exists.
  DataSet(const DataArguments& arguments, const std::vector<Anchor>& inputs);

  int64_t size() const;
  NamedData read(int64_t index) const;

  /// The files of one run, for messages.
  std::string files_text(int64_t index) const;

  /// Each run's file for the first input that has a data set.
  std::vector<std::filesystem::path> first_files() const;

 private:
  struct Column {
    DataSource source;
    Anchor input;
    std::vector<std::filesystem::path> files;
  };

  std::vector<Column> columns_;
  ImageOptions image_;
};

}  // namespace kiln::tool
