#include "rpc/report_json.hpp"

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace cofferdam::rpc {
namespace {

std::string histogram_to_json(const histogram& times) {
    json_object fields;
    fields.number("count", times.count);
    fields.milliseconds("sum_ms", std::chrono::duration_cast<std::chrono::microseconds>(times.sum));
    return fields.finish();
}

} // namespace

std::string file_info_to_json(const file_info& info) {
    json_object fields;
    fields.text_with_exact_bytes("name", info.name);
    fields.text("kind", std::array{"file", "folder", "link", "other"}.at(static_cast<std::size_t>(info.type)));
    fields.number("size", info.size);
    fields.text("mode", to_octal(static_cast<unsigned>(info.permissions)));
    fields.number("modified_ms",
                  std::chrono::floor<std::chrono::milliseconds>(info.modified.time_since_epoch()).count());
    if (info.type == file_info::kind::link) {
        fields.text_with_exact_bytes("target", info.target);
    }
    return fields.finish();
}

std::string usage_to_json(const sandbox_usage& usage) {
    json_object fields;
    fields.milliseconds("cpu_ms", usage.cpu);
    fields.number("memory_bytes", usage.memory_bytes);
    fields.number("peak_memory_bytes", usage.peak_memory_bytes);
    fields.number("disk_bytes", usage.disk_bytes);
    return fields.finish();
}

std::string sandbox_end_to_json(const sandbox_report& end) {
    json_object fields;
    fields.text("cause", to_string(end.cause));
    fields.text("reason", end.reason);
    fields.raw("usage", usage_to_json(end.usage));
    fields.milliseconds("duration_ms", end.duration);
    return fields.finish();
}

std::string_view stored_kind_name(store::kind kind) {
    return std::array{"file", "executable", "folder", "link"}.at(static_cast<std::size_t>(kind));
}

std::string stored_entry_to_json(const std::string& path, const store::entry& entry) {
    json_object fields;
    fields.text_with_exact_bytes("path", path);
    fields.text("kind", stored_kind_name(entry.type));
    fields.number("size", entry.size);
    if (entry.mode) {
        fields.text("mode", to_octal(*entry.mode));
    }
    if (entry.modified_ns) {
        fields.number("modified_ms", *entry.modified_ns / 1'000'000);
    }
    if (entry.type == store::kind::link) {
        fields.text_with_exact_bytes("target", entry.content);
    } else if (entry.is_file()) {
        fields.text("sha256", to_hex(entry.content));
    }
    return fields.finish();
}

std::string stored_tree_to_json(const store::summary& tree) {
    json_object fields;
    fields.text_with_exact_bytes("tenant", tree.name.tenant);
    if (!tree.workspace_name.empty()) {
        fields.text_with_exact_bytes("workspace_name", tree.workspace_name);
    }
    fields.text_or_null("snapshot", tree.name.snapshot);
    fields.number("entries", tree.entries);
    fields.number("bytes", tree.bytes);
    fields.text("saved", to_timestamp(tree.saved));
    return fields.finish();
}

std::string stats_to_json(const stats& snapshot) {
    json_object containers;
    containers.number("starting", snapshot.containers.starting);
    containers.number("idle", snapshot.containers.idle);
    containers.number("busy", snapshot.containers.busy);
    containers.number("removing", snapshot.containers.removing);
    json_object outcomes;
    for (const auto& [value, count] : snapshot.outcomes) {
        outcomes.number(to_string(value), count);
    }
    json_object errors;
    for (const auto& [name, count] : snapshot.errors) {
        errors.number(name, count);
    }
    json_object fields;
    fields.number("queued", snapshot.queued);
    fields.number("running", snapshot.running);
    fields.number("reserved_memory_bytes", snapshot.reserved_memory_bytes);
    fields.raw("containers", containers.finish());
    fields.number("containers_started", snapshot.containers_started);
    fields.number("containers_evicted", snapshot.containers_evicted);
    fields.number("warm_hits", snapshot.warm_hits);
    fields.number("warm_misses", snapshot.warm_misses);
    fields.raw("outcomes", outcomes.finish());
    fields.raw("errors", errors.finish());
    fields.milliseconds("cpu_ms", snapshot.cpu_time);
    fields.raw("queue_time", histogram_to_json(snapshot.queue_time));
    fields.raw("container_time", histogram_to_json(snapshot.container_time));
    fields.raw("total_time", histogram_to_json(snapshot.total_time));
    return fields.finish();
}

std::string engine_to_json(const engine_info& info) {
    json_object fields;
    fields.text("version", info.version);
    fields.text("architecture", info.architecture);
    fields.text("storage_driver", info.storage_driver);
    fields.flag("rootless", info.rootless);
    fields.flag("limits_memory", info.limits_memory);
    fields.flag("limits_swap", info.limits_swap);
    fields.flag("limits_cpu", info.limits_cpu);
    fields.flag("limits_pids", info.limits_pids);
    fields.flag("filters_system_calls", info.filters_system_calls);
    fields.number("memory_bytes", info.memory_bytes);
    fields.number("cgroup_version", info.cgroup_version);
    fields.flag("selinux", info.selinux);
    fields.flag("snap", info.snap);
    return fields.finish();
}

std::string image_id_to_json(const image_report& report) {
    json_object fields;
    fields.text("id", report.id);
    return fields.finish();
}

} // namespace cofferdam::rpc
