// Prints what follows from the table of settings: Python's types, or the manual's table. scripts/generate saves both.

#include "request/setting.hpp"

#include <iostream>

namespace {

using namespace cofferdam;

/// The name by which python/cofferdam/_settings.py converts a value, and its type there.
struct python_type {
    std::string_view kind;
    std::string_view annotation;
};

python_type python_type_of(const setting& row) {
    using enum value_type;
    static const std::map<value_type, python_type> types{
        {text, {"", "str"}},
        {user, {"user", "str | int"}},
        {host_folder, {"host_folder", "HostPath"}},
        {isolation, {"", R"(Literal["fresh", "clean", "reuse"])"}},
        {flag, {"", "bool"}},
        {integer, {"", "int"}},
        {count, {"", "int"}},
        {number, {"", "float"}},
        {size, {"", "Size"}},
        {time, {"time", "Seconds"}},
        {texts, {"texts", "Sequence[str]"}},
        {text_map, {"text_map", "Mapping[str, str]"}},
        {mounts, {"mounts", "Mapping[str, HostPath]"}},
        {bytes, {"bytes", "str | bytes"}},
        {files, {"files", "Mapping[str, str | bytes]"}},
        {modes, {"modes", "Mapping[str, int]"}},
        {copies_in, {"copies_in", "Sequence[tuple[HostPath, str]]"}},
        {copies_out, {"copies_out", "Sequence[tuple[str, HostPath]]"}}};
    return row.name == "cwd" ? python_type{"", "HostPath"} : types.at(row.member->type);
}

void print_keywords(bool of_calls) {
    for (const auto& row : all_settings()) {
        if (const auto type = row.member->type;
            type != value_type::none && (row.scope == setting_scope::call) == of_calls) {
            const bool needs_off = row.member->accepts_none && type != value_type::size && type != value_type::text;
            std::cout << "    " << row.name << ": " << python_type_of(row).annotation << (needs_off ? " | Off" : "")
                      << " | None\n    \"\"\"" << row.help << ".\"\"\"\n";
        }
    }
}

void print_python() {
    std::cout
        << R"("""The keyword arguments of a request. scripts/generate makes this file from src/request/table.cpp."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypedDict

HostPath = str | os.PathLike[str]
Seconds = float | timedelta
Size = int | str
Off = Literal["none"]


class Settings(TypedDict, total=False):
    """The settings of a runner, a sandbox or a command. Each level supplies the defaults for the next."""

)";
    print_keywords(false);
    std::cout << R"(

class CommandSettings(Settings, total=False):
    """The settings of one command."""

)";
    print_keywords(true);
    std::cout << "\n\n# The settings whose values JSON writes in another way.\nKINDS = {\n";
    for (const auto& row : all_settings()) {
        if (row.member->type != value_type::none && !python_type_of(row).kind.empty()) {
            std::cout << "    \"" << row.name << "\": \"" << python_type_of(row).kind << "\",\n";
        }
    }
    std::cout << "}\n";
}

std::string as_code(std::string_view text) {
    std::string code;
    for (const char c : text) {
        code += c == '|' ? "\\|" : std::string{c};
    }
    return text.empty() ? "" : '`' + code + '`';
}

void print_table(setting_scope scope, std::string_view title, std::string_view introduction) {
    std::cout << "\n### " << title << "\n\n"
              << introduction
              << "\n\n| Setting | Default | Meaning | Option | Without trust | In the audit log "
                 "|\n|---|---|---|---|---|---|\n";
    for (const auto& row : all_settings()) {
        if (row.scope != scope) {
            continue;
        }
        const bool only_cpp = row.member->type == value_type::none;
        const auto value = row.value_name();
        std::cout << "| " << as_code(row.name) << (only_cpp ? " (only C++)" : "")
                  << (row.setter.empty() ? "" : " (C++: " + as_code(row.setter) + ')') << " | "
                  << as_code(row.default_text()) << " | " << row.help << (row.member->accepts_none ? ", or `none`" : "")
                  << " | "
                  << as_code(row.has_option() ? row.option() + (value.empty() ? "" : " ") + std::string{value} : "")
                  << " | " << (only_cpp ? "" : row.trust.text) << " | " << as_code(row.audited_as) << " |\n";
    }
}

void print_manual() {
    print_table(setting_scope::container, "Of the container",
                "A sandbox fixes these when it opens. Its commands may repeat them, and another value is an error.");
    print_table(setting_scope::command, "Of the command", "A sandbox's value is the default for its commands.");
    print_table(setting_scope::admission, "Of admission",
                "A sandbox's value applies to its opening, and its commands do not inherit it.");
    print_table(setting_scope::call, "Of one call", "These belong to one command, and a sandbox has none of them.");
}

} // namespace

int main(int argc, char** argv) {
    const std::string_view format = argc == 2 ? argv[1] : "";
    if (format != "python" && format != "manual") {
        std::cerr << "usage: cofferdam_describe python|manual\n";
        return 2;
    }
    format == "python" ? print_python() : print_manual();
}
