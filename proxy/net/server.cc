#include "proxy/net/server.h"

#include <spdlog/spdlog.h>

#include <future>
#include <utility>

#include "proxy/net/admin.h"
#include "proxy/net/http_lobby.h"
#include "proxy/net/listener.h"
#include "proxy/net/router.h"
#include "proxy/net/tether.h"
#include "proxy/net/wire_client.h"
#include "proxy/observe/audit_log.h"

namespace pgtether::net {
namespace {

// Long enough for stop_backend() to run its course.
constexpr Duration kTimeToStopBackends = std::chrono::seconds(5);

Task expire_pooled_connections(Worker& worker) {
  while (true) {
    const Duration timeout = worker.runtime()->config().pool_idle_timeout;
    co_await sleep(worker.loop(), std::min<Duration>(timeout, std::chrono::seconds(1)));
    for (const auto& [name, route] : worker.runtime()->routes()) route->pool.expire(now());
  }
}

void warn_of_fixed_settings(const Config& running, const Config& wanted) {
  const auto warn_if = [](bool differs, std::string_view key) {
    if (differs) spdlog::warn("{} has changed, which takes effect only at a restart", key);
  };
  warn_if(running.listen != wanted.listen, "listen");
  warn_if(running.http != wanted.http, "http");
  warn_if(running.workers != wanted.workers, "workers");
  warn_if(running.state != wanted.state, "state");
  warn_if(running.audit != wanted.audit, "audit");
  warn_if(running.audit_literals != wanted.audit_literals, "audit_literals");
}

absl::StatusOr<std::shared_ptr<Runtime>> load_runtime(Config config) {
  if (absl::Status status = check_admin_token(config); !status.ok()) return status;
  return Runtime::load(std::move(config));
}

class ThreadedServer final : public Server {
 public:
  ThreadedServer(std::shared_ptr<Runtime> runtime, ServerOptions options)
      : commons_{.options = std::move(options)}, runtime_(std::move(runtime)) {
    while (workers_.size() < runtime_->config().workers) {
      workers_.push_back(std::make_unique<Worker>(commons_, runtime_));
    }
  }

  // The ledger outlives the sessions, and the loops outlive the ledger, which posts to them.
  ~ThreadedServer() override {
    for (const auto& worker : workers_) worker->join();
    http_handler_.reset();
    commons_.ledger.reset();
  }

  absl::Status open() {
    auto ledger = Ledger::open({runtime_->config().state, [this](const std::string& key) {
                                  if (const auto session = commons_.cancels.find(key)) {
                                    session->worker->visit(session->id, &Tether::on_client_cancel);
                                  }
                                }});
    if (!ledger.ok()) return ledger.status();
    commons_.ledger = *std::move(ledger);
    if (absl::Status status = prepare_ledger(runtime_->config()); !status.ok()) return status;
    if (absl::Status status = open_audit_file(); !status.ok()) return status;
    if (absl::Status status = listen(); !status.ok()) return status;

    const absl::StatusOr<std::vector<Endpoint>> http = listen_for_http();
    if (!http.ok()) return http.status();

    spawn(expire_pooled_connections);
    for (const auto& worker : workers_) worker->start();
    for (const Endpoint& endpoint : *http) spdlog::info("serving HTTP on {}", to_string(endpoint));
    for (const Endpoint& endpoint : endpoints_)
      spdlog::info("listening on {}", to_string(endpoint));
    return absl::OkStatus();
  }

  [[nodiscard]] std::vector<Endpoint> endpoints() const override { return endpoints_; }
  [[nodiscard]] Totals totals() const override { return commons_.scoreboard.totals(); }

  void spawn(std::function<Task(Worker&)> start) override {
    Worker& first = *workers_.front();
    first.loop().post([&first, start = std::move(start)] { first.spawn(start(first)); });
  }

  absl::Status reload(Config config) override {
    auto runtime = load_runtime(std::move(config));
    if (!runtime.ok()) return runtime.status();
    if (absl::Status status = prepare_ledger((*runtime)->config()); !status.ok()) return status;
    warn_of_fixed_settings(runtime_->config(), (*runtime)->config());

    close_pools();
    runtime_ = *std::move(runtime);
    on_every_worker([&](Worker& worker) { worker.reload(runtime_); });
    return absl::OkStatus();
  }

