// Asio's own sources.
#include <asio/impl/src.hpp>
