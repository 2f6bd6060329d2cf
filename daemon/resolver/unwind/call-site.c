#include "daemon/resolver/unwind/call-site.h"

#include "daemon/resolver/arch.h"
#include "daemon/resolver/elf/plt.h"
#include "daemon/resolver/unwind/instruction.h"

#define CALL_SITES_MAX 50000
/* A look-up of a symbol costs about as much as this many instructions. */
#define LOOKUP_WORK 16

static CallKind indirect_call_kind(const Image *image, uint64_t return_address) {
        Instruction call = instruction_decode(image_at(image, return_address - 6));
        const GElf_Phdr *constants = image_segment(image, PT_GNU_RELRO);

        if (!arch_follows_call(image, return_address))
                return CALL_NONE;
        return call.through_slot && constants &&
                               return_address + (uint64_t) call.offset - constants->p_vaddr < constants->p_memsz
                       ? CALL_THROUGH_SLOT
                       : CALL_INDIRECT;
}

static CallSite call_site_read(Binary *binary, uint64_t return_address) {
        const Image *image = binary->image;
        Instruction call = instruction_decode(image_at(image, return_address - 5));
        uint64_t target = return_address + (uint64_t) call.offset;
        const GElf_Phdr *segment = image_segment_at(image, target);
        GElf_Shdr plt;
        Extent entry;

        if (call.operation != OPERATION_CALL || call.is_indirect || call.size != 5 || !segment ||
            !(segment->p_flags & PF_X))
                return (CallSite){ indirect_call_kind(image, return_address) };
        if (!plt_section_at(image, target, &plt))
                return (CallSite){ CALL_DIRECT, .target = target };

        const char *name = plt_find(image, binary_symbols(binary, false, false), &plt, target, &entry);
        return (CallSite){ name ? CALL_IMPORT : CALL_THROUGH_SLOT, .name = name };
}

CallSite call_site_find(const Walk *walk) {
        uint64_t address;

        if (!walk_code_address(walk, &address))
                return (CallSite){ CALL_NONE };

        Table *cache = &walk->binary->call_sites;
        const CallSite *cached = table_get(cache, &address);
        if (cached)
                return *cached;
        if (cache->n >= CALL_SITES_MAX)
                table_deinit(cache);

        CallSite site = call_site_read(walk->binary, address);
        return *(CallSite *) table_put(cache, &address) = site;
}

static Lead function_leads_to(Binary *binary, uint64_t function, const Walk *caller, const Walk *callee) {
        uint64_t frame_bytes = caller->machine->registers[REGISTER_SP] - 8 - callee->machine->registers[REGISTER_SP];
        FlowQuery query = { function, FLOW_NOWHERE };
        bool same_file = binary == callee->binary;
        Flow flow;

        if (same_file && !walk_code_address(callee, &query.goal))
                return LEAD_ELSEWHERE;
        if (!flow_follow(&binary->flows, binary->image, query, caller->work_left, &flow))
                return LEAD_UNLIKELY;

        /* Many functions end in a tail call through a pointer, but few of those lead to generated code. */
        if (flow.jumps_away && walk_is_in_generated_code(callee))
                return flow.jumps_in_frame || (flow.jumps_by_pointer && !flow.makes_calls) ? LEAD_POSSIBLE
                                                                                           : LEAD_UNLIKELY;

        bool same_size = flow.has_size && frame_bytes == (uint64_t) flow.size_bytes;
        if (!flow.arrives)
                return flow.jumps_away || (flow.has_switch && same_file && same_size) ? LEAD_POSSIBLE
                       : flow.has_switch || flow.is_too_long                          ? LEAD_UNLIKELY
                                                                                      : LEAD_ELSEWHERE;
        if (!flow.has_size || (flow.has_frame_pointer && frame_bytes > (uint64_t) flow.size_bytes))
                return LEAD_POSSIBLE;
        return same_size ? LEAD_PROVEN : LEAD_ELSEWHERE;
}

/* Tables also start at the cold part of a function, which is entered with a frame. */
bool walk_find_entry(const Walk *walk, uint64_t *ret_entry) {
        Binary *binary = walk->binary;
        ElfSymbol symbol;
        Extent function;
        uint64_t address;

        if (!walk_code_address(walk, &address))
                return false;

        address -= !walk->exact;
        if (cfi_find_function(binary_cfi(binary), address, &function) && address - function.address < function.size) {
                const Rule *rule = binary_find_rule(binary, image_offset(binary->image, function.address), true);

                *ret_entry = function.address;
                return rule->cfa.kind == OPERAND_REGISTER && rule->cfa.base == REGISTER_SP && rule->cfa.offset == 8;
        }
        if (!symbols_find(binary_symbols(binary, false, false), address, &symbol))
                return false;
        *ret_entry = symbol.address;
        return symbol.size > 0 && !strstr(symbol.name, ".cold");
}

Lead frame_size_leads_to(const Walk *caller, const Walk *callee) {
        uint64_t entry;

        return walk_find_entry(callee, &entry) ? function_leads_to(callee->binary, entry, caller, callee)
                                               : LEAD_POSSIBLE;
}

static bool binary_exports(Binary *binary, const char *name, ElfSymbol *ret_symbol) {
        return binary && binary_load(binary) && symbol_find_exported(binary->image, name, ret_symbol);
}

static bool walk_is_in_plt(const Walk *walk) {
        uint64_t address;
        GElf_Shdr plt;

        return walk->exact && walk_code_address(walk, &address) && plt_section_at(walk->binary->image, address, &plt);
}

/* A file may have several versions of a function, or choose one as it is loaded: so its having the name is enough. */
static Lead import_leads_to(const char *name, const Walk *caller, const Walk *callee) {
        const AddressSpace *space = caller->space;
        ElfSymbol symbol;

        if (binary_exports(callee->binary, name, &symbol))
                return MAX(function_leads_to(callee->binary, symbol.address, caller, callee), (Lead) LEAD_POSSIBLE);
        if ((callee->binary && callee->binary->attached.is_vdso) || walk_is_in_plt(callee) ||
            binary_exports(callee->binary, "_r_debug", &symbol)) /* the loader, which binds a name at its first call */
                return LEAD_POSSIBLE;

        for (size_t i = 0; i < space->n_regions && (*caller->work_left -= LOOKUP_WORK) > 0; i++) {
                Binary *binary = region_binary(space, &space->regions[i]);

                if (binary_exports(binary, name, &symbol))
                        return symbol.type == STT_GNU_IFUNC ? LEAD_ELSEWHERE
                                                            : function_leads_to(binary, symbol.address, caller, callee);
        }
        return LEAD_POSSIBLE;
}

Lead call_site_leads_to(const Walk *caller, const Walk *callee) {
        CallSite site = call_site_find(caller);

        switch (site.kind) {
        case CALL_NONE:
                return LEAD_NO_CALL;
        case CALL_DIRECT:
                return function_leads_to(caller->binary, site.target, caller, callee);
        case CALL_IMPORT:
                return import_leads_to(site.name, caller, callee);
        case CALL_THROUGH_SLOT:
                return walk_is_in_generated_code(callee) ? LEAD_UNLIKELY : LEAD_POSSIBLE;
        default:
                return LEAD_POSSIBLE;
        }
}
