#pragma once

#include <string>

namespace pgtether::config {

// A library that is loaded only for a configuration that needs it, and then stays. libpq and
// libcurl bring two dozen others with them, which take as long to load as all the rest.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& file);

  // Why it cannot be used, or empty. Whoever reads the configuration checks this.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] void* find(const char* symbol) const;

 private:
  void* handle_;
  std::string fault_;
};

const SharedLibrary& libpq();
const SharedLibrary& libcurl();

}  // namespace pgtether::config

// A function of the library, with the type that its header gives it.
#define PGTETHER_IMPORT(library, name) \
  reinterpret_cast<decltype(&::name)>(::pgtether::config::library().find(#name))
#define LIBPQ(name) PGTETHER_IMPORT(libpq, name)
#define LIBCURL(name) PGTETHER_IMPORT(libcurl, name)
