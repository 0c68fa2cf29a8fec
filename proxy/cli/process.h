#pragma once

#include <csignal>
#include <initializer_list>
#include <string>
#include <vector>

#include "config/environment.h"

// This process as the system and its neighbours see it.
namespace pgtether::cli {

// Copies the arguments after the program's name, and blanks those that may hold a password so that
// `ps` does not show them.
std::vector<std::string> take_arguments(int argc, char** argv);

config::Environment read_environment();

// Keeps other processes of the same user from reading this one's environment or memory. Call it
// before any thread starts.
void hide_from_same_user();

// The whole path of the running binary.
std::string own_program();

void raise_open_file_limit();

// As a terminal's signals are.
bool sent_by_kernel(const siginfo_t& signal);

sigset_t signal_set(std::initializer_list<int> signals);

}  // namespace pgtether::cli
