/* The daemon's settings. One table drives the options, the configuration file and --help. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "proto/base/error.h"

#define CONFIG_DEFAULT_PATH "/etc/cpuprof/cpuprofd.conf"
#define CONFIG_DEFAULT_GROUP "cpuprof"

typedef struct Config {
        char *path;
        char *socket, *state_dir;
        uint64_t frequency;
        uint64_t window_ns, window_bytes;
        bool on_demand, keep_tracing, memory_stacks;
        char *group;
        bool show_kernel;
        bool allow_unsafe_kernel;
        char *debug_dirs, *debuginfod_urls;
        bool history, history_cmdlines;
        uint64_t history_age_ns, history_bytes;
        bool exit_with_parent;
        bool check, help, version;
} Config;

/* Defaults, then the file, then the options. The error's code is "usage" or "config". `config` needs config_deinit()
 * whether this fails or not. */
int config_load(Config *config, int argc, char **argv, Error *error);
void config_deinit(Config *config);

void config_print_help(FILE *out);
