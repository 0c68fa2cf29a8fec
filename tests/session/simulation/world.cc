#include "tests/session/simulation/world.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "proxy/session/session.h"
#include "tests/session/write_support.h"

namespace pgtether::simulation {
namespace {

using session::Outbox;
using std::chrono::microseconds;

// One slot, for which the session may have to queue.
class Slot final : public Account, public session::Observer {
 public:
  Slot(Dice& dice, bool queues, Census& census) : dice_(dice), census_(census), queues_(queues) {}

  Admission admit(Claim, Instant) override {
    queued = (queued || !held) && queues_ && !dice_.one_in(3);
    held = true;
    return {queued ? Admission::Verdict::kQueued : Admission::Verdict::kGranted};
  }
  void release() override { held = queued = false; }
  Allowance charge(const Usage&) override { return {}; }
  Violation exhausted(Resource) override { return {}; }
  void on_violation(const Violation& violation, const Policy&, std::string_view) override {
    if (!violation.budget.empty()) ++census_[std::string(violation.budget)];
  }
  void on_connection_check_tried(bool) override {}

  bool held = false;
  bool queued = false;

 private:
  Dice& dice_;
  Census& census_;
  bool queues_;
};

session::Setup make_setup(const Scenario& scenario, Dice& dice) {
  const Policy& policy = scenario.policy;
  session::Setup setup{
      .policy = std::make_shared<const Policy>(policy),
      .managed = ManagedSettings(policy, {}),
      .injection = session::Injection::kProven,
      .client_key = protocol::backend::CancelKey{1, "1234"},
      .detail = dice.pick({session::Detail::kNothing, session::Detail::kStatements}),
      .pooled = dice.one_in(2)};
  for (const auto& [name, value] : setup.managed.inject()) setup.parameters.set(name, value);
  setup.parameters.set("server_version", std::to_string(scenario.server_version));
  return setup;
}

// Up to `most` bytes of an outbox, from `offset`.
std::string peek(const Outbox& outbox, std::size_t offset, std::size_t most = std::string::npos) {
  std::string bytes;
  for (std::string_view piece : outbox.pieces()) {
    offset -= protocol::take(piece, offset).size();
    bytes += piece.substr(0, most - bytes.size());
  }
  return bytes;
}

class World {
 public:
  World(std::uint64_t seed, Census& census, std::string* story)
      : dice_(seed),
        referee_(scenario_, backend_, now_, census, story),
        slot_(dice_, scenario_.weather.queues, census) {}

  void run() {
    after_session_call();
    while (!session_.ended()) {
      promise(now_ < Instant(std::chrono::minutes(10)), "the session ends");
      if (act()) {
        now_ += microseconds(dice_.below(200));
      } else {
        check_not_stuck();
        now_ = std::min(next_tick_, cancel_ ? std::max(now_, cancel_->at) : next_tick_);
      }
      if (now_ >= next_tick_ || dice_.one_in(30)) tick();
      if (!session_.ended()) invite_trouble();
      if (!session_.ended() && !server_gone_) referee_.check_deadlines();
    }
    finish();
  }

 private:
  // Each may be held up for a while.
  enum Party : std::uint8_t { kClientWrites, kClientReads, kUplink, kDownlink, kParties };

  struct Cancel {
    Instant at;
    bool will_land;
  };

  [[nodiscard]] bool awake(Party party) const { return now_ >= stalled_until_.at(party); }

  void stall(Party party) {
    constexpr std::array kNames = {"the client's writing", "the client's reading", "the uplink",
                                   "the downlink"};
    const int time = dice_.pick({30, 500, 1200, 5000});
    stalled_until_.at(party) = now_ + Duration(time);
    referee_.tell(fmt::format("{} stalls for {} ms", kNames.at(party), time));
  }

