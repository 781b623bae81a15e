// SPDX-License-Identifier: BSD-2-Clause
/* `stallplane daemon`: reads the settings file, and lets command-line options override it. */
#include "daemon/daemon.h"

#include <argp.h>
#include <errno.h>
#include <pwd.h>

#include "base/files.h"
#include "cli/commands.h"
#include "daemon/core/log.h"
#include "formats/control_protocol.h"

enum {
    OPTION_SOCKET = 256,
    OPTION_GROUP,
    OPTION_STATE_DIR,
    OPTION_METRICS,
    OPTION_GRPC,
    OPTION_CONFIG,
    OPTION_CHECK,
};

/* The keys in [daemon] that OPTION_SOCKET to OPTION_GRPC set, in that order. */
static const char *const setting_keys[] = {"socket", "group", "state_dir", "metrics", "grpc"};

struct options {
    const char *setting_values[ARRAY_LENGTH(setting_keys)];
    const char *config;
    bool is_check_only;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key >= OPTION_SOCKET && key <= OPTION_GRPC) {
        AUTO_ERROR struct error *error = settings_set(&(struct daemon_settings){0}, "daemon",
                                                      setting_keys[key - OPTION_SOCKET], argument);

        if (error)
            argp_error(state, "%s", error->message);
        options->setting_values[key - OPTION_SOCKET] = argument;
    } else if (key == OPTION_CONFIG) {
        options->config = argument;
    } else if (key == OPTION_CHECK) {
        options->is_check_only = true;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static struct error *load_settings(void *context, struct daemon_settings *settings)
{
    const struct options *options = context;
    const char *path = options->config ?: DEFAULT_CONFIG_PATH;
    AUTO_FCLOSE FILE *file = fopen(path, "re");

    if (!file && (options->config || errno != ENOENT))
        return error_system(errno, "cannot read the settings in %s", path);
    *settings = settings_default();
    struct error *error = file ? settings_read(file, path, settings) : NULL;

    for (size_t i = 0; !error && i < ARRAY_LENGTH(setting_keys); i++)
        if (options->setting_values[i])
            error = settings_set(settings, "daemon", setting_keys[i], options->setting_values[i]);
    return error;
}

static struct error *check_settings(struct options *options)
{
    struct daemon_settings settings = {0};
    struct error *error = load_settings(options, &settings);
    bool has_server = settings.metrics_address[0] || settings.remote.address[0];

    if (error || !has_server)
        return error;
    const struct passwd *user = getpwnam(settings.user);

    if (user && user->pw_uid)
        return NULL;
    return error_new(
        "there is no unprivileged user \"%s\" for the servers (set `user` in [daemon])",
        settings.user);
}

int daemon_command(int argc, char **argv)
{
    static const struct argp_option argp_options[] = {
        {"config", OPTION_CONFIG, "FILE", 0,
         "Settings; default " DEFAULT_CONFIG_PATH ", if it exists"},
        {"check", OPTION_CHECK, NULL, 0, "Check the settings and exit"},
        {"socket", OPTION_SOCKET, "PATH", 0,
         "The socket for users' recordings and snapshots; default " DEFAULT_SOCKET_PATH},
        {"group", OPTION_GROUP, "GROUP", 0,
         "Who may use the socket: a name, a number, or * for all; default " DEFAULT_GROUP},
        {"state-dir", OPTION_STATE_DIR, "DIR", 0,
         "Where to keep the history and saved runs; default " DEFAULT_STATE_DIRECTORY},
        {"metrics", OPTION_METRICS, "ADDR:PORT", 0,
         "Serve Prometheus metrics; a port alone means loopback"},
        {"grpc", OPTION_GRPC, "ADDR:PORT", 0,
         "Serve TensorBoard's Capture Profile button. A loopback address serves only root; any "
         "other address serves anyone"},
        {0},
    };
    static const struct argp parser = {
        .options = argp_options,
        .parser = parse_option,
        .doc = "Monitors this host, and saves a run with a verdict when a training job starts, "
               "slows or hangs. It stays in the foreground, and reloads its settings on SIGHUP.\v"
               "Example:\n"
               "  sudo stallplane daemon --metrics 19464\n"
               "  sudo cat " DEFAULT_STATE_DIRECTORY "/runs/*/verdict.txt",
    };
    struct options options = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (options.is_check_only)
        return log_error(LOG_ERR, check_settings(&options));
    return log_error(LOG_ERR, daemon_run(load_settings, &options));
}
