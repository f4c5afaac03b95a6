//! Zephyr on one core. Nearly every member of its records depends on the configuration, so it needs DWARF.
//!
//! By default it keeps no list of its threads. They are found as variables of the type `k_thread`, and in the queues of
//! the scheduler, of the timeouts and of the objects that are variables.

use super::records::{Records, variable};
use super::saved::{PLAIN_RETURN, SavedContext, short_exc_return};
use super::{Awaited, Dialect, Image, SavedRegisters, State, Thread, Wait};
use crate::image::debug::{Layout, Member, Types};

mod state {
    /// It stands for the boot code, and is no thread.
    pub const DUMMY: u8 = 1 << 0;
    pub const PENDING: u8 = 1 << 1;
    /// In older versions: it has not been started.
    pub const SLEEPING: u8 = 1 << 2;
    pub const DEAD: u8 = 1 << 3;
    pub const SUSPENDED: u8 = 1 << 4;
}

const THREAD: &str = "k_thread";
/// Each structure that threads wait on, and its member that holds them.
const OBJECTS: [(&str, &str, Awaited); 11] = [
    (THREAD, "join_queue", Awaited::Join),
    ("k_mutex", "wait_q", Awaited::Mutex),
    ("k_sem", "wait_q", Awaited::Semaphore),
    ("k_queue", "wait_q", Awaited::Queue),
    ("k_msgq", "wait_q", Awaited::Queue),
    ("k_stack", "wait_q", Awaited::Queue),
    ("k_event", "wait_q", Awaited::EventFlags),
    ("k_condvar", "wait_q", Awaited::Condition),
    ("k_timer", "wait_q", Awaited::Timer),
    ("k_mem_slab", "wait_q", Awaited::MemoryPool),
    ("k_heap", "wait_q", Awaited::MemoryPool),
];
/// A node of a doubly linked list starts with the pointer to the next.
const NEXT: u32 = 0;

/// A queue of waiting threads at a fixed address.
#[derive(Debug)]
struct WaitQueue {
    address: u32,
    object: u32,
    on: Awaited,
}

#[derive(Debug)]
struct Zephyr {
    /// The addresses of the kernel's pointers to the running thread and to the idle one.
    current: u32,
    idle: u32,
    idle_thread: u32,
    /// With `CONFIG_THREAD_MONITOR`: the head of the list of all threads, and the offset of the link.
    all_threads: Option<(u32, u32)>,
    run_queue: Option<u32>,
    timeouts: Option<u32>,
    thread_timeout_handler: Option<u32>,
    static_threads: Vec<u32>,
    wait_queues: Vec<WaitQueue>,
    thread: ThreadLayout,
    /// The offsets of a mutex's queue and of its owner.
    mutex: Option<(u32, u32)>,
}

#[derive(Debug)]
struct ThreadLayout {
    pended_on: u32,
    state: u32,
    priority: u32,
    callee_saved: u32,
    psp: u32,
    join_queue: Option<u32>,
    timeout: Option<u32>,
    timeout_handler: Option<u32>,
    name: Option<Member>,
    stack_start: Option<u32>,
    stack_size: Option<u32>,
    is_polling: Option<u32>,
    exc_return: Option<u32>,
    fp_callee_saved: Option<u32>,
    /// With `CONFIG_USE_SWITCH` the registers are saved in another form, which is not read.
    uses_switch: bool,
}

impl ThreadLayout {
    fn new(layout: &Layout) -> Option<Self> {
        Some(Self {
            pended_on: layout.offset("base.pended_on")?,
            state: layout.offset("base.thread_state")?,
            priority: layout.offset("base.prio")?,
            callee_saved: layout.offset("callee_saved.v1")?,
            psp: layout.offset("callee_saved.psp")?,
            join_queue: layout.offset("join_queue"),
            timeout: layout.offset("base.timeout"),
            timeout_handler: layout.offset("base.timeout.fn"),
            name: layout.member("name"),
            stack_start: layout.offset("stack_info.start"),
            stack_size: layout.offset("stack_info.size"),
            is_polling: layout.offset("poller.is_polling"),
            exc_return: layout.offset("arch.mode_exc_return"),
            fp_callee_saved: layout.offset("arch.preempt_float"),
            uses_switch: layout.member("switch_handle").is_some(),
        })
    }
}

