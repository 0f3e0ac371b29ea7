#include "guest/environment/sysv_ipc.hpp"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

namespace cofferdam::guest {
namespace {

/// How many objects a kernel table holds, and its highest used slot. A kernel without the table has none.
struct ipc_table {
    int count;
    int last_slot;
};

ipc_table shared_memory_table() {
    shm_info info{};
    const int last_slot = ::shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&info));
    return {info.used_ids, last_slot};
}

ipc_table semaphore_table() {
    seminfo info{};
    const int last_slot = ::semctl(0, 0, SEM_INFO, &info);
    return {info.semusz, last_slot};
}

ipc_table message_queue_table() {
    msginfo info{};
    const int last_slot = ::msgctl(0, MSG_INFO, reinterpret_cast<msqid_ds*>(&info));
    return {info.msgpool, last_slot};
}

} // namespace

bool sysv_ipc_in_use() {
    return shared_memory_table().count != 0 || semaphore_table().count != 0 || message_queue_table().count != 0;
}

void remove_sysv_ipc() {
    // The *_STAT_ANY calls turn a slot into an id whatever the object's mode, or into -1, which removes nothing.
    for (int slot = shared_memory_table().last_slot; slot >= 0; --slot) {
        shmid_ds status{};
        ::shmctl(::shmctl(slot, SHM_STAT_ANY, &status), IPC_RMID, nullptr);
    }
    for (int slot = semaphore_table().last_slot; slot >= 0; --slot) {
        semid_ds status{};
        ::semctl(::semctl(slot, 0, SEM_STAT_ANY, &status), 0, IPC_RMID);
    }
    for (int slot = message_queue_table().last_slot; slot >= 0; --slot) {
        msqid_ds status{};
        ::msgctl(::msgctl(slot, MSG_STAT_ANY, &status), IPC_RMID, nullptr);
    }
}

} // namespace cofferdam::guest
