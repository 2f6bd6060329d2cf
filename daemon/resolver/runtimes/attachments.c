#include "daemon/resolver/runtimes/attachments.h"

#include "bpf/runtimes/signatures.h"
#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/runtimes/process.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define ATTACHMENTS_MAX_BYTES (32 * MIB)
#define IDLE_NS (2 * NS_PER_SEC)

typedef struct Attachment {
        Process process;
        Memory memory;
        FileId file;
        bool is_attached;
        size_t size_bytes; /* as it was last counted */
} Attachment;

void attachments_init(Attachments *attachments, Channel *commands) {
        attachments->by_id = TABLE_INIT(uint64_t, Attachment *);
        memory_source_init(&attachments->source, commands);
}

static void attachment_detach(Attachment *attachment) {
        Process *process = &attachment->process;

        if (process->state)
                process->file->row->detach(TAKE_PTR(process->state));
        process->state_bytes = 0;
        attachment->is_attached = false;
}

static void attachment_free(Attachments *attachments, Attachment *attachment) {
        attachments->size_bytes -= attachment->size_bytes;
        attachment_detach(attachment);
        memory_deinit(&attachment->memory);
        free(attachment);
}

static void attachment_count(Attachments *attachments, Attachment *attachment) {
        size_t size_bytes =
                sizeof(*attachment) + attachment->process.state_bytes + memory_size_bytes(&attachment->memory);

        attachments->size_bytes += size_bytes - EXCHANGE(attachment->size_bytes, size_bytes);
}

static Attachment *attachments_find(const Attachments *attachments, uint64_t id) {
        Attachment **slot = table_get(&attachments->by_id, &id);

        return slot ? *slot : NULL;
}

void attachments_forget(Attachments *attachments, uint64_t id) {
        Attachment *attachment = attachments_find(attachments, id);

        if (attachment)
                attachment_free(attachments, attachment);
        table_remove(&attachments->by_id, &id);
}

void attachments_forget_file(Attachments *attachments, FileId file) {
        TABLE_REMOVE_EACH(Attachment *, attachment, &attachments->by_id, (*attachment)->file == file)
                attachment_free(attachments, *attachment);
}

/* The idle go first, and among the busy the largest, so that none can crowd out smaller ones. */
static uint64_t attachments_choose_victim(const Attachments *attachments, uint64_t now_ns) {
        uint64_t victim = 0, worst = 0;

        TABLE_FOREACH(Attachment *, attachment, &attachments->by_id) {
                uint64_t idle_ns = now_ns - MIN((*attachment)->process.sample_ns, now_ns);
                uint64_t score = idle_ns > IDLE_NS ? idle_ns : (*attachment)->size_bytes;

                if (score >= worst) {
                        worst = score;
                        victim = (*attachment)->process.id;
                }
        }
        return victim;
}

static void attachments_trim(Attachments *attachments, uint64_t now_ns) {
        if (now_ns > attachments->swept_ns + IDLE_NS) {
                attachments->swept_ns = now_ns;
                TABLE_FOREACH(Attachment *, attachment, &attachments->by_id)
                        if ((*attachment)->process.sample_ns + IDLE_NS < now_ns) {
                                memory_deinit(&(*attachment)->memory);
                                attachment_count(attachments, *attachment);
                        }
        }
        while (attachments->size_bytes > ATTACHMENTS_MAX_BYTES)
                attachments_forget(attachments, attachments_choose_victim(attachments, now_ns));
}

static Binary *region_runtime(const AddressSpace *space, const Region *region) {
        Binary *binary = region->file ? binaries_find(space->binaries, region->file) : NULL;

        if (binary && binary->fd >= 0)
                binary_load(binary);
        return binary && !binary->failure && binary->runtime.row->attach ? binary : NULL;
}

/* Of the same file. A runtime may map part of its code a second time, near what it compiles. */
static const Region *region_largest(const AddressSpace *space, const Region *region) {
        for (const Region *other = space->regions; other < space->regions + space->n_regions; other++)
                if (other->file == region->file && other->end - other->start > region->end - region->start)
                        region = other;
        return region;
}

/* A region may start a little before the segment that it maps. */
static bool region_find_bias(const Region *region, const Image *image, uint64_t *ret_bias) {
        ARRAY_FOREACH(code, &image->segments)
                if (code->p_type == PT_LOAD && code->p_flags & PF_X &&
                    code->p_offset + code->p_filesz > region->offset &&
                    code->p_offset < region->offset + (region->end - region->start)) {
                        *ret_bias = region->start - region->offset + code->p_offset - code->p_vaddr;
                        return true;
                }
        return false;
}

static MemoryClaim process_make_claim(const Process *process) {
        MemoryClaim claim = {};
        ElfSymbol symbol;

        while (runtimes[claim.runtime] != process->file->row)
                claim.runtime++;
        if (!runtime_signatures[claim.runtime] ||
            !symbol_find_exported(process->image, runtime_signatures[claim.runtime], &symbol))
                return claim;

        uint64_t offset = (uint64_t) ((const uint8_t *) symbol.name - process->image->bytes);
        ARRAY_FOREACH(segment, &process->image->segments)
                if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz)
                        claim.signature = process->bias + segment->p_vaddr + (offset - segment->p_offset);
        return claim;
}

