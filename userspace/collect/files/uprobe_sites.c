// SPDX-License-Identifier: BSD-2-Clause
/* The symbols that get uprobes, and the search for them in an ELF file. */
#include "collect/files/uprobe_sites.h"

#include <string.h>

#include "base/files.h"
#include "collect/files/uprobe_offset.h"
#include "symbols/elf_functions.h"

#define TF_ITERATOR "_ZN10tensorflow4data16IteratorResource"
#define GET_NEXT_PARAMETERS "PNS_15OpKernelContextEPSt6vectorINS_6TensorESaIS5_EEPb"

/*
 * If a uprobe has several rows, the first symbol that the library has is used. Never put a return
 * probe on a function that can throw, such as Engine::execute: the unwinder would abort the job.
 */
static const struct symbol_row {
    enum framework framework;
    enum uprobe_group group;
    enum uprobe_id uprobe;
    const char *symbol_prefix;
    const char *usual_suffix; /* see struct elf_function */
} rows[] = {
    /* PyPI's builds before 2.7 use the old string ABI, so their symbol continues with "Ss". */
    {TORCH, TORCH_RANGES, UPROBE_TORCH_RANGE_START,
     "_ZN5torch8autograd8profiler25record_function_enter_newERK",
     "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E"},
    {TORCH, TORCH_RANGES, UPROBE_TORCH_RANGE_END,
     "_ZN5torch8autograd8profilerL24record_function_exit_newE"},
    /*
     * The fallback for stripped builds. Unlike the row above, it also fires for each node of a
     * backward pass.
     */
    {TORCH, TORCH_RANGES, UPROBE_TORCH_RANGE_END, "_ZN2at14RecordFunctionD2Ev"},
    {TORCH, TORCH_BACKWARD, UPROBE_TORCH_BACKWARD, "_ZN5torch8autograd6Engine7executeE",
     "RKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_b"},
    /*
     * random_ reveals a new iterator: iter(loader) draws a seed just before it starts its workers.
     */
    {TORCH, TORCH_ITERATORS, UPROBE_TORCH_NEW_ITERATOR, "_ZN2at4_ops7random_4callE",
     "RNS_6TensorESt8optionalINS_9GeneratorEE"},
    {TENSORFLOW, TF_ITERATORS, UPROBE_TF_NEW_ITERATOR, TF_ITERATOR "22SetIteratorFromDatasetE",
     "PNS_15OpKernelContextEPKNS0_11DatasetBaseE"},
    {TENSORFLOW, TF_FETCHES, UPROBE_TF_FETCH, TF_ITERATOR "7GetNextE", GET_NEXT_PARAMETERS},
    {TENSORFLOW, TF_FETCHES, UPROBE_TF_FETCHED, TF_ITERATOR "7GetNextE", GET_NEXT_PARAMETERS},
    {JAX, JAX_CALLS, UPROBE_JAX_CALL, "PjitFunction_tp_vectorcall"},
};

/*
 * The driver's calls that wait for the GPU. The CUDA runtime waits through these too. None of them
 * throws, so return probes are safe. Asynchronous copies are listed because they wait if the memory
 * is pageable.
 */
static const char *const cuda_waits[] = {
    "cuCtxSynchronize",          "cuCtxSynchronize_v2",
    "cuStreamSynchronize",       "cuStreamSynchronize_ptsz",
    "cuEventSynchronize",        "cuMemcpyDtoH_v2",
    "cuMemcpyDtoH_v2_ptds",      "cuMemcpyHtoD_v2",
    "cuMemcpyHtoD_v2_ptds",      "cuMemcpyDtoHAsync_v2",
    "cuMemcpyDtoHAsync_v2_ptsz", "cuMemcpyHtoDAsync_v2",
    "cuMemcpyHtoDAsync_v2_ptsz", "cuMemcpyAsync",
    "cuMemcpyAsync_ptsz",
};

_Static_assert(2 * ARRAY_LENGTH(cuda_waits) <= MAX_UPROBE_SITES, "each has a start and an end");

const char *cuda_wait_name(uint32_t function)
{
    return function < ARRAY_LENGTH(cuda_waits) ? cuda_waits[function] : NULL;
}

static void add_site(const struct elf_file *file, struct uprobe_site site,
                     struct uprobe_sites *sites)
{
    uint8_t code[UPROBE_CODE_BYTES] = {0};

