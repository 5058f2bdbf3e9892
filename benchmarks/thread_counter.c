/* A QEMU plugin that adds up each thread's Arm instructions in the file that ARMNNC_COUNTS names, so that they can be
   read from outside at any moment. Each count has a cache line of its own. The process id follows the first. */

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 64, LINE = 8 };

int qemu_plugin_version = PLUGIN_VERSION;
size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*run)(unsigned, void *), int flags, void *size);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*translated)(uint64_t, void *));

static uint64_t (*counts)[LINE];

static void run(unsigned thread, void *size) { counts[thread % THREADS][0] += (uintptr_t)size; }

static void translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, run, 0, (void *)qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    const int file = open(getenv("ARMNNC_COUNTS"), O_RDWR);
    counts = mmap(NULL, THREADS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (counts == MAP_FAILED) return 1;
    counts[0][1] = getpid();
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    return 0;
}