static Attachment *attachments_add(Attachments *attachments, const StackCommand *sample, const AddressSpace *space,
                                   const Region *region) {
        Binary *binary = region_runtime(space, region);
        uint64_t bias;

        if (!binary || !binary_verify(binary) || !region_find_bias(region_largest(space, region), binary->image, &bias))
                return NULL;

        Attachment *attachment = memory_new(Attachment, 1);
        attachment->file = binary->id;
        attachment->process = (Process){ &binary->runtime, binary->image, bias, .id = sample->process,
                                         .memory = &attachment->memory };
        memcpy(attachment->process.unsupported, binary->runtime.unsupported, RUNTIME_VERSION_BYTES);
        memory_init(&attachment->memory, &attachments->source, sample, process_make_claim(&attachment->process));
        attachment->memory.is_reused = binary->runtime.row->reuses_memory;
        return *(Attachment **) table_put(&attachments->by_id, &sample->process) = attachment;
}

/* Generated code does not tell whose it is, so then every file is looked at. */
static Attachment *attachments_discover(Attachments *attachments, const StackCommand *sample, const AddressSpace *space,
                                        const Machine *machine, const Trace *trace) {
        bool needs_search = runtimes[machine->stack->runtime]->attach;
        Attachment *attachment = NULL;

        for (const StackFrame *frame = trace->frames; frame < trace->frames + trace->n_frames && !attachment; frame++)
                if (frame->kind == FRAME_NATIVE &&
                    (frame == trace->frames || frame[-1].kind != FRAME_NATIVE || frame[-1].region != frame->region))
                        attachment = attachments_add(attachments, sample, space, &space->regions[frame->region]);
                else
                        needs_search |= frame->kind == FRAME_GENERATED;
        for (size_t i = 0; needs_search && i < space->n_regions && !attachment; i++)
                attachment = attachments_add(attachments, sample, space, &space->regions[i]);
        return attachment;
}

/* What was read for one owner is not shown to the next. */
static bool attachment_fits(const Attachment *attachment, const StackCommand *sample, const AddressSpace *space) {
        const Binary *binary = binaries_find(space->binaries, attachment->file);

        return attachment->memory.request.owner == sample->owner && !binary->failure;
}

/* One frame, just outside the runtime's own, tells why they have no names. */
static void attachment_add_placeholder(const Attachment *attachment, const AddressSpace *space, Trace *trace) {
        const char *unsupported = attachment->process.unsupported;
        StackFrame placeholder = trace_make_frame(trace, &(SourceFrame){ .file = unsupported });

        if (*unsupported)
                placeholder.unnamed = REASON_RUNTIME_UNSUPPORTED;
        for (size_t at = trace->n_frames; at > 0; at--) {
                const StackFrame *inner = &trace->frames[at - 1];

                if (inner->kind == FRAME_GENERATED ||
                    (inner->kind == FRAME_NATIVE && space->regions[inner->region].file == attachment->file)) {
                        trace_insert(trace, at, placeholder);
                        return;
                }
        }
}

static void attachment_unwind(Attachment *attachment, const StackCommand *sample, AddressSpace space, Machine machine,
                              Trace *trace) {
        Process *process = &attachment->process;
        const Runtime *row = process->file->row;

        process->sample_ns = sample->time_ns;
        memory_begin_sample(&attachment->memory, sample->time_ns);
        if (!attachment->is_attached && !*process->unsupported) {
                process->failed = false;
                attachment->is_attached =
                        binary_load(binaries_find(space.binaries, attachment->file)) && row->attach(process);
                if (!attachment->is_attached)
                        attachment_detach(attachment);
        }

        process->failed = false;
        space.process = attachment->is_attached ? process : NULL;
        unwind(&space, &machine, trace);
        if (*process->unsupported || (!attachment->is_attached && attachment->memory.outcome != MEMORY_GRANTED))
                attachment_add_placeholder(attachment, &space, trace);

        trace->answer.has_runtime = true;
        if (row->placeholder && !*trace->answer.placeholder)
                snprintf(trace->answer.placeholder, PLACEHOLDER_BYTES, "%s", row->placeholder);
        if (memcmp(&process->hint, &(struct process_hint){}, sizeof(process->hint)) != 0)
                trace->answer.hint = process->hint;
        if (process->state_bytes > PROCESS_STATE_MAX_BYTES)
                attachment_detach(attachment);
}

void attachments_unwind(Attachments *attachments, const StackCommand *sample, const AddressSpace *space,
                        const Machine *machine, Trace *trace) {
        Attachment *attachment = attachments_find(attachments, sample->process);

        if (attachment && !attachment_fits(attachment, sample, space)) {
                attachments_forget(attachments, sample->process);
                attachment = NULL;
        }
        if (!attachment) {
                Machine copy = *machine;

                unwind(space, &copy, trace);
                attachment = attachments_discover(attachments, sample, space, machine, trace);
        }
        if (attachment) {
                attachment_unwind(attachment, sample, *space, *machine, trace);
                attachment_count(attachments, attachment);
        }
        attachments_trim(attachments, sample->time_ns);
}
