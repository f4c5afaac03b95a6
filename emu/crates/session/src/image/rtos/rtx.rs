//! Keil RTX 5. Its records have one layout in every build, which `rtx_os.h` publishes for debuggers.

use super::records::{Records, variable};
use super::saved::{read_fp_first, short_exc_return};
use super::{Awaited, Dialect, Image, SavedRegisters, State, Thread, Wait};

/// Offsets in `osRtxInfo`.
mod info {
    pub const CURRENT: u32 = 20;
    pub const READY_LIST: u32 = 36;
    pub const IDLE: u32 = 40;
    pub const DELAY_LIST: u32 = 44;
    pub const WAIT_LIST: u32 = 48;
    pub const TERMINATE_LIST: u32 = 52;
}

/// Offsets in a thread's record. Every other object starts with an identifier and a name too.
mod thread {
    pub const ID: u32 = 0;
    pub const STATE: u32 = 1;
    pub const NAME: u32 = 4;
    pub const NEXT: u32 = 8;
    pub const PREVIOUS: u32 = 12;
    pub const DELAY_NEXT: u32 = 16;
    pub const JOINER: u32 = 24;
    pub const DELAY: u32 = 28;
    pub const PRIORITY: u32 = 32;
    pub const EXC_RETURN: u32 = 34;
    pub const STACK: u32 = 48;
    pub const STACK_SIZE: u32 = 52;
    pub const SP: u32 = 56;
    pub const ENTRY: u32 = 60;
}

mod state {
    pub const READY: u8 = 0x01;
    pub const RUNNING: u8 = 0x02;
    pub const SUSPENDED: u8 = 0x03;
    pub const TERMINATED: u8 = 0x04;
    pub const DELAY: u8 = 0x13;
    pub const JOIN: u8 = 0x23;
    pub const THREAD_FLAGS: u8 = 0x33;
    pub const EVENT_FLAGS: u8 = 0x43;
    pub const MUTEX: u8 = 0x53;
    pub const SEMAPHORE: u8 = 0x63;
    pub const MEMORY_POOL: u8 = 0x73;
    pub const MESSAGE_GET: u8 = 0x83;
    pub const MESSAGE_PUT: u8 = 0x93;
}

const THREAD_ID: u8 = 0xF1;
const MUTEX_OWNER: u32 = 12;
const WAIT_FOREVER: u32 = u32::MAX;

#[derive(Debug)]
struct Rtx {
    info: u32,
}

pub(super) fn find(image: &Image) -> Option<Box<dyn Dialect>> {
    Some(Box::new(Rtx { info: variable(image, "osRtxInfo")?.address }))
}

fn is_thread(records: Records, record: u32) -> bool {
    records.byte(record, thread::ID) == Some(THREAD_ID)
}

impl Rtx {
    fn state(&self, records: Records, record: u32) -> Option<State> {
        let has_timeout = records.word(record, thread::DELAY)? != WAIT_FOREVER;
        let on = match records.byte(record, thread::STATE)? {
            state::READY | state::RUNNING => return Some(State::Ready),
            state::DELAY if has_timeout => return Some(State::Sleeping),
            state::SUSPENDED | state::DELAY => return Some(State::Suspended),
            state::TERMINATED => return Some(State::Ended),
            state::THREAD_FLAGS => return Some(State::Waiting(Wait::new(Awaited::Notification, None, has_timeout))),
            state::JOIN => {
                let is_joined = |&other: &u32| records.pointer(other, thread::JOINER) == Some(record);
                let holder = self.candidates(records).into_iter().chain(self.current(records)).find(is_joined);
                return Some(State::Waiting(Wait { holder, ..Wait::new(Awaited::Join, None, has_timeout) }));
            }
            state::EVENT_FLAGS => Awaited::EventFlags,
            state::MUTEX => Awaited::Mutex,
            state::SEMAPHORE => Awaited::Semaphore,
            state::MEMORY_POOL => Awaited::MemoryPool,
            state::MESSAGE_GET | state::MESSAGE_PUT => Awaited::Queue,
            _ => return None,
        };
        // The object is the head of the list of its waiters.
        let mut earlier = records.chain(Some(record), thread::PREVIOUS).into_iter();
        let object = earlier.find(|&node| !is_thread(records, node));
        let mut wait = Wait::new(on, object, has_timeout);
        if let Some(object) = object {
            wait.name = records.name(object, thread::NAME);
            if on == Awaited::Mutex {
                wait.holder = records.pointer(object, MUTEX_OWNER);
            }
        }
        Some(State::Waiting(wait))
    }
}

impl Dialect for Rtx {
    fn name(&self) -> &'static str {
        "RTX"
    }

    fn current(&self, records: Records) -> Option<u32> {
        records.pointer(self.info, info::CURRENT)
    }

    fn idle(&self, records: Records) -> Option<u32> {
        records.pointer(self.info, info::IDLE)
    }

    fn candidates(&self, records: Records) -> Vec<u32> {
        let lists = [
            (info::READY_LIST, thread::NEXT),
            (info::DELAY_LIST, thread::DELAY_NEXT),
            (info::WAIT_LIST, thread::DELAY_NEXT),
            (info::TERMINATE_LIST, thread::NEXT),
        ];
        lists.into_iter().flat_map(|(head, link)| records.chain(records.pointer(self.info, head), link)).collect()
    }

    fn thread(&self, records: Records, record: u32) -> Option<Thread> {
        if !is_thread(records, record) {
            return None;
        }
        let name = records.name(record, thread::NAME).or_else(|| records.function_name(record, thread::ENTRY));
        let stack_base = records.word(record, thread::STACK)?;
        Some(Thread {
            record,
            name: name.unwrap_or_default(),
            priority: (records.byte(record, thread::PRIORITY)? as i8).into(),
            state: self.state(records, record)?,
            stack_base: Some(stack_base),
            stack_top: stack_base.checked_add(records.word(record, thread::STACK_SIZE)?),
        })
    }

    fn saved_registers(&self, records: Records, thread: &Thread) -> Option<SavedRegisters> {
        let exc_return = short_exc_return(records.byte(thread.record, thread::EXC_RETURN)?);
        read_fp_first(records, records.word(thread.record, thread::SP)?, exc_return)
    }
}