  // Does one of the things that can happen now, if any can.
  bool act() {
    constexpr std::array kActions = {&World::client_writes, &World::session_reads_client,
                                     &World::client_reads,  &World::server_reads,
                                     &World::server_works,  &World::session_reads_server,
                                     &World::cancel_moves};
    const std::uint64_t first = dice_.below(kActions.size());
    for (std::size_t count = 0; count < kActions.size(); ++count) {
      if ((this->*kActions.at((first + count) % kActions.size()))()) return true;
    }
    return false;
  }

  std::size_t piece_size() {
    return 1 + dice_.below(dice_.pick<std::size_t>({8, 100, kLargestRead, kLargestRead}));
  }

  [[nodiscard]] bool client_waits() const {
    return turn_ > 0 && scenario_.turns[turn_ - 1].waits && referee_.client_awaits_reply();
  }

  bool client_writes() {
    if (client_gone_ || !awake(kClientWrites) || client_waits()) return false;
    if (turn_ == scenario_.turns.size()) {
      client_leaves();
    } else {
      referee_.client_sent(scenario_.turns[turn_].bytes);
      from_client_ += scenario_.turns[turn_++].bytes;
      if (scenario_.weather.client_dawdles && dice_.one_in(4)) stall(kClientWrites);
    }
    return true;
  }

  void client_leaves() {
    referee_.tell("the client hangs up");
    referee_.client_left();
    client_gone_ = true;
  }

  bool session_reads_client() {
    if (!session_.wants_client_bytes() || heard_client_leave_) return false;
    if (!from_client_.empty()) {
      session_.on_client_bytes(read_from(from_client_), now_);
    } else if (client_gone_) {
      heard_client_leave_ = true;
      session_.on_client_closed(now_);
    } else {
      return false;
    }
    return after_session_call();
  }

  bool client_reads() {
    if (session_.to_client().empty() || !awake(kClientReads)) return false;
    if (session_.output_can_wait() && !output_is_due_) return false;
    write(session_.to_client(), seen_to_client_);
    output_is_due_ &= !session_.to_client().empty();
    return true;
  }

  bool server_reads() {
    if (session_.to_server().empty() || !awake(kUplink)) return false;
    const std::string bytes = write(session_.to_server(), seen_to_server_);
    if (!server_gone_) backend_.receive(bytes);
    from_server_ += backend_.take_output();
    return true;
  }

  // Not while its socket is full: then even a cancel has to wait.
  bool server_works() {
    if (server_gone_ || !backend_.has_work() || backend_.asleep(now_)) return false;
    if (from_server_.size() >= kLargestRead) return false;
    backend_.step(now_);
    from_server_ += backend_.take_output();
    return true;
  }

  bool session_reads_server() {
    if (!session_.wants_server_bytes() || !awake(kDownlink)) return false;
    if (!from_server_.empty()) {
      session_.on_server_bytes(read_from(from_server_), now_);
    } else if (server_gone_) {
      session_.on_server_closed();
    } else {
      return false;
    }
    return after_session_call();
  }

  // First the signal lands, and then the connection that carried it closes.
  bool cancel_moves() {
    if (!cancel_ || now_ < cancel_->at) return false;
    if (std::exchange(cancel_->will_land, false)) {
      referee_.tell("the cancel lands");
      backend_.cancel();
      cancel_->at = now_ + Duration(dice_.below(4));
      return true;
    }
    cancel_.reset();
    referee_.cancel_done();
    session_.on_cancel_done(now_);
    return after_session_call();
  }

  std::string_view read_from(std::string& pipe) {
    buffer_ = pipe.substr(0, piece_size());
    pipe.erase(0, buffer_.size());
    return buffer_;
  }

  std::string write(Outbox& outbox, std::size_t& seen) {
    const bool was_backlogged = session_.backlogged();
    std::string bytes = peek(outbox, 0, piece_size());
    outbox.consume(bytes.size());
    seen -= bytes.size();
    if (was_backlogged && !session_.backlogged()) {
      session_.on_progress(now_);
      after_session_call();
    }
    return bytes;
  }

