// SPDX-License-Identifier: GPL-2.0
/* The registers of the process that has faulted, on each architecture whose instructions we decode. */
#include "shim/exec/exec.h"

#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#define LONGEST_MOVE_BYTES 8

#if defined(CONFIG_X86) && defined(CONFIG_64BIT)
#define INSTRUCTION_SET HCA_X86_64

/* A debugger that steps must see the instruction run. */
static bool may_emulate(struct pt_regs *regs)
{
	return user_64bit_mode(regs) && !(regs->flags & X86_EFLAGS_TF);
}

static unsigned long *register_of(struct pt_regs *regs, u8 number)
{
	unsigned long *const in_order[] = {
		&regs->ax, &regs->cx, &regs->dx,  &regs->bx,  &regs->sp,  &regs->bp,  &regs->si,  &regs->di,
		&regs->r8, &regs->r9, &regs->r10, &regs->r11, &regs->r12, &regs->r13, &regs->r14, &regs->r15,
	};

	return in_order[number % ARRAY_SIZE(in_order)];
}

static void advance(struct pt_regs *regs, u8 bytes)
{
	regs->ip += bytes;
}
#elif defined(CONFIG_ARM64)
#define INSTRUCTION_SET HCA_ARM64

static bool may_emulate(struct pt_regs *regs)
{
	return !compat_user_mode(regs) && !test_thread_flag(TIF_SINGLESTEP);
}

/* The last reads as zero. */
static unsigned long *register_of(struct pt_regs *regs, u8 number)
{
	return number < ARRAY_SIZE(regs->regs) ? (unsigned long *)&regs->regs[number] : NULL;
}

static void advance(struct pt_regs *regs, u8 bytes)
{
	regs->pc += bytes;
	regs->pstate &= ~PSR_BTYPE_MASK;
}
#else
#define INSTRUCTION_SET HCA_X86_64
#define may_emulate(regs) false
#define register_of(regs, number) NULL
#define advance(regs, bytes) ((void)0)
#endif

bool softhca_trapped_move(const struct vm_fault *vmf, struct hca_move *move)
{
	unsigned long at = instruction_pointer(current_pt_regs());
	u8 code[LONGEST_MOVE_BYTES];
	size_t bytes = sizeof(code);

	if (!(vmf->flags & FAULT_FLAG_USER) || !may_emulate(current_pt_regs()))
		return false;
	/* The fault holds a lock that another fault would need, and the next page may be absent. */
	pagefault_disable();
	bytes -= copy_from_user(code, (const void __user *)at, bytes);
	pagefault_enable();
	return hca_decode_move(INSTRUCTION_SET, code, bytes, move) &&
	       move->stores == !!(vmf->flags & FAULT_FLAG_WRITE) &&
	       IS_ALIGNED(vmf->real_address, move->bytes);
}

static u64 narrowed(const struct hca_move *move, u64 value)
{
	return move->bytes == sizeof(u32) ? (u32)value : value;
}

u64 softhca_trapped_value(const struct hca_move *move)
{
	unsigned long *source = register_of(current_pt_regs(), move->reg);

	return source ? narrowed(move, *source) : 0;
}

void softhca_trapped_finish(const struct hca_move *move, u64 loaded)
{
	unsigned long *target = register_of(current_pt_regs(), move->reg);

	if (!move->stores && target)
		*target = narrowed(move, loaded);
	advance(current_pt_regs(), move->length);
}
