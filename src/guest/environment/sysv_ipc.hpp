#pragma once

namespace cofferdam::guest {

/// Whether any System V shared memory, semaphores or message queues exist. They outlive the processes that made them.
bool sysv_ipc_in_use();
/// Removes all such objects.
void remove_sysv_ipc();

} // namespace cofferdam::guest