pub(super) fn find(image: &Image) -> Option<Box<dyn Dialect>> {
    let kernel_address = variable(image, "_kernel")?.address;
    let idle_thread = variable(image, "z_idle_threads")?.address;
    let mut types = Types::new(image);
    let [kernel] = types.layouts(["z_kernel"]);
    let names = OBJECTS.map(|(name, ..)| name);
    let layouts = types.layouts(names);
    let [thread, mutex, ..] = &layouts;
    let in_kernel = |path| Some(kernel_address.wrapping_add(kernel.offset(path)?));

    let mut static_threads = Vec::new();
    let mut wait_queues = Vec::new();
    for instance in types.instances(&names) {
        let index = names.iter().position(|&name| name == instance.structure)?;
        let (name, member, on) = OBJECTS[index];
        let object = instance.address;
        if name == THREAD {
            static_threads.push(object);
        }
        if let Some(offset) = layouts[index].offset(member) {
            wait_queues.push(WaitQueue { address: object.wrapping_add(offset), object, on });
        }
    }
    Some(Box::new(Zephyr {
        current: in_kernel("cpus.current")?,
        idle: in_kernel("cpus.idle_thread")?,
        idle_thread,
        all_threads: in_kernel("threads").zip(thread.offset("next_thread")),
        run_queue: in_kernel("ready_q.runq.head"),
        timeouts: variable(image, "timeout_list").map(|list| list.address),
        thread_timeout_handler: image.symbols().named("z_thread_timeout").map(|function| function.address | 1),
        static_threads,
        wait_queues,
        thread: ThreadLayout::new(thread)?,
        mutex: mutex.offset("wait_q").zip(mutex.offset("owner")),
    }))
}

/// The nodes of a ring, without its head. A queue that is a tree gives none.
fn nodes_in(records: Records, head: u32) -> Vec<u32> {
    let mut nodes = records.chain(Some(head), NEXT);
    let is_ring = nodes.last().is_some_and(|&last| records.pointer(last, NEXT) == Some(head));
    if is_ring { nodes.split_off(1) } else { Vec::new() }
}

impl Zephyr {
    /// Before that, the records hold whatever the memory did.
    fn has_started(&self, records: Records) -> bool {
        records.word(self.idle, 0) == Some(self.idle_thread)
    }

    fn state(&self, records: Records, record: u32, bits: u8) -> State {
        let has_timeout = self.thread.timeout.is_some_and(|node| records.pointer(record, node).is_some());
        if bits & state::DEAD != 0 {
            State::Ended
        } else if bits & state::PENDING != 0 {
            State::Waiting(self.wait(records, record, has_timeout))
        } else if bits & (state::SLEEPING | state::SUSPENDED) == 0 {
            State::Ready
        } else if has_timeout {
            State::Sleeping
        } else {
            State::Suspended
        }
    }

    fn wait(&self, records: Records, record: u32, has_timeout: bool) -> Wait {
        if self.thread.is_polling.and_then(|offset| records.byte(record, offset)) == Some(1) {
            return Wait::new(Awaited::Poll, None, has_timeout);
        }
        let queue = records.pointer(record, self.thread.pended_on);
        match self.wait_queues.iter().find(|known| Some(known.address) == queue) {
            Some(known) => self.wait_on(records, known.on, known.object, has_timeout),
            None => Wait::new(Awaited::Other, queue, has_timeout),
        }
    }

    fn wait_on(&self, records: Records, on: Awaited, object: u32, has_timeout: bool) -> Wait {
        let holder = match on {
            Awaited::Mutex => self.mutex.and_then(|(_, owner)| records.pointer(object, owner)),
            Awaited::Join => Some(object),
            _ => None,
        };
        Wait { holder, ..Wait::new(on, Some(object), has_timeout) }
    }

