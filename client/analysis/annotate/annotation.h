/* One function, instruction by instruction, with the samples of each and its source. The profile gives the samples; the
 * code and the source are read here, with the user's own rights. */
#pragma once

#include "client/analysis/annotate/instructions.h"
#include "client/analysis/annotate/source-text.h"

/* A line of the listing: an instruction, or the source line that comes before it. */
typedef struct AnnotationRow {
        const Instruction *instruction;
        bool is_source;
        Cost cost; /* for a source line, of all its instructions, wherever they are */
} AnnotationRow;

typedef ARRAY(AnnotationRow) AnnotationRows;

/* All zeroes is an empty one. */
typedef struct Annotation {
        Pool strings;
        const char *symbol, *qualified, *module, *event, *unit;
        uint64_t start; /* the function's address */
        Cost cost;
        double percent; /* of all the profile's samples */
        Instructions instructions;
        SourceTexts sources;

        char *unreadable; /* why there are only offsets; or NULL */
        char *remark;     /* if the name is ambiguous, or is that of an inlined function; or NULL */
} Annotation;

/* Of the hottest function that has this name, or into which one with this name is inlined; for NULL, of the hottest.
 * The module's name may be NULL too. The profile has DETAIL_ADDRESSES. Fails with "no-match". */
int annotation_build(Annotation *annotation, const Profile *profile, EventId event, const char *name,
                     const char *module, Error *error);
void annotation_deinit(Annotation *annotation);

/* The caller frees these arrays. The first is in the order of the code; the second has the sampled source lines, or
 * without any the sampled instructions, hottest first. */
AnnotationRows annotation_rows(const Annotation *annotation, bool with_source);
AnnotationRows annotation_hottest(const Annotation *annotation);

double annotation_percent(const Annotation *annotation, Cost cost);
/* The instruction, and for a call what was sampled below it; allocated. */
char *annotation_code(const Annotation *annotation, const Instruction *instruction);
/* NULL if it cannot be read. */
const char *annotation_source(Annotation *annotation, const Instruction *instruction);

static inline const char *annotation_string(const Annotation *annotation, uint32_t id) {
        return pool_get(&annotation->strings, id);
}
