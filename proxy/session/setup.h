#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "protocol/backend.h"
#include "proxy/session/report.h"
#include "proxy/session/server_parameters.h"
#include "proxy/session/writes/counter_baseline.h"
#include "rules/managed_settings.h"
#include "rules/policy.h"

namespace pgtether::session {

// How the managed settings reach the server.
enum class Injection : std::uint8_t {
  kAtStartup,  // they were in the start-up packet, and must be read back
  kBySet,      // behind a pooler in session mode
  kProven,     // a pooled connection, on which they have been read back before
};

// What a session starts from, once both logins are done.
struct Setup {
  std::shared_ptr<const Policy> policy;
  ManagedSettings managed;
  // The principal's role and pinned settings.
  ManagedSettings::Values pinned;
  Injection injection = Injection::kAtStartup;
  bool try_connection_check = false;

  std::string database;
  ServerParameters parameters;
  CounterBaseline counter_baseline;
  // The server's process id with a secret of the proxy's own. Absent if the server gave no key.
  std::optional<protocol::backend::CancelKey> client_key;

  Bytes max_message_size = megabytes(128);
  // Makes this session's trace ids unique.
  std::uint64_t trace_seed = 0;
  // How much the observer hears of each statement.
  Detail detail = Detail::kNothing;
  // Whether to reset the server connection for another client, when this one leaves.
  bool pooled = false;
};

}  // namespace pgtether::session
