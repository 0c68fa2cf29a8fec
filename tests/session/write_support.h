#pragma once

#include <absl/strings/escaping.h>

#include <cstdint>
#include <memory>
#include <string>

#include "protocol/backend.h"
#include "protocol/wire.h"
#include "proxy/session/request.h"
#include "proxy/session/writes/write_services.h"
#include "rules/writes/measurement.h"

// What a test needs to play the server's and the owner's part in measuring a write.
namespace pgtether::session {

// One principal with one session, and no way to reach another database.
class LocalWriteServices : public WriteServices {
 public:
  std::shared_ptr<WriteHistory> get_write_history() override { return history_; }
  DatabaseScope get_database_scope() override { return {.patterns = {"*"}}; }
  bool start_remote_query(std::string, std::string) override { return false; }

 private:
  std::shared_ptr<WriteHistory> history_ = std::make_shared<WriteHistory>();
};

struct EffectRowOptions {
  std::uint32_t oid = 20'000;
  std::string name = "public.t";
  TupleCounters counters;
  bool is_dropped = false;
  bool has_deferred_triggers = false;
};

// The start of a row of the effect query, and the whole of a row of the counter queries.
inline InternalRow make_counter_row(std::uint32_t oid, const TupleCounters& counters) {
  return {std::to_string(oid), std::to_string(counters.inserted), std::to_string(counters.updated),
          std::to_string(counters.deleted)};
}

inline InternalRow make_effect_row(const EffectRowOptions& options) {
  InternalRow row = make_counter_row(options.oid, options.counters);
  row.insert(row.end(),
             {"r", "p", "", absl::BytesToHexString(options.name), options.is_dropped ? "1" : "", "",
              "1", "", "", options.has_deferred_triggers ? "t" : "f", "on", "f"});
  return row;
}

inline std::string encode_data_row(const InternalRow& row) {
  protocol::Writer writer(protocol::backend::kDataRow);
  writer.uint16(static_cast<std::uint16_t>(row.size()));
  for (const std::string& value : row)
    writer.uint32(static_cast<std::uint32_t>(value.size())).bytes(value);
  return writer.finish();
}

}  // namespace pgtether::session