    read_all_at(file->fd, site.offset, sizeof(code), code);
    struct uprobe_offset chosen = uprobe_offset_choose(code, site.uprobe != UPROBE_TORCH_RANGE_END);

    site.offset += chosen.skipped_bytes;
    site.hit_ns = chosen.hit_ns;
    sites->each[sites->count++] = site;
}

static void find_cuda_waits(const struct elf_file *file, struct uprobe_sites *sites)
{
    uint64_t offsets[ARRAY_LENGTH(cuda_waits)] = {0};
    Elf64_Sym symbol;

    for (size_t i = 0; i < ARRAY_LENGTH(cuda_waits); i++) {
        bool is_wanted = elf_find_export(file, cuda_waits[i], &symbol) &&
                         is_defined_function(&symbol) &&
                         elf_offset_of(file, symbol.st_value, &offsets[i]);

        /* Several names may refer to one function, which must be probed only once. */
        for (size_t earlier = 0; earlier < i; earlier++)
            is_wanted &= offsets[earlier] != offsets[i];
        if (!is_wanted)
            continue;
        struct uprobe_site site = {
            .uprobe = UPROBE_CUDA_WAITED, .group = CUDA_WAITS, .offset = offsets[i], .cookie = i};

        add_site(file, site, sites);
        site.uprobe = UPROBE_CUDA_WAIT;
        add_site(file, site, sites);
    }
}

static void find_framework(const struct elf_file *file, enum framework framework,
                           struct uprobe_sites *sites)
{
    struct elf_function functions[ARRAY_LENGTH(rows)] = {0};
    const struct symbol_row *first = rows;
    size_t count = 0;
    struct uprobe_site found[UPROBES] = {0};

    while (first->framework != framework)
        first++;
    for (; first + count < rows + ARRAY_LENGTH(rows) && first[count].framework == framework;
         count++)
        functions[count] = (struct elf_function){.prefix = first[count].symbol_prefix,
                                                 .usual_suffix = first[count].usual_suffix};
    elf_find_functions(file, functions, count);

    for (size_t i = 0; i < count; i++)
        if (!found[first[i].uprobe].offset)
            found[first[i].uprobe] = (struct uprobe_site){
                .uprobe = first[i].uprobe, .group = first[i].group, .offset = functions[i].offset};
    /*
     * PyTorch 1 may have the range's start function, but never calls it. Detect PyTorch 1 by
     * symeig, which 2.0 removed.
     */
    if (elf_find_export(file, "_ZN2at4_ops6symeig4callERKNS_6TensorEbb", &(Elf64_Sym){0}))
        found[UPROBE_TORCH_RANGE_START].offset = 0;
    for (size_t i = 0; i < count; i++)
        if (!found[first[i].uprobe].offset)
            sites->missing_groups |= 1U << first[i].group;
    /*
     * Attach end probes before start probes, or a running job could begin a range that never ends.
     */
    for (enum uprobe_id uprobe = UPROBES; uprobe--;)
        if (found[uprobe].offset && !(sites->missing_groups >> found[uprobe].group & 1))
            add_site(file, found[uprobe], sites);
}

static void find_step_function(const struct elf_file *file, const char *name,
                               struct uprobe_sites *sites)
{
    uint64_t offsets[MAX_STEP_FUNCTIONS + 1];
    struct uprobe_site site = {.uprobe = UPROBE_STEP_FUNCTION, .group = STEP_FUNCTION};

    /* Skip glibc for the common name "step": glibc exports an obsolete function of that name. */
    if (strcmp(name, "step") == 0 && elf_find_export(file, "gnu_get_libc_version", &(Elf64_Sym){0}))
        return;
    size_t count = elf_find_named_functions(file, name, ARRAY_LENGTH(offsets), offsets);

    for (size_t i = 0; i < count; i++) {
        site.offset = offsets[i];
        add_site(file, site, sites);
    }
}

void uprobe_sites_find(const struct elf_file *file, enum framework framework,
                       const char *step_function, struct uprobe_sites *sites)
{
    if (framework == CUDA)
        find_cuda_waits(file, sites);
    else if (framework != NO_FRAMEWORK)
        find_framework(file, framework, sites);
    else if (may_be_native_function(step_function))
        find_step_function(file, step_function, sites);
}
