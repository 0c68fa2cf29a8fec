#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proxy/mcp/exports/threads.h"
#include "proxy/mcp/operations.h"
#include "proxy/mcp/sandboxes/keeper.h"
#include "proxy/mcp/writes/receipts.h"

namespace pgtether::mcp {

// Who is calling, under one configuration. It has proved that already.
struct Identity {
  // Where the configuration has just one principal.
  static Identity only(const std::shared_ptr<net::Runtime>& runtime) {
    return {runtime, &runtime->config().principals.front()};
  }

  [[nodiscard]] const Config& config() const { return runtime->config(); }
  [[nodiscard]] const Policy& policy() const { return *principal->policy; }

  // What a wire client with this principal's secret would get at `profile`, if anything.
  [[nodiscard]] std::optional<net::Grant> grant(const Profile& profile,
                                                void (*adapt_policy)(Policy&) = nullptr) const;
  [[nodiscard]] std::vector<const Profile*> profiles() const;

  std::shared_ptr<net::Runtime> runtime;
  const Principal* principal = nullptr;
  std::optional<IpAddress> address;
  // During a call, the id that its sessions and its records carry.
  std::string operation;
};

// What all calls of one process share. It lives on one worker.
struct Service {
  explicit Service(net::Worker& home) : worker(home) {}

  net::Worker& worker;
  // Ahead of the operations, whose exports clean up on these as they are abandoned.
  exports::Threads export_threads;
  writes::Receipts receipts{worker};
  Connections connections{worker};
  sandboxes::Keeper sandboxes{worker};
  Operations operations{connections};
};

// One use of a tool. Its arguments have the types that the tool declares.
struct Call {
  [[nodiscard]] std::string_view text(std::string_view name) const {
    return text_of(member(arguments, name));
  }
  [[nodiscard]] bool flag(std::string_view name) const { return member(arguments, name) == true; }

  // For the profile that the call names, or else the caller's first.
  [[nodiscard]] std::variant<net::Grant, Error> grant(void (*adapt_policy)(Policy&)) const;
  // An order for `statement` there, paged as the call and the policy say.
  [[nodiscard]] std::variant<Order, Error> order(void (*adapt_policy)(Policy&),
                                                 Statement statement) const;
  // Runs it, and gives its first page.
  Async<Envelope> perform(Order order);

  Service& service;
  Identity identity;
  Json arguments;
  // What the call is waiting for, so that its progress can be told.
  std::weak_ptr<const Operation> operation;
};

}  // namespace pgtether::mcp
