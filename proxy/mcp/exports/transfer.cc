#include "proxy/mcp/exports/transfer.h"

#include <atomic>
#include <utility>

#include "proxy/mcp/exports/destination.h"
#include "proxy/mcp/exports/sha256.h"

namespace pgtether::mcp::exports {

struct Transfer::State {
  State(const ExportLink& link, const std::string& path)
      : destination(link.kind == ExportLink::Kind::kFolder
                        ? folder_destination(link, path)
                        : bucket_destination(link, path, abandoned)) {}

  std::atomic<bool> abandoned = false;
  std::unique_ptr<Destination> destination;
  std::string bytes;
  Sha256 digest;
};

Transfer::Transfer(net::Loop& loop, Threads& threads, const std::string& principal,
                   const ExportLink& link, const std::string& path)
    : loop_(loop),
      state_(std::make_shared<State>(link, path)),
      thread_(threads.take(principal, state_)) {}

Transfer::~Transfer() {
  state_->abandoned = true;
  if (!settled_) thread_.post([state = std::move(state_)] { state->destination->discard(); });
}

net::Async<Failure> Transfer::open() {
  return thread_.run(loop_, [state = state_] { return state->destination->open(); });
}

net::Async<Failure> Transfer::write(std::string& bytes) {
  written_ += Bytes{bytes.size()};
  state_->bytes.swap(bytes);
  bytes.clear();
  return thread_.run(loop_, [state = state_] {
    state->digest.add(state->bytes);
    return state->destination->write(state->bytes);
  });
}

net::Async<Failure> Transfer::publish() {
  return thread_.run(loop_, [state = state_] { return state->destination->publish(); });
}

std::string Transfer::keep() {
  settled_ = true;
  return state_->digest.finish();
}

net::Task Transfer::discard() {
  settled_ = true;
  return thread_.run(loop_, [state = state_] { state->destination->discard(); });
}

}  // namespace pgtether::mcp::exports
