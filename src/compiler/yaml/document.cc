#include "compiler/yaml/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <deque>
#include <map>
#include <sstream>

#include "common/base/error.h"

namespace kiln::yaml {

struct Node::Storage {
  std::string characters;
  std::deque<Record> records;
};

Node Node::of_text(std::string text) {
  Node node;
  node.record_ = {.kind = Kind::kScalar, .size = static_cast<uint32_t>(text.size())};
  node.storage_ = std::make_shared<const Storage>(Storage{std::move(text)});
  return node;
}

std::string_view Node::text() const {
  if (!is_scalar()) return {};
  return std::string_view(storage_->characters).substr(record_.first, record_.size);
}

Node Node::child(size_t index) const {
  Node node = *this;
  node.record_ = storage_->records[record_.first + index];
  return node;
}

bool Node::has(std::string_view key) const {
  for (size_t i = 0; is_map() && i < child_count(); i += 2) {
    if (child(i).text() == key) return true;
  }
  return false;
}

class TreeBuilder final : public YAML::EventHandler {
 public:
  Node root() const {
    Node node;
    node.storage_ = storage_;
    node.record_ = pending_.at(0);
    return node;
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.line = line_of(mark)}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "a value contains itself");
    add(found->second, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    add({Node::Kind::kScalar, tag == "tag:yaml.org,2002:binary", line_of(mark),
         static_cast<uint32_t>(storage_->characters.size()), static_cast<uint32_t>(value.size())},
        anchor);
    storage_->characters += value;
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({line_of(mark), anchor, pending_.size()});
  }
  void OnSequenceEnd() override { close(Node::Kind::kList); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    OnSequenceStart(mark, tag, anchor, style);
  }
  void OnMapEnd() override { close(Node::Kind::kMap); }

  static int line_of(const YAML::Mark& mark) { return std::max(mark.line + 1, 1); }

 private:
  /// A list or a map whose children are the last of `pending_`.
  struct Collection {
    int line;
    YAML::anchor_t anchor;
    size_t first_child;
  };

  void add(const Node::Record& record, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = record;
    pending_.push_back(record);
  }

  void close(Node::Kind kind) {
    const Collection collection = open_.back();
    open_.pop_back();
    std::deque<Node::Record>& records = storage_->records;
    const Node::Record record = {kind, false, collection.line,
                                 static_cast<uint32_t>(records.size()),
                                 static_cast<uint32_t>(pending_.size() - collection.first_child)};
    records.insert(records.end(), pending_.end() - record.size, pending_.end());
    pending_.resize(collection.first_child);
    add(record, collection.anchor);
  }

  std::shared_ptr<Node::Storage> storage_ = std::make_shared<Node::Storage>();
  std::vector<Node::Record> pending_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Node::Record> anchors_;
};

std::vector<Node> load_documents(std::string text, std::string_view prefix) {
  // It keeps the counts of characters and of records within 32 bits.
  constexpr size_t kMaxBytes = size_t{1} << 30;
  if (text.size() > kMaxBytes) fail("it is larger than the limit of 1 GiB");
  // yaml-cpp does not know that a lone CR ends a line.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::istringstream stream(std::move(text));
  std::vector<Node> documents;
  try {
    for (YAML::Parser parser(stream);;) {
      TreeBuilder builder;
      if (!parser.HandleNextDocument(builder)) return documents;
      documents.push_back(builder.root());
    }
  } catch (const YAML::Exception& error) {
    fail("{}line {}: it is not valid YAML: {}", prefix, TreeBuilder::line_of(error.mark),
         error.msg);
  }
}

}  // namespace kiln::yaml
