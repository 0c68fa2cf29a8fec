#include "proxy/net/survey.h"

#include <memory>
#include <utility>

#include "proxy/net/tether.h"
#include "proxy/net/witness.h"
#include "proxy/observe/redaction.h"

namespace pgtether::net {
namespace {

std::string sql_to_show(const session::StatementText& text, const Config& config) {
  const std::string_view start = text.sql.substr(0, kilobytes(2).value);
  const bool as_written = config.audit_literals && !observe::may_hold_password(start);
  std::string shown = as_written ? std::string(start) : observe::redact(start, text.dialect).sql;
  return start.size() < text.sql.size() ? shown + " ..." : shown;
}

SessionSighting sight(const Tether& tether, const std::optional<session::Progress>& progress) {
  const Grant& grant = tether.grant();
  const session::Setup& setup = tether.session().setup();
  SessionSighting sighting{.name = session_name(setup.trace_seed),
                           .holder = grant.holder(),
                           .database = grant.database().value_or(""),
                           .operation = grant.visitor().operation,
                           .in_transaction_for = tether.session().in_transaction_for(now())};
  sighting.holder.policy = setup.policy;
  if (!progress) return sighting;
  sighting.statement = {.trace_id = session::trace_id(setup.trace_seed, progress->number),
                        .sql = sql_to_show(progress->text, grant.config()),
                        .elapsed = now() - progress->began,
                        .used = progress->used,
                        .max_rows = progress->reads_only_catalogs ? setup.policy->max_catalog_rows
                                                                  : setup.policy->max_rows,
                        .queued = progress->queued};
  return sighting;
}

void add_worker(Survey& survey, Worker& worker, Depth depth) {
  survey.metrics.add(worker.metrics());
  for (const auto& [id, tether] : worker.sessions()) {
    if (tether->session().ended()) continue;
    const std::optional<session::Progress> progress = tether->session().progress();
    observe::Counts& counts = counts_of(survey.metrics, tether->grant().principal());
    ++counts.sessions;
    if (progress) ++(progress->queued ? counts.queued : counts.running);
    if (depth == Depth::kSessions) survey.sessions.push_back(sight(*tether, progress));
  }
}

}  // namespace

Task on_each(Worker& home, const Workers& workers, std::function<void(Worker&)> action) {
  for (Worker* worker : workers) {
    Wakeup done;
    worker->loop().post([&loop = home.loop(), worker, action, wake = done.callback()] {
      action(*worker);
      loop.post(wake);
    });
    co_await done;
  }
}

Async<Survey> take_survey(Worker& home, const Workers& workers, Depth depth) {
  const auto survey = std::make_shared<Survey>();
  const Pauses::State pauses = home.commons().pauses.state();
  for (const Principal& principal : home.runtime()->config().principals) {
    counts_of(survey->metrics, &principal).paused = pauses.covers(principal.name) ? 1 : 0;
  }
  counts_of(survey->metrics, nullptr).paused = pauses.everyone ? 1 : 0;

  const auto add = [survey, depth](Worker& worker) { add_worker(*survey, worker, depth); };
  co_await on_each(home, workers, add);
  co_return std::move(*survey);
}

}  // namespace pgtether::net