  void reopen_audit_file() override {
    const absl::Status status = commons_.audit ? commons_.audit->reopen() : absl::OkStatus();
    if (!status.ok()) spdlog::error("{}; the old file stays", std::string(status.message()));
  }

  void stop(Duration drain) override {
    on_every_worker([&](Worker& worker) {
      if (&worker == workers_.front().get()) listeners_.clear();
      worker.enter(Worker::Phase::kDraining);
    });
    close_pools();
    commons_.activity.wait_for_rest(drain);
    on_every_worker([](Worker& worker) { worker.enter(Worker::Phase::kStopping); });
    commons_.activity.wait_for_rest(kTimeToStopBackends);
    for (const auto& worker : workers_) worker->join();
    http_handler_.reset();
    // Now, because exec may end the process by a signal.
    commons_.audit.reset();
  }

 private:
  absl::Status prepare_ledger(const Config& config) const {
    absl::Status status;
    for (const auto& [name, policy] : config.policies) {
      if (status.ok()) status = commons_.ledger->prepare(*policy);
    }
    return status;
  }

  absl::Status open_audit_file() {
    const Config& config = runtime_->config();
    if (config.audit.empty()) return absl::OkStatus();
    auto audit = observe::AuditLog::open(config.audit, config.audit_literals);
    if (!audit.ok()) return audit.status();
    commons_.audit = *std::move(audit);
    return absl::OkStatus();
  }

  absl::Status listen() {
    for (const Endpoint& endpoint : runtime_->config().listen) {
      auto listener = Listener::open(workers_.front()->loop(), endpoint, commons_.lobby,
                                     [this](Descriptor client) { hand_out(std::move(client)); });
      if (!listener.ok()) return listener.status();
      std::ranges::copy((*listener)->endpoints(), std::back_inserter(endpoints_));
      listeners_.push_back(*std::move(listener));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Endpoint>> listen_for_http() {
    const std::optional<Endpoint>& endpoint = runtime_->config().http;
    if (!endpoint || !commons_.options.make_http_handler) return std::vector<Endpoint>();
    Worker& first = *workers_.front();
    Workers all;
    for (const auto& worker : workers_) all.push_back(worker.get());
    commons_.serves_http = true;
    http_handler_ = make_router(first, std::move(all), commons_.options.make_http_handler(first));
    const auto serve = [this, &first](Descriptor client) {
      first.spawn(serve_http_guest(first, std::move(client), *http_handler_));
    };
    auto listener = Listener::open(first.loop(), *endpoint, commons_.lobby, serve);
    if (!listener.ok()) return listener.status();
    return listeners_.emplace_back(*std::move(listener))->endpoints();
  }

  void hand_out(Descriptor connection) {
    Worker& worker = *workers_[accepted_++ % workers_.size()];
    worker.loop().post([&worker, client = std::make_shared<Descriptor>(std::move(connection))] {
      worker.spawn(serve_wire_client(worker, std::move(*client)));
    });
  }

  // Returns when each has done it.
  void on_every_worker(const std::function<void(Worker&)>& action) {
    for (const auto& worker : workers_) {
      const auto done = std::make_shared<std::promise<void>>();
      worker->loop().post([&, done] {
        action(*worker);
        done->set_value();
      });
      done->get_future().wait();
    }
  }

  void close_pools() const {
    for (const auto& [name, route] : runtime_->routes()) route->pool.close();
  }

  Commons commons_;
  std::shared_ptr<Runtime> runtime_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Endpoint> endpoints_;
  // The first worker's.
  std::unique_ptr<HttpHandler> http_handler_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::size_t accepted_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::start(Config config, ServerOptions options) {
  auto runtime = load_runtime(std::move(config));
  if (!runtime.ok()) return runtime.status();
  auto server = std::make_unique<ThreadedServer>(*std::move(runtime), std::move(options));
  if (absl::Status status = server->open(); !status.ok()) return status;
  return server;
}

}  // namespace pgtether::net
