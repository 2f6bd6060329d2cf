/* `events`: what can be counted and recorded here. */
#include "daemon/instruments/events/listing.h"
#include "daemon/instruments/events/recording.h"
#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"

typedef struct Survey {
        Inventory *inventory;
        const Access *access;
        Packer rows;
        size_t n_rows;

        /* The event that was tried last, as most rows of a processor's table ask for the same. */
        char tried[EVENT_NAME_MAX_BYTES];
        bool works, is_shared;
} Survey;

static void survey_try(Survey *survey, const char *name) {
        EventSpec spec;
        Error ignored;

        if (strcmp(name, survey->tried) == 0)
                return;
        snprintf(survey->tried, sizeof(survey->tried), "%s", name);
        survey->works = event_spec_parse(survey->inventory, name, &spec, &ignored) == 0 &&
                        meter_probe(survey->inventory, &spec);
        survey->is_shared = survey->works && spec.is_shared;
}

static void survey_add(void *userdata, const ListedEvent *event) {
        Survey *survey = userdata;
        Packer *row = &survey->rows;

        survey_try(survey, event->works_like ?: PROFILE_DEFAULT_EVENT);
        survey->n_rows++;
        pack_map_begin(row);
        pack_string(pack_key(row, "name"), event->name);
        pack_string(pack_key(row, "alias"), event->alias ?: "");
        pack_string(pack_key(row, "kind"), event_kind_name(event->kind));
        pack_string(pack_key(row, "description"), event->description);
        pack_bool(pack_key(row, "supported"), survey->works);
        pack_bool(pack_key(row, "allowed"), !survey->is_shared || access_allows(survey->access, OWNER_ANY));
        pack_map_end(row);
}

int method_events(Call *call, const msgpack_object *params, Error *error) {
        Survey survey = { &((Recorder *) call->server->shared[INSTRUMENT_EVENTS])->inventory, &call->access };
        const msgpack_object *wanted = value_get(params, "kind");
        Packer result = {};
        bool known = false;

        for (EventKind kind = 0; kind < EVENT_KINDS; kind++)
                if (!wanted || value_is(wanted, event_kind_name(kind))) {
                        listing_visit(survey.inventory, kind, survey_add, &survey);
                        known = true;
                }
        if (!known)
                return error_set(error, EINVAL, "bad-request", "\"kind\" must be hw, sw, cache, pmu or tracepoint");

        pack_map_begin(&result);
        pack_array(pack_key(&result, "events"), survey.n_rows);
        array_append(&result.bytes, survey.rows.bytes.items, survey.rows.bytes.n);
        pack_map_end(&result);
        packer_deinit(&survey.rows);
        call_reply(call, &result);
        return 0;
}