    /// Without `CONFIG_THREAD_NAME`, the variables of Zephyr's own threads and macros still say it.
    fn name_of(&self, records: Records, record: u32) -> Option<String> {
        let given = self.thread.name.map(|name| records.text(record.wrapping_add(name.offset), name.size));
        if let Some(given) = given.filter(|name| !name.is_empty()) {
            return Some(given);
        }
        let variable = records.variable_name(record)?;
        let name = match variable.as_str() {
            "z_main_thread" => "main",
            "z_idle_threads" => "idle",
            other => other.strip_prefix("_k_thread_obj_").unwrap_or(other),
        };
        Some(name.to_owned())
    }
}

impl Dialect for Zephyr {
    fn name(&self) -> &'static str {
        "Zephyr"
    }

    fn current(&self, records: Records) -> Option<u32> {
        records.pointer(self.current, 0)
    }

    fn idle(&self, records: Records) -> Option<u32> {
        records.pointer(self.idle, 0)
    }

    fn candidates(&self, records: Records) -> Vec<u32> {
        if !self.has_started(records) {
            return Vec::new();
        }
        if let Some((head, link)) = self.all_threads {
            return records.chain(records.pointer(head, 0), link);
        }
        let mut found = self.static_threads.clone();
        // A thread's record starts with its node.
        for queue in self.wait_queues.iter().map(|queue| queue.address).chain(self.run_queue) {
            found.extend(nodes_in(records, queue));
        }
        if let (Some(list), Some(node), Some(handler)) =
            (self.timeouts, self.thread.timeout, self.thread.timeout_handler)
        {
            let owners = nodes_in(records, list).into_iter().map(|timeout| timeout.wrapping_sub(node));
            found.extend(owners.filter(|&owner| records.word(owner, handler) == self.thread_timeout_handler));
        }
        found
    }

    fn thread(&self, records: Records, record: u32) -> Option<Thread> {
        let layout = &self.thread;
        let bits = records.byte(record, layout.state)?;
        // Creating a thread links its queue of joiners, and gives it a frame.
        let is_linked = |queue: u32| records.pointer(record, queue).is_some_and(|next| records.word(next, 0).is_some());
        let is_created = records.pointer(record, layout.psp).is_some() || layout.uses_switch;
        let is_dummy = bits & (state::DUMMY | state::DEAD) == state::DUMMY;
        if !self.has_started(records) || !is_created || is_dummy || !layout.join_queue.is_none_or(is_linked) {
            return None;
        }
        let stack_base = layout.stack_start.and_then(|offset| records.pointer(record, offset));
        let stack_size = layout.stack_size.and_then(|offset| records.word(record, offset));
        Some(Thread {
            record,
            name: self.name_of(records, record).unwrap_or_default(),
            priority: (records.byte(record, layout.priority)? as i8).into(),
            state: self.state(records, record, bits),
            stack_base,
            stack_top: stack_base.zip(stack_size).and_then(|(base, size)| base.checked_add(size)),
        })
    }

    fn saved_registers(&self, records: Records, thread: &Thread) -> Option<SavedRegisters> {
        let layout = &self.thread;
        if layout.uses_switch {
            return None;
        }
        let exc_return = match layout.exc_return {
            Some(offset) => short_exc_return(records.byte(thread.record, offset)?),
            None => PLAIN_RETURN,
        };
        let frame = records.word(thread.record, layout.psp)?;
        let callee_saved = thread.record.wrapping_add(layout.callee_saved);
        let fp_callee_saved = layout.fp_callee_saved.map(|offset| thread.record.wrapping_add(offset));
        SavedContext { exc_return, stack_pointer: frame, frame, callee_saved, fp_callee_saved }.read(records)
    }

    /// An object on a heap or a stack has no known type, but the call that waits on it shows it.
    fn wait_in(&self, records: Records, wait: &Wait, function: &str) -> Option<Wait> {
        let (on, queue_offset) = match (wait.on, function) {
            (Awaited::Other, "z_impl_k_mutex_lock") => (Awaited::Mutex, self.mutex?.0),
            (Awaited::Other, "z_impl_k_thread_join") => (Awaited::Join, self.thread.join_queue?),
            _ => return None,
        };
        Some(self.wait_on(records, on, wait.object?.wrapping_sub(queue_offset), wait.has_timeout))
    }
}