  bool after_session_call() {
    show_referee();
    if (session_.take_cancel()) {
      referee_.cancel_sent();
      const bool lost = scenario_.weather.lost_cancels && dice_.one_in(2);
      const Duration delay(lost ? dice_.pick({1, 900, 60'000}) : dice_.pick({0, 1, 3, 20}));
      cancel_ = {now_ + delay, !lost || dice_.one_in(3)};
    }
    show_referee();
    // The read buffer is about to serve another session.
    session_.to_client().keep();
    std::ranges::fill(buffer_, '?');
    referee_.check_bounds(session_);
    promise(!slot_.held || !session_.idle(), "an idle session holds no slot");
    return true;
  }

  void show_referee() {
    const auto news = [](const Outbox& outbox, std::size_t& seen) {
      return peek(outbox, std::exchange(seen, outbox.size()));
    };
    const std::string to_server = news(session_.to_server(), seen_to_server_);
    referee_.session_said(news(session_.to_client(), seen_to_client_), to_server);
  }

  void tick() {
    next_tick_ = now_ + kTick;
    if (!session_.needs_ticks()) return;
    output_is_due_ = true;
    session_.on_tick(now_);
    after_session_call();
  }

  void invite_trouble() {
    const Weather& weather = scenario_.weather;
    if (dice_.one_in(200)) backend_.notify();
    // It counts as bytes of whatever is running, which the oracle cannot know.
    if (scenario_.policy.max_bytes > megabytes(1) && !server_gone_ && dice_.one_in(50)) {
      backend_.warn();
      from_server_ += backend_.take_output();
    }
    if (weather.client_cancels && dice_.one_in(60)) {
      referee_.client_cancelled();
      session_.on_client_cancel(now_);
      after_session_call();
    }
    if (weather.stalls && dice_.one_in(200)) stall(dice_.pick({kClientReads, kUplink, kDownlink}));
    if (weather.client_vanishes && !client_gone_ && dice_.one_in(300)) {
      from_client_.resize(dice_.below(from_client_.size() + 1));
      client_leaves();
    }
    if (weather.server_vanishes && !server_gone_ && dice_.one_in(300)) {
      referee_.tell("the server dies");
      referee_.server_left();
      from_server_.resize(dice_.below(from_server_.size() + 1));
      server_gone_ = true;
    }
  }

  // Otherwise a timeout could hide that all three wait for one another.
  void check_not_stuck() {
    const bool stalled = !awake(kUplink) || !awake(kDownlink);
    promise(!client_waits() || client_gone_ || stalled || cancel_ || slot_.queued ||
                backend_.asleep(now_) || !session_.to_client().empty(),
            "a client that waits gets its reply");
  }

  // At worst, nothing stops the server from doing all that it has been sent.
  void finish() {
    referee_.tell("the session ends");
    promise(!slot_.held, "a session that has ended holds no slot");
    promise(server_gone_ || !backend_.asleep(now_) || session_.abandoned_work(),
            "work that is left running is reported");
    while (!server_gone_ && backend_.has_work()) backend_.step(now_);
    referee_.check_end(session_);
  }

  Dice dice_;
  Instant now_;
  const Scenario scenario_ = invent_scenario(dice_);
  Backend backend_{scenario_.vocabulary};
  Referee referee_;
  Slot slot_;
  session::LocalWriteServices write_services_;
  session::Session session_{make_setup(scenario_, dice_), slot_, slot_, write_services_, now_};

  std::size_t turn_ = 0;
  std::string from_client_;
  std::string from_server_;
  std::string buffer_;
  // How much of each outbox the referee has been shown.
  std::size_t seen_to_client_ = 0;
  std::size_t seen_to_server_ = 0;

  std::array<Instant, kParties> stalled_until_{};
  std::optional<Cancel> cancel_;
  Instant next_tick_;
  bool output_is_due_ = false;
  bool client_gone_ = false;
  bool heard_client_leave_ = false;
  bool server_gone_ = false;
};

}  // namespace

void simulate(std::uint64_t seed, Census& census, std::string* story) {
  World(seed, census, story).run();
}

}  // namespace pgtether::simulation
