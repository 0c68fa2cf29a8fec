find_library(IDN_LIBRARY idn REQUIRED)

pgtether_library(protocol fmt::fmt-header-only OpenSSL::Crypto absl::strings ${IDN_LIBRARY})
