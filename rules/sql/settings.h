#pragma once

#include <string_view>

#include "rules/sql/reading.h"

namespace pgtether::sql {

// Each starts after its keyword.
void read_set(Reading& reading);
void read_reset(Reading& reading);
// The modes of BEGIN, START TRANSACTION and SET TRANSACTION.
void read_transaction_modes(Reading& reading, std::string_view command);

// These two look ahead and consume nothing: at set_config's opening parenthesis, and after the SET
// in a function's definition.
void read_set_config(Reading& reading);
void read_routine_setting(Reading& reading);

// For a command that can change any setting unseen.
void note_opaque_change(Reading& reading, std::string_view command);
void note_change(Reading& reading, SettingsChange change);

// The effect of two changes in one statement.
SettingsChange combine(SettingsChange a, SettingsChange b);

}  // namespace pgtether::sql
