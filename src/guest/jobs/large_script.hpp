#pragma once

namespace cofferdam::guest {

/// Replaces this process by `bash`, running the script on descriptor 3, which is too long for an argument. It returns
/// only if that fails.
///
/// `bash -c` replaces itself by its last command, so that a signal which kills that one ends the whole script. `eval`
/// does not. So bash gets the script's last lines as its argument, and only those before them through `eval`.
void run_large_script(const char* bash);

} // namespace cofferdam::guest
