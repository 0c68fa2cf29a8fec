#include "proxy/session/result_counter.h"

#include <utility>

#include "protocol/backend.h"

namespace pgtether::session {

namespace backend = protocol::backend;

void ResultCounter::follow_awaited() {
  if (!state_.upstream.owes()) return;
  const Request& request = state_.upstream.awaited();
  if (request.expect == Expect::kReady || !(request.visible() || request.probes_syntax)) return;
  if (std::exchange(request_, request.number) == request.number) return;

  meter_ = Meter(state_.policy(), request.reads_only_catalogs,
                 request.portal ? request.portal->tally : Tally{});
  meter_.cap(state_.allowance);
  copy_ = Copy::kPlain;
}

void ResultCounter::begin_copy_out(bool binary) {
  if (state_.upstream.awaited().copy_header) copy_ = Copy::kBeforeHeader;
  if (binary) copy_ = Copy::kBinaryStart;
}

void ResultCounter::end_result() {
  if (const auto& portal = state_.upstream.awaited().portal) portal->tally = meter_.tally();
}

// COPY sends one CopyData per row. A CSV header comes in one more, and so does the binary trailer,
// which follows the 19-byte binary header directly when there are no rows.
Rows ResultCounter::rows_in(protocol::Header header) {
  constexpr std::size_t kBinaryHeaderSize = 19;
  constexpr std::size_t kBinaryTrailerSize = 2;

  if (header.type != backend::kCopyData) return {header.type == backend::kDataRow ? 1U : 0U};
  switch (copy_) {
    case Copy::kPlain:
      return {1};
    case Copy::kBeforeHeader:
      copy_ = Copy::kPlain;
      return {0};
    case Copy::kBinaryStart:
      copy_ = Copy::kBinary;
      return {header.body_size() == kBinaryHeaderSize + kBinaryTrailerSize ? 0U : 1U};
    case Copy::kBinary:
      return {header.body_size() == kBinaryTrailerSize ? 0U : 1U};
  }
  return {1};
}

bool ResultCounter::count(protocol::Header header) {
  const Rows rows = rows_in(header);
  const Bytes size{header.message_size()};
  if (fits(rows, size)) return true;
  if (state_.raise(meter_.explain(rows, size, state_.account))) {
    bite();
    return false;
  }
  meter_.lift();
  return fits(rows, size);
}

void ResultCounter::bite() {
  const Request& request = state_.upstream.awaited();
  if (!state_.can_fail_awaited()) return;
  state_.trip.advance_to(Trip::Stage::kBiting);
  if (request.portal && !request.portal->tripped) request.portal->tripped = state_.trip.violation();
}

}  // namespace pgtether::session
