// SPDX-License-Identifier: GPL-2.0
/*
 * /dev/oncpu: tells cooperating processes whether a task is on a CPU. oncpu_uapi.h has the ABI.
 *
 * A file's private_data is NULL until it joins, and then its member until it is released. A
 * mapping holds the file, and the file holds the table and the module.
 */
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "hold_list.h"
#include "member.h"
#include "state.h"

static struct member *file_member(struct file *file)
{
	/* Pairs with the cmpxchg() in ioctl_join(). */
	return smp_load_acquire(&file->private_data);
}

/* Under RCU. A set-user-ID program is neither of its users' own. */
static bool may_see(struct task_struct *task)
{
	const struct cred *cred = __task_cred(task);
	kuid_t user = current_euid();

	return uid_eq(user, GLOBAL_ROOT_UID) ||
	       (uid_eq(user, cred->uid) && uid_eq(user, cred->euid) && uid_eq(user, cred->suid));
}

static long ioctl_state(struct oncpu_state_args __user *user)
{
	struct oncpu_state_args args;
	struct task_struct *task;
	u32 state;

	if (copy_from_user(&args, user, sizeof(args)))
		return -EFAULT;
	if (args.pid <= 0 || args.flags || args.reserved)
		return -EINVAL;

	rcu_read_lock();
	task = pid_task(find_vpid(args.pid), PIDTYPE_PID);
	if (!task || READ_ONCE(task->exit_state) || !may_see(task))
		state = ONCPU_UNKNOWN;
	else if (READ_ONCE(task->on_cpu))
		state = ONCPU_RUNNING;
	else
		state = oncpu_state_off_cpu(task_is_running(task));
	rcu_read_unlock();
	return state == ONCPU_UNKNOWN ? -ESRCH : put_user(state, &user->state);
}

static long ioctl_join(struct file *file, struct oncpu_join_args __user *user)
{
	struct oncpu_join_args args;
	struct member *member;
	long error;

	if (copy_from_user(&args, user, sizeof(args)))
		return -EFAULT;
	if (args.version != ONCPU_ABI_VERSION)
		return -EPROTO;
	if (args.flags)
		return -EINVAL;

	member = oncpu_member_join(&args.token);
	if (IS_ERR(member))
		return PTR_ERR(member);
	error = put_user(member->id, &user->id);
	if (!error && cmpxchg(&file->private_data, NULL, member))
		error = -EBUSY;
	if (error)
		oncpu_member_free(member);
	return error;
}

static long ioctl_leave(struct member *member, unsigned long argument)
{
	if (argument)
		return -EINVAL;
	oncpu_member_leave(member);
	return 0;
}

static long ioctl_ranges(struct table *table, const void __user *user)
{
	struct oncpu_ranges_args args;

	if (copy_from_user(&args, user, sizeof(args)))
		return -EFAULT;
	if (args.flags)
		return -EINVAL;
	return oncpu_table_add_ranges(table, u64_to_user_ptr(args.ranges), args.count);
}

static long ioctl_hold_list(struct member *member, const void __user *user)
{
	struct oncpu_hold_list list;

	if (copy_from_user(&list, user, sizeof(list)))
		return -EFAULT;
	return oncpu_hold_list_valid(&list) ? oncpu_member_set_holds(member, &list) : -EINVAL;
}

static long ioctl_hold_array(struct member *member, const void __user *user)
{
	struct oncpu_hold_array array;

	if (copy_from_user(&array, user, sizeof(array)))
		return -EFAULT;
	return oncpu_hold_array_valid(&array) ? oncpu_member_set_array(member, &array) : -EINVAL;
}

static long ioctl_pause(struct table *table, unsigned long argument)
{
	return argument > 1 ? -EINVAL : oncpu_table_pause(table, argument);
}

static long ioctl_yield(struct table *table, const void __user *user)
{
	struct oncpu_yield_args args;

	if (copy_from_user(&args, user, sizeof(args)))
		return -EFAULT;
	if (args.flags || args.reserved)
		return -EINVAL;
	return oncpu_member_yield(table, args.id);
}

static long ioctl_await(struct table *table, const void __user *user)
{
	struct oncpu_await_args args;

	if (copy_from_user(&args, user, sizeof(args)))
		return -EFAULT;
	if (args.flags || args.reserved || args.timeout_ns > ONCPU_MAX_AWAIT_NS)
		return -EINVAL;
	return oncpu_member_await(table, args.id, args.runs, args.timeout_ns);
}

static long oncpu_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct member *member = file_member(file);
	void __user *user = (void __user *)argument;

	switch (command) {
	case ONCPU_IOC_STATE:
		return ioctl_state(user);
	case ONCPU_IOC_JOIN:
		return ioctl_join(file, user);
	case ONCPU_IOC_LEAVE:
		return member ? ioctl_leave(member, argument) : -ENOTCONN;
	case ONCPU_IOC_RANGES:
		return member ? ioctl_ranges(member->table, user) : -ENOTCONN;
	case ONCPU_IOC_YIELD:
		return member ? ioctl_yield(member->table, user) : -ENOTCONN;
	case ONCPU_IOC_AWAIT:
		return member ? ioctl_await(member->table, user) : -ENOTCONN;
	case ONCPU_IOC_HOLD_LIST:
		return member ? ioctl_hold_list(member, user) : -ENOTCONN;
	case ONCPU_IOC_HOLD_ARRAY:
		return member ? ioctl_hold_array(member, user) : -ENOTCONN;
	case ONCPU_IOC_PAUSE:
		return member ? ioctl_pause(member->table, argument) : -ENOTCONN;
	default:
		return -ENOTTY;
	}
}

static int oncpu_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct member *member = file_member(file);

	if (!member)
		return -ENOTCONN;
	if (vma->vm_flags & (VM_WRITE | VM_EXEC))
		return -EPERM;
	/* Otherwise mprotect() and ptrace could write to the table. */
	vm_flags_clear(vma, VM_MAYWRITE | VM_MAYEXEC);
	return vma->vm_pgoff ? -EINVAL : remap_vmalloc_range(vma, member->table->shared, 0);
}

static int oncpu_open(struct inode *inode, struct file *file)
{
	/* The misc core left its own pointer here. */
	file->private_data = NULL;
	return nonseekable_open(inode, file);
}

/* This may run in a forked child, long after the member's task has gone. */
static int oncpu_release(struct inode *inode, struct file *file)
{
	if (file->private_data)
		oncpu_member_free(file->private_data);
	return 0;
}

static const struct file_operations oncpu_fops = {
	.owner = THIS_MODULE,
	.open = oncpu_open,
	.release = oncpu_release,
	.mmap = oncpu_mmap,
	.unlocked_ioctl = oncpu_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice oncpu_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "oncpu",
	.fops = &oncpu_fops,
	.mode = 0600,
};

static int __init oncpu_init(void)
{
	int error = oncpu_hooks_attach();

	if (error)
		return error;
	error = misc_register(&oncpu_device);
	if (error)
		oncpu_hooks_detach();
	return error;
}

static void __exit oncpu_exit(void)
{
	misc_deregister(&oncpu_device);
	oncpu_hooks_detach();
}

module_init(oncpu_init);
module_exit(oncpu_exit);
MODULE_DESCRIPTION("Tells a lock's waiters whether its holder is on a CPU");
MODULE_LICENSE("GPL");
