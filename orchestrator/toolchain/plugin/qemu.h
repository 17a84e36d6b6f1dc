/* What count.c uses of version 5 of qemu's plugin interface. conda-forge's qemu has no header. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PLUGIN_INTERFACE = 5, READS_NO_REGISTERS = 0, INLINE_ADD = 0 };

struct block;
struct instruction;
/* A number for each of the guest's threads. */
struct tally {
  void *scoreboard;
  size_t offset;
};
/* Laid out as GLib's GByteArray. */
struct byte_array {
  void *data;
  unsigned size;
};

typedef void on_translation(uint64_t plugin, struct block *);
typedef void on_execution(unsigned thread, void *data);
typedef void on_system_call(uint64_t plugin, unsigned thread, int64_t number, uint64_t, uint64_t,
                            uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, on_translation *);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, on_system_call *);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, on_execution *, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *, on_execution *, int flags,
                                            void *data);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct block *, int operation, struct tally,
                                                       uint64_t amount);
size_t qemu_plugin_tb_n_insns(const struct block *);
uint64_t qemu_plugin_tb_vaddr(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct instruction *);
size_t qemu_plugin_insn_data(const struct instruction *, void *bytes, size_t size);
void *qemu_plugin_scoreboard_new(size_t element_size);
uint64_t qemu_plugin_u64_sum(struct tally);
bool qemu_plugin_write_memory_vaddr(uint64_t address, struct byte_array *);
