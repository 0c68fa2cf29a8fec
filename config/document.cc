#include "config/document.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <unistd.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <system_error>
#include <utility>

#include "config/wording.h"
#include "rules/units.h"

namespace pgtether::config {
namespace {

using Kind = Value::Kind;

constexpr Bytes kMaxFileSize = megabytes(1);
constexpr std::size_t kMaxDepth = 32;
// These two count every copy that an alias makes.
constexpr std::size_t kMaxValues = 200'000;
constexpr Bytes kMaxText = megabytes(8);

Origin at_line(Origin start, const YAML::Mark& mark) {
  if (start.is_file() && !mark.is_null()) start.line += mark.line;
  return start;
}

// yaml-cpp's own tree keeps duplicate keys and lets an alias contain itself, so this builds ours
// straight from the parser's events.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const Origin& start) : start_(start), root_{.origin = start} {}

  Value take() && { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // One more is let through for a closing "---"; `add` sees to it that it is empty.
    if (++documents_ > 2) make(Kind::kNothing, mark).fail(kOneDocument);
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(make(Kind::kNothing, mark), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Value value = make(Kind::kText, mark);
    // An unquoted password that begins with ! would otherwise lose its first word.
    if (tag != "?" && tag != "!" && !tag.starts_with("tag:yaml.org,2002:")) {
      value.fail("a value that begins with ! needs quotes");
    }
    value.raw = text;
    value.expands = start_.is_file();
    add(std::move(value), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Value here = make(Kind::kNothing, mark);
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) here.fail("an alias cannot stand inside its own anchor");
    charge(found->second, open_.size(), here);
    add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(make(Kind::kList, mark), anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(make(Kind::kMap, mark), anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  static constexpr std::string_view kOneDocument =
      "the YAML document has already ended here; check the indentation, and remove any ---";

  // A list or a map that has not ended yet.
  struct Open {
    Value value;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::optional<Value> key;
    absl::flat_hash_map<std::string, int> line_of_key;
    std::vector<Value> merged;
  };

  Value make(Kind kind, const YAML::Mark& mark) {
    Value value{.kind = kind, .origin = at_line(start_, mark)};
    charge(value, open_.size(), value);
    return value;
  }

  void charge(const Value& value, std::size_t depth, const Value& blamed) {
    text_ += Bytes{value.key.size() + value.raw.size()};
    if (depth > kMaxDepth) blamed.fail(fmt::format("nested more than {} deep", kMaxDepth));
    if (++values_ > kMaxValues || text_ > kMaxText) {
      blamed.fail(fmt::format("with its aliases written out, the file exceeds {} values or {}",
                              kMaxValues, to_string(kMaxText)));
    }
    for (const Value& child : value.children) charge(child, depth + 1, blamed);
  }

  void open(Value value, YAML::anchor_t anchor) {
    open_.push_back({.value = std::move(value), .anchor = anchor});
  }

  void close() {
    Open ended = std::move(open_.back());
    open_.pop_back();
    for (Value& entry : ended.merged) {
      if (ended.line_of_key.emplace(entry.key, entry.origin.line).second) {
        ended.value.children.push_back(std::move(entry));
      }
    }
    add(std::move(ended.value), ended.anchor);
  }

  void add(Value value, YAML::anchor_t anchor) {
    if (documents_ > 1) {
      if (value.kind != Kind::kNothing) value.fail(kOneDocument);
      return;
    }
    if (anchor != YAML::NullAnchor) anchored_[anchor] = value;
    if (open_.empty()) {
      root_ = std::move(value);
      return;
    }
    Open& parent = open_.back();
    if (parent.value.kind == Kind::kList) {
      parent.value.children.push_back(std::move(value));
    } else if (parent.key) {
      add_entry(parent, *std::exchange(parent.key, std::nullopt), std::move(value));
    } else {
      parent.key = std::move(value);
    }
  }

  static void add_entry(Open& map, const Value& key, Value value) {
    if (key.kind != Kind::kText || key.raw.empty()) key.fail("a key must be a name");
    value.key = key.raw;
    value.origin = key.origin;
    if (value.kind == Kind::kList) {
      for (Value& item : value.children) item.key = key.raw;
    }
    if (key.raw == "<<") {
      for (const Value& other : value.kind == Kind::kList ? value.children : std::vector{value}) {
        map.merged.insert(map.merged.end(), other.entries().begin(), other.entries().end());
      }
      return;
    }
    const auto [earlier, is_new] = map.line_of_key.emplace(key.raw, key.origin.line);
    if (!is_new) {
      value.fail(key.origin.is_file()
                     ? fmt::format("duplicate key; it is already on line {}", earlier->second)
                     : fmt::format("duplicate key {}", quote(key.raw)));
    }
    map.value.children.push_back(std::move(value));
  }

  Origin start_;
  Value root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Value> anchored_;
  int documents_ = 0;
  std::size_t values_ = 0;
  Bytes text_;
};

std::string explain(const YAML::Exception& error, std::string_view text) {
  // After a colon, yaml-cpp's messages repeat the input, which may be a secret.
  std::string cause = "not valid YAML: " + error.msg.substr(0, error.msg.find(':'));
  if (error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW ||
      error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW) {
    return cause + "; between { } or [ ], a value with ${…}, a comma or a bracket needs quotes";
  }
  if (error.msg == YAML::ErrorMsg::UNKNOWN_ANCHOR) {
    return cause + "; a value that begins with * needs quotes";
  }
  if (text.find("\n\t") != std::string_view::npos) return cause + "; indent with spaces, not tabs";
  if (text.find("\u00A0") != std::string_view::npos) {
    return cause + "; the file has a no-break space, which YAML does not take for a space";
  }
  return cause;
}

[[noreturn]] void fail_to_read(const std::string& path, const Value& blamed) {
  const std::string reason = std::generic_category().message(errno);
  blamed.fail(fmt::format("cannot read {}: {}", show_path(path), reason));
}

}  // namespace

Value parse_yaml(std::string text, const Origin& origin) {
  // Before a final line break, yaml-cpp lets an unclosed quote swallow the rest of the file.
  const bool is_utf8 = text.find('\0') == std::string::npos;
  if (is_utf8) absl::StripTrailingAsciiWhitespace(&text);
  // Nor does it take a lone CR for a line break, so a first comment would be the whole file.
  if (is_utf8) absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);

  std::istringstream stream(text);
  TreeBuilder builder(origin);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    Value{.origin = at_line(origin, error.mark)}.fail(explain(error, text));
  }
  return std::move(builder).take();
}

std::string read_file(const std::string& path, const Value& blamed) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  std::string text(kMaxFileSize.value + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) fail_to_read(path, blamed);
  if (text.size() > kMaxFileSize.value) {
    blamed.fail(fmt::format("{} is larger than {}", show_path(path), to_string(kMaxFileSize)));
  }
  text.shrink_to_fit();
  return text;
}

void require_readable(const std::string& path, const Value& blamed) {
  if (access(path.c_str(), R_OK) != 0) fail_to_read(path, blamed);
}

}  // namespace pgtether::config
