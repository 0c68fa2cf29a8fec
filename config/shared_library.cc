#include "config/shared_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <stdexcept>

namespace pgtether::config {

SharedLibrary::SharedLibrary(const std::string& file) : handle_(dlopen(file.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) fault_ = fmt::format("needs {}; install it ({})", file, dlerror());
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
  if (address == nullptr) throw std::runtime_error(fmt::format("cannot load {}", symbol));
  return address;
}

const SharedLibrary& libpq() {
  static const SharedLibrary kLibrary("libpq.so.5");
  return kLibrary;
}

const SharedLibrary& libcurl() {
  static const SharedLibrary kLibrary("libcurl.so.4");
  return kLibrary;
}

}  // namespace pgtether::config
