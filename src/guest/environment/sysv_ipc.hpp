#pragma once

namespace cofferdam::guest {

/// System V shared memory, semaphores and message queues, which outlive the processes that made them.
bool sysv_ipc_in_use();
void remove_sysv_ipc();

} // namespace cofferdam::guest
