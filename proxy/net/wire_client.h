#pragma once

#include "proxy/net/worker.h"

namespace pgtether::net {

// The whole life of a connection that speaks PostgreSQL's protocol: login, session and parting.
Task serve_wire_client(Worker& worker, Descriptor connection);

}  // namespace pgtether::net
