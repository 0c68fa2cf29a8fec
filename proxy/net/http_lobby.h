#pragma once

#include "proxy/net/descriptor.h"
#include "proxy/net/http_handler.h"
#include "proxy/net/worker.h"

namespace pgtether::net {

// serve_http_client(), with a seat in the lobby until the client has shown a token.
Task serve_http_guest(Worker& worker, Descriptor connection, HttpHandler& handler);

}  // namespace pgtether::net
