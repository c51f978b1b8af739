#include "compiler/generation/folder.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/file.h"
#include "compiler/frontend/errors.h"

namespace kiln::generation {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKeptFiles[] = {"tokenizer.json",
                                           "tokenizer_config.json",
                                           "special_tokens_map.json",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "config.json",
                                           "generation_config.json",
                                           "genai_config.json",
                                           "preprocessor_config.json",
                                           "modules.json",
                                           "sentence_bert_config.json",
                                           "1_Pooling/config.json",
                                           "config_sentence_transformers.json"};

/// Python writes NaN and Infinity, which JSON lacks. No setting that Kiln reads can be one, so each
/// becomes a fraction of as many characters, and errors keep their places.
std::string with_finite_numbers(std::string text) {
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (is_quoted && text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      is_quoted = !is_quoted;
    else if (!is_quoted && text.compare(i, 3, "NaN") == 0)
      text.replace(i, 3, "0.0");
    else if (!is_quoted && text.compare(i, 8, "Infinity") == 0)
      text.replace(i, 8, "0.000000");
  }
  return text;
}

/// The folder's JSON files. A setting is written as its file's name and a JSON pointer.
class Settings {
 public:
  explicit Settings(const std::map<std::string, std::string>& files) {
    for (const std::string name : {"config.json", "generation_config.json", "genai_config.json"}) {
      if (!files.contains(name)) continue;
      try {
        roots_[name] = Json::parse(with_finite_numbers(files.at(name)));
      } catch (const Json::exception& error) {
        fail("{} is not valid JSON: {}", name, error.what());
      }
      if (!roots_[name].is_object()) fail("{} does not hold a JSON object", name);
    }
  }

  /// Empty if it is not set.
  std::string text(const std::string& setting) const {
    const Json* value = find(setting);
    if (value && !value->is_string()) fail("{} must be text", setting);
    return value ? value->get<std::string>() : "";
  }

  /// Of the first that is set. One number counts as a list.
  Ints integers(std::initializer_list<std::string> settings) const {
    for (const std::string& setting : settings) {
      const Json* value = find(setting);
      if (!value) continue;
      Ints numbers;
      for (const Json& item : *value) {
        if (!item.is_number_integer()) fail("{} must hold whole numbers", setting);
        numbers.push_back(item.get<int64_t>());
      }
      return numbers;
    }
    return {};
  }

 private:
  using Json = nlohmann::json;

  const Json* find(const std::string& setting) const {
    const Json::json_pointer pointer("/" + setting);
    return roots_.contains(pointer) && !roots_.at(pointer).is_null() ? &roots_.at(pointer)
                                                                     : nullptr;
  }

  Json roots_;
};

std::optional<fs::path> first_file(const fs::path& folder,
                                   std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const fs::path& place : {folder, folder / "onnx"}) {
      if (std::error_code ignored; is_regular_file(place / name, ignored)) return place / name;
    }
  }
  return std::nullopt;
}

fs::path only_model(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& place : {folder, folder / "onnx"}) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(place, ignored)) {
      if (file.extension() == ".onnx") names.push_back(file.lexically_relative(folder));
    }
  }
  std::ranges::sort(names);
  if (names.empty()) fail("the folder has no ONNX file; export one with `optimum-cli export onnx`");
  if (names.size() > 1)
    fail("the folder has no model.onnx, and several other models; name one of {}",
         frontend::quoted_list(names));
  return folder / names[0];
}

}  // namespace

ModelFolder::ModelFolder(const fs::path& folder) {
  for (const std::string_view name : kKeptFiles) {
    const std::optional<fs::path> file = first_file(folder, {name});
    if (!file) continue;
    files[std::string(name)] =
        with_context([&] { return std::string(name); },
                     [&] { return std::string(as_text(MappedFile::open(*file)->bytes())); });
  }
  const Settings settings(files);
  const Ints lengths = settings.integers(
      {"genai_config.json/model/context_length", "config.json/max_target_positions",
       "config.json/max_position_embeddings", "config.json/n_positions",
       "config.json/text_config/max_position_embeddings"});
  if (!lengths.empty() && lengths[0] > 0) context_length = lengths[0];
  stop_tokens =
      settings.integers({"generation_config.json/eos_token_id",
                         "genai_config.json/model/eos_token_id", "config.json/eos_token_id"});
  start_tokens = settings.integers(
      {"generation_config.json/decoder_start_token_id", "config.json/decoder_start_token_id"});

  const std::optional<fs::path> decoder =
      first_file(folder, {"decoder_model_merged.onnx", "decoder_with_past_model.onnx"});
  if (const std::optional<fs::path> encoder = first_file(folder, {"encoder_model.onnx"})) {
    main = *encoder;
    step = decoder;
    first_step = first_file(folder, {"decoder_model_merged.onnx", "decoder_model.onnx"});
    return;
  }
  const std::string named =
      fs::path(settings.text("genai_config.json/model/decoder/filename")).filename();
  const std::optional<fs::path> model = first_file(folder, {named, "model.onnx"});
  main = model ? *model : decoder ? *decoder : only_model(folder);
}

}  // namespace kiln::generation
