#include "client/base/json-writer.h"
#include "client/base/options.h"
#include "client/base/output.h"
#include "client/commands/doctor/checks.h"
#include "client/commands/doctor/symbols.h"
#include "client/source/connection.h"

typedef struct Doctor {
        bool as_json, symbols;
        JsonWriter json;
        unsigned n_problems;
} Doctor;

static const Option options[] = {
        { "json", 0, NULL, "Print the findings as JSON", OPTION_FLAG(Doctor, as_json) },
        { "symbols", 0, NULL, "Explain unnamed frames and incomplete stacks instead, in the selected samples",
          OPTION_FLAG(Doctor, symbols) },
        {},
};

static const Usage usage = {
        .synopsis = "doctor [OPTION]...",
        .description = "Checks the kernel, its settings and the daemon. For each problem it prints the command that\n"
                       "would fix it, and changes nothing itself. Fails if it finds a problem.\n",
        .examples = "cpuprof doctor\n"
                    "cpuprof doctor --symbols --process postgres\n"
                    "cpuprof doctor --json | jq '.checks[] | select(.verdict == \"problem\")'\n",
};

static const char *const verdict_names[] = {
        [VERDICT_OK] = "ok",
        [VERDICT_NOTE] = "note",
        [VERDICT_PROBLEM] = "problem",
};

static void print_finding(const char *name, const Finding *found) {
        print_line(stdout, "%-9s%-12s%s", verdict_names[found->verdict], name, found->message);
        if (found->fix)
                print_line(stdout, "%21s%s", "fix: ", found->fix);
}

static void write_finding(JsonWriter *json, const char *name, const Finding *found) {
        JSON_OBJECT(json) {
                json_string(json_key(json, "check"), name);
                json_string(json_key(json, "verdict"), verdict_names[found->verdict]);
                json_string(json_key(json, "message"), found->message);
                json_string(json_key(json, "fix"), found->fix);
        }
}

static void doctor_run_checks(Doctor *doctor, const Check *checks, const Evidence *evidence) {
        for (const Check *check = checks; check->name; check++) {
                _cleanup_(finding_deinit) Finding found = check->run(evidence);

                if (!found.message)
                        continue;
                doctor->n_problems += found.verdict == VERDICT_PROBLEM;
                if (doctor->as_json)
                        write_finding(&doctor->json, check->name, &found);
                else
                        print_finding(check->name, &found);
        }
}

static void doctor_run_all(Doctor *doctor, const Evidence *evidence) {
        if (!evidence->endpoint->host)
                doctor_run_checks(doctor, machine_checks, evidence);
        doctor_run_checks(doctor, daemon_checks, evidence);
}

static int doctor_examine(Doctor *doctor, const Endpoint *endpoint) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        Evidence evidence = { .endpoint = endpoint };

        evidence.failure = connection_open(endpoint, false, &connection, &evidence.error);
        if (evidence.failure >= 0)
                evidence.failure = connection_call(connection, "status", NULL, &evidence.status, &evidence.error);

        if (!doctor->as_json)
                doctor_run_all(doctor, &evidence);
        else
                JSON_OBJECT(&doctor->json) {
                        JSON_ARRAY(json_key(&doctor->json, "checks"))
                                doctor_run_all(doctor, &evidence);
                        json_uint(json_key(&doctor->json, "problems"), doctor->n_problems);
                }
        return doctor->n_problems > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_doctor(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = {};
        Doctor doctor = { .json = { stdout } };
        const OptionGroup groups[] = { { "Output", options, &doctor }, source_options(&source), {} };
        Error error;

        options_parse(&usage, groups, endpoint, argv);
        if (doctor.symbols)
                return doctor_symbols(&source, endpoint, doctor.as_json);
        if (endpoint->hosts.n > 1)
                return usage_error("doctor", "give one --host at a time");
        if (source_is_stored(&source) || source.since || source.until || query_narrows(&source.query)) {
                error_format(&error, EINVAL, "usage", "only doctor --symbols takes a selection of samples");
                return command_fail(&error);
        }
        return doctor_examine(&doctor, endpoint);
}
