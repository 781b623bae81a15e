// SPDX-License-Identifier: BSD-2-Clause
/* nvtx-job NAME: five steps named "NAME i", with every form of NVTX call inside them. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *end_range(void *id)
{
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

static nvtxEventAttributes_t saying(nvtxMessageType_t type, nvtxMessageValue_t message)
{
    return (nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = type,
                                   .message = message};
}

static void use_every_form(nvtxDomainHandle_t domain)
{
    nvtxEventAttributes_t registered =
        saying(NVTX_MESSAGE_TYPE_REGISTERED,
               (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringA(domain, "registered")});
    nvtxEventAttributes_t wide = saying(NVTX_MESSAGE_TYPE_UNICODE,
                                        (nvtxMessageValue_t){.unicode = L"\u00e9\u20ac\U0001f600"});
    nvtxRangeId_t id = nvtxRangeStartA("ended elsewhere");
    pthread_t thread;

    /* Each domain has a stack of its own, so these two need not nest. */
    nvtxRangePushW(L"wide");
    nvtxDomainRangePushEx(domain, &registered);
    nvtxRangePop();
    usleep(2000);
    nvtxDomainRangePop(domain);
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &wide));
    nvtxMarkA("a mark");
    pthread_create(&thread, NULL, end_range, &id);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");

    for (int step = 10; argc == 2 && step < 15; step++) {
        char name[256];

        snprintf(name, sizeof(name), "%s %d", argv[1], step);
        nvtxRangePushA(name);
        use_every_form(domain);
        nvtxRangePop();
    }
    return argc != 2;
}
