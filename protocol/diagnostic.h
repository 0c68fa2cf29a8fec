#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace pgtether::protocol {

// The fields of an ErrorResponse or NoticeResponse, in the order they came.
class Diagnostic {
 public:
  static constexpr char kSeverity = 'S';
  static constexpr char kUntranslatedSeverity = 'V';
  static constexpr char kSqlstate = 'C';
  static constexpr char kMessage = 'M';
  static constexpr char kDetail = 'D';
  static constexpr char kHint = 'H';
  static constexpr char kPosition = 'P';
  static constexpr char kRoutine = 'R';

  struct Field {
    char code;
    std::string text;
  };

  static Diagnostic error(std::string_view sqlstate, std::string_view message);
  static Diagnostic fatal(std::string_view sqlstate, std::string_view message);
  static Diagnostic warning(std::string_view sqlstate, std::string_view message);
  static Diagnostic notice(std::string_view message);
  static Diagnostic decode(std::string_view body);

  // Empty where the field is absent.
  [[nodiscard]] std::string_view get(char code) const;
  [[nodiscard]] std::string_view sqlstate() const { return get(kSqlstate); }
  [[nodiscard]] std::string_view message() const { return get(kMessage); }
  [[nodiscard]] bool is_fatal() const;

  Diagnostic& set(char code, std::string_view text);
  Diagnostic& make_fatal();
  // Moves the position, if there is one, by `characters`, but not before the start.
  void shift_position(std::ptrdiff_t characters);
  std::vector<Field>& fields() { return fields_; }

  [[nodiscard]] std::string as_error() const;
  [[nodiscard]] std::string as_notice() const;

 private:
  static Diagnostic make(std::string_view severity, std::string_view sqlstate,
                         std::string_view message);
  [[nodiscard]] std::string encode(char type) const;

  std::vector<Field> fields_;
};

// Decodes a diagnostic of any size from pieces of its body, keeping only the start of each field.
class DiagnosticReader {
 public:
  explicit DiagnosticReader(std::size_t max_field_size) : max_field_size_(max_field_size) {}

  void feed(std::string_view piece);
  Diagnostic take() { return std::move(diagnostic_); }

 private:
  Diagnostic diagnostic_;
  std::size_t max_field_size_;
  bool in_field_ = false;
  bool keeping_ = false;
};

}  // namespace pgtether::protocol
