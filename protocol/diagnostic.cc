#include "protocol/diagnostic.h"

#include <algorithm>
#include <charconv>

#include "protocol/backend.h"
#include "protocol/wire.h"

namespace pgtether::protocol {

Diagnostic Diagnostic::make(std::string_view severity, std::string_view sqlstate,
                            std::string_view message) {
  Diagnostic diagnostic;
  diagnostic.set(kSeverity, severity).set(kUntranslatedSeverity, severity);
  diagnostic.set(kSqlstate, sqlstate).set(kMessage, message);
  return diagnostic;
}

Diagnostic Diagnostic::error(std::string_view sqlstate, std::string_view message) {
  return make("ERROR", sqlstate, message);
}

Diagnostic Diagnostic::fatal(std::string_view sqlstate, std::string_view message) {
  return make("FATAL", sqlstate, message);
}

Diagnostic Diagnostic::warning(std::string_view sqlstate, std::string_view message) {
  return make("WARNING", sqlstate, message);
}

Diagnostic Diagnostic::notice(std::string_view message) { return make("NOTICE", "00000", message); }

Diagnostic Diagnostic::decode(std::string_view body) {
  DiagnosticReader reader(body.size());
  reader.feed(body);
  return reader.take();
}

std::string_view Diagnostic::get(char code) const {
  const auto field = std::ranges::find(fields_, code, &Field::code);
  return field == fields_.end() ? std::string_view() : field->text;
}

bool Diagnostic::is_fatal() const {
  // Poolers send only the field that a server translates.
  const std::string_view untranslated = get(kUntranslatedSeverity);
  const std::string_view severity = untranslated.empty() ? get(kSeverity) : untranslated;
  return severity == "FATAL" || severity == "PANIC";
}

Diagnostic& Diagnostic::set(char code, std::string_view text) {
  // A zero byte would end the field early, and let the rest pose as another.
  text = text.substr(0, text.find('\0'));
  if (const auto field = std::ranges::find(fields_, code, &Field::code); field != fields_.end()) {
    field->text = text;
  } else {
    fields_.push_back({code, std::string(text)});
  }
  return *this;
}

Diagnostic& Diagnostic::make_fatal() {
  return is_fatal() ? *this : set(kSeverity, "FATAL").set(kUntranslatedSeverity, "FATAL");
}

void Diagnostic::shift_position(std::ptrdiff_t characters) {
  const std::string_view text = get(kPosition);
  int position = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), position).ec != std::errc{}) return;
  set(kPosition, std::to_string(std::max<std::ptrdiff_t>(position + characters, 1)));
}

std::string Diagnostic::as_error() const { return encode(backend::kErrorResponse); }

std::string Diagnostic::as_notice() const { return encode(backend::kNoticeResponse); }

std::string Diagnostic::encode(char type) const {
  Writer writer(type);
  for (const Field& field : fields_) writer.byte(field.code).cstring(field.text);
  return writer.byte('\0').finish();
}

void DiagnosticReader::feed(std::string_view piece) {
  // The protocol defines 18 fields.
  constexpr std::size_t kMaxFields = 32;

  std::vector<Diagnostic::Field>& fields = diagnostic_.fields();
  while (!piece.empty()) {
    if (!in_field_) {
      in_field_ = piece[0] != '\0';
      keeping_ = in_field_ && fields.size() < kMaxFields;
      if (keeping_) fields.push_back({piece[0], {}});
      piece.remove_prefix(1);
      continue;
    }
    const std::size_t end = piece.find('\0');
    if (keeping_) {
      std::string& text = fields.back().text;
      text.append(piece.substr(0, std::min(end, max_field_size_ - text.size())));
    }
    if (end == std::string_view::npos) return;
    in_field_ = false;
    piece.remove_prefix(end + 1);
  }
}

}  // namespace pgtether::protocol
