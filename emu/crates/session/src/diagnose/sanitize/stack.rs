//! Stacks that outgrow their area, heaps that grow into a stack, and accesses to frames that have returned.
//!
//! A stack is whatever the stack pointer is in, so threads need no special treatment. Its area is the variable or
//! section there.

use emu_base::finding::{Code, Finding, Severity};
use emu_base::units::Bytes;
use emu_isa::{AluOp, Op, Operand};
use emu_machine::bus::{Direction, Event};
use emu_machine::cpu::{Access, Cpu, Reg};
use emu_machine::machine::Step;
use rustc_hash::FxHashMap;

use super::shadow::{Shadow, WRITTEN};
use super::{NOWHERE, Scene};
use crate::diagnose::areas::{Area, is_heap};
use crate::diagnose::firmware::{FirmwareInfo, mentions, show_range};

/// Accesses this close in bytes and in instructions belong to one excursion.
const NEAR: u32 = 128;
const SOON: u64 = 100;
pub const GROW_STACK_HELP: &str = "make the stack larger, or look for large local variables and runaway recursion";

const FRAME_POINTERS: [Reg; 2] = [Reg::new(7), Reg::new(11)];
/// A value moved to SP counts as derived from it for this many instructions after one was worked out.
const DERIVED_WITHIN: u64 = 8;
const LARGEST_FRAME: u32 = 1 << 24;
const MAX_KNOWN_STACKS: usize = 4096;

#[derive(Clone, Default)]
struct StackUse {
    /// The highest and the lowest stack pointer so far. Between the lowest and the present one are dead frames.
    top: u32,
    low: u32,
    /// Going below this needs a verdict.
    floor: u32,
    /// The start of its area, if it has one; else 0.
    limit: u32,
    is_main: bool,
}

/// Accesses in a row below the stack pointer. Painting a stack and looking for its high-water mark do that too,
/// but they reach memory that the stack has never used. So the verdict waits for the end.
struct Excursion {
    /// The bytes that it has touched.
    lowest: u32,
    highest: u32,
    /// The stack pointer and its low-water mark at the start.
    sp: u32,
    low: u32,
    suspicion: Suspicion,
}

/// What an excursion is, unless its end shows it to be harmless.
enum Suspicion {
    None,
    /// It uses a frame that has returned.
    DeadFrame(Finding),
    /// Its writes have run in from below the stack's area.
    Invasion(Finding),
}

impl Excursion {
    fn is_near(&self, address: u32) -> bool {
        (self.lowest.saturating_sub(NEAR)..self.highest.saturating_add(NEAR)).contains(&address)
    }

    fn is_invasion(&self) -> bool {
        matches!(self.suspicion, Suspicion::Invasion(_))
    }

    fn stays_in_used_stack(&self) -> bool {
        self.lowest >= self.low
    }

    /// Painting fills the area from its bottom, and stops just short of the stack pointer.
    fn ends_like_painting(&self) -> bool {
        self.highest <= self.sp && self.highest.saturating_add(2 * NEAR) >= self.sp.min(self.low)
    }

    fn verdict(self) -> Option<Finding> {
        let is_harmless = if self.is_invasion() { self.ends_like_painting() } else { !self.stays_in_used_stack() };
        match self.suspicion {
            Suspicion::DeadFrame(finding) | Suspicion::Invasion(finding) if !is_harmless => Some(finding),
            _ => None,
        }
    }
}

/// Follows the calls of `sbrk`.
#[derive(Default)]
struct SbrkCalls {
    entry: u32,
    /// The next instruction of interest: the entry, or during a call the one that it returns to.
    awaited: u32,
    /// What the call under way asks for.
    increment: Option<u32>,
}

#[derive(Default)]
pub struct StackChecks {
    sp: u32,
    current: StackUse,
    /// The stacks that are not in use, by security state and SPSEL.
    banks: [StackUse; 4],
    bank: usize,
    /// The areas that were looked up, by stack pointer.
    areas: FxHashMap<u32, Option<Area>>,
    /// The instruction count when a register was last worked out from the stack or frame pointer, as `alloca` does.
    derived_at: u64,
    excursion: Option<Excursion>,
    /// The instruction count at which the excursion is over.
    excursion_ends: u64,
    /// The firmware has filled the unused part of its stack, so written bytes there are not data.
    pub is_painted: bool,
    sbrk: SbrkCalls,
}

#[inline(always)]
fn uses_stack_pointer(op: &Op) -> bool {
    match *op {
        Op::Alu { op: AluOp::Sub, n, .. } => n == Reg::SP || FRAME_POINTERS.contains(&n),
        Op::Alu { m, .. } => m == Operand::Register(Reg::SP),
        _ => false,
    }
}

fn bank_of(cpu: &Cpu) -> usize {
    2 * usize::from(cpu.security().is_secure()) + usize::from(cpu.uses_process_stack())
}

impl StackChecks {
    pub fn new(firmware: &FirmwareInfo, cpu: &Cpu) -> Self {
        let sbrk = firmware.sbrk().unwrap_or(NOWHERE);
        let mut stacks = Self {
            excursion_ends: u64::MAX,
            sbrk: SbrkCalls { entry: sbrk, awaited: sbrk, increment: None },
            bank: bank_of(cpu),
            ..Self::default()
        };
        stacks.adopt(firmware, cpu.r[13]);
        stacks
    }

    /// Forgets the stacks. Memory keeps its paint.
    pub fn restart(&mut self, firmware: &FirmwareInfo, cpu: &Cpu) {
        *self = Self { is_painted: self.is_painted, ..Self::new(firmware, cpu) };
    }

    fn area(&mut self, firmware: &FirmwareInfo, sp: u32) -> Option<&Area> {
        if self.areas.len() >= MAX_KNOWN_STACKS {
            self.areas.clear();
        }
        self.areas.entry(sp).or_insert_with(|| firmware.stack_holding(sp)).as_ref()
    }

    /// Takes `sp` for the top of a stack of which nothing is known yet.
    fn adopt(&mut self, firmware: &FirmwareInfo, sp: u32) {
        let limit = self.area(firmware, sp).map_or(0, |area| area.range.start as u32);
        let initial = firmware.initial_stack_pointer().unwrap_or(0);
        let is_main = match self.area(firmware, initial) {
            Some(area) => area.range.start == u64::from(limit),
            None => limit == 0 && initial.wrapping_sub(sp) <= NEAR,
        };
        let floor = if limit == 0 && is_main { next_obstacle(firmware, sp) } else { limit };
        self.sp = sp;
        self.current = StackUse { top: sp, low: sp, floor, limit, is_main };
    }

    /// The core has changed to another stack pointer, or may have.
    fn switch(&mut self, firmware: &FirmwareInfo, cpu: &Cpu) {
        let bank = bank_of(cpu);
        let sp = cpu.r[13];
        self.banks[self.bank] = std::mem::take(&mut self.current);
        self.current = self.banks[bank].clone();
        self.bank = bank;
        self.sp = sp;
        if !(self.current.low..=self.current.top).contains(&sp) {
            self.adopt(firmware, sp);
        }
    }

    /// Whether an instruction that accessed no memory can be passed over.
    #[inline(always)]
    pub fn can_ignore(&self, step: &Step, cpu: &Cpu) -> bool {
        cpu.r[13] == self.sp
            && cpu.pc != self.sbrk.awaited
            && cpu.clock.instructions < self.excursion_ends
            && !uses_stack_pointer(step.op)
    }

    #[inline(always)]
    pub fn step(&mut self, scene: &Scene, step: &Step, shadow: &mut Shadow, findings: &mut Vec<Finding>) {
        let cpu = scene.cpu;
        // What a push or a pop touches is alive on one side of it.
        let alive = self.sp.min(cpu.r[13]);
        if cpu.r[13] != self.sp {
            self.moved(scene, step, shadow, findings);
        } else if uses_stack_pointer(step.op) {
            self.derived_at = cpu.clock.instructions;
        }
        if cpu.clock.instructions >= self.excursion_ends {
            findings.extend(self.end_excursion());
        }
        let lowest = if self.current.limit == 0 { self.current.low } else { self.current.limit.min(self.current.low) };
        let watched = lowest.saturating_sub(NEAR)..alive.saturating_add(u32::from(self.excursion.is_some()));
        for access in step.accesses {
            if watched.contains(&access.address) {
                self.below_stack_pointer(scene, access, alive, findings);
            }
        }
        if cpu.pc == self.sbrk.awaited {
            findings.extend(self.follow_sbrk(scene));
        }
    }

    #[inline(never)]
    fn moved(&mut self, scene: &Scene, step: &Step, shadow: &mut Shadow, findings: &mut Vec<Finding>) {
        let cpu = scene.cpu;
        let sp = scene.cpu.r[13];
        let is_jump = match *step.op {
            Op::System(_) if bank_of(cpu) != self.bank => return self.switch(scene.firmware, cpu),
            Op::System(_) | Op::Load { t: Reg::SP, .. } => true,
            // From a frame pointer, or from a size taken off the stack pointer, it is the same stack.
            Op::Alu { op: AluOp::Mov, m: Operand::Register(from), .. } => {
                let is_derived = cpu.clock.instructions - self.derived_at < DERIVED_WITHIN;
                match (self.current.low..=self.current.top).contains(&sp) {
                    true => !is_derived && !FRAME_POINTERS.contains(&from),
                    false => !is_derived || self.sp.wrapping_sub(sp) >= LARGEST_FRAME,
                }
            }
            Op::Alu { n, .. } => n != Reg::SP && !(self.current.low..=self.current.top).contains(&sp),
            _ => false,
        };
        if is_jump {
            // Whatever was just written down there was a frame in the making.
            if self.excursion.as_ref().is_some_and(|excursion| excursion.lowest >= sp) {
                self.excursion = None;
            }
            return self.adopt(scene.firmware, sp);
        }
        self.sp = sp;
        self.current.top = self.current.top.max(sp);
        if sp < self.current.low {
            findings.extend(self.descend(scene, sp, shadow).map(|finding| scene.traced(finding)));
        }
    }

    pub fn event(&mut self, scene: &Scene, event: &Event, shadow: &mut Shadow, findings: &mut Vec<Finding>) {
        match *event {
            Event::Reset => self.restart(scene.firmware, scene.cpu),
            Event::ExceptionEntered { frame, .. } => {
                if frame < self.current.low && self.sp.wrapping_sub(frame) <= 2 * NEAR {
                    let at = scene.bus.memory.read_u32(frame.wrapping_add(24)).unwrap_or(scene.at);
                    let finding = self.descend(&Scene { at, ..*scene }, frame, shadow);
                    findings.extend(
                        finding.map(|finding| scene.traced(finding.note("an exception's frame was pushed there"))),
                    );
                }
                self.switch(scene.firmware, scene.cpu);
            }
            Event::ExceptionReturned { .. } => self.switch(scene.firmware, scene.cpu),
            _ => {}
        }
    }

    /// The stack is deeper than ever.
    fn descend(&mut self, scene: &Scene, sp: u32, shadow: &mut Shadow) -> Option<Finding> {
        let firmware = scene.firmware;
        let before = std::mem::replace(&mut self.current.low, sp);
        let StackUse { top, floor, limit, is_main, .. } = self.current;
        let unreserved = u64::from(sp)..u64::from(if limit == 0 { before } else { before.min(limit) });
        let may_hold_data = is_main && !unreserved.is_empty() && (!self.is_painted || limit != 0);
        // The instruction's own push is not in the shadow yet.
        let data = if may_hold_data { shadow.find(firmware, unreserved, WRITTEN, WRITTEN) } else { None };
        if sp >= floor && data.is_none() {
            return None;
        }
        let area = self.area(firmware, top).cloned();
        let victim = if sp < floor { first_victim(firmware, sp, floor) } else { None };
        let mut finding = match (victim, data) {
            (Some(address), _) => {
                let code = if firmware.section_at(address).is_some_and(is_heap) {
                    Code::StackHeapCollision
                } else {
                    Code::StackOverflow
                };
                scene.error(code, format!("overflows the stack into {}", firmware.data(address)))
            }
            (None, Some(address)) => {
                let heap = firmware.heap().map_or("the heap".to_owned(), |heap| heap.name);
                scene.error(
                    Code::StackHeapCollision,
                    format!("overflows the stack into data of {heap} at {address:#010x}"),
                )
            }
            (None, None) => Finding {
                severity: Severity::Warning,
                ..scene.error(Code::StackOverflow, "overflows the stack into unused memory")
            },
        };
        self.current.floor = if finding.severity == Severity::Warning { next_obstacle(firmware, sp) } else { 0 };
        self.current.is_main &= finding.severity == Severity::Warning;
        finding.notes.push(match area {
            Some(Area { name, range, .. }) => {
                format!("SP is {sp:#010x}; {name} has {} ({})", Bytes(range.end - range.start), show_range(&range))
            }
            None => format!("SP is {sp:#010x}, {} below the top of the stack", Bytes((top - sp).into())),
        });
        Some(finding.help(GROW_STACK_HELP))
    }

    #[inline(never)]
    fn below_stack_pointer(&mut self, scene: &Scene, access: &Access, sp: u32, findings: &mut Vec<Finding>) {
        let address = access.address;
        let end = address.saturating_add(access.size.into());
        let is_write = access.direction == Direction::Write;
        let continued = self.excursion.as_ref().filter(|excursion| excursion.is_near(address));
        // Only an invasion is followed on into the frames that are alive.
        if address >= sp && !(is_write && continued.is_some_and(Excursion::is_invasion)) {
            return;
        }
        if continued.is_none() {
            findings.extend(self.end_excursion());
        }

        let StackUse { low, limit, .. } = self.current;
        let start = Excursion { lowest: address, highest: end, sp, low, suspicion: Suspicion::None };
        let excursion = self.excursion.get_or_insert(start);
        excursion.lowest = excursion.lowest.min(address);
        excursion.highest = excursion.highest.max(end);
        self.excursion_ends = scene.cpu.clock.instructions + SOON;

        let is_just_below_used_stack = (low.saturating_sub(NEAR)..low).contains(&address);
        if is_write && is_just_below_used_stack && address.saturating_add(2 * NEAR) >= sp {
            self.is_painted = true;
        }
        let has_crossed_limit = excursion.lowest < limit && end > limit;
        if is_write && has_crossed_limit && !excursion.is_invasion() {
            excursion.suspicion = Suspicion::Invasion(invasion(scene, limit));
        } else if matches!(excursion.suspicion, Suspicion::None)
            && excursion.stays_in_used_stack()
            && !scene.bus.signals.is_allowed(Code::DeadStack)
        {
            excursion.suspicion = Suspicion::DeadFrame(dead_frame(scene, access, sp));
        }
    }

    #[cold]
    pub fn end_excursion(&mut self) -> Option<Finding> {
        self.excursion_ends = u64::MAX;
        self.excursion.take()?.verdict()
    }

    #[cold]
    fn follow_sbrk(&mut self, scene: &Scene) -> Option<Finding> {
        let r0 = scene.cpu.r[0];
        let Some(increment) = self.sbrk.increment.take() else {
            self.sbrk.increment = Some(r0);
            self.sbrk.awaited = scene.cpu.reg(Reg::LR) & !1;
            return None;
        };
        self.sbrk.awaited = self.sbrk.entry;
        if increment as i32 <= 0 {
            return None;
        }
        let handed_out = r0..r0.checked_add(increment)?;
        let main = self.banks.iter().chain([&self.current]).rfind(|stack| stack.is_main)?;
        let bottom = if main.limit == 0 { main.low } else { main.limit };
        if handed_out.start >= main.top || handed_out.end <= bottom {
            return None;
        }
        Some(scene.traced(heap_meets_stack(&scene.firmware.code(scene.at), handed_out.end.into(), bottom.into())))
    }
}

fn invasion(scene: &Scene, limit: u32) -> Finding {
    let from = scene.firmware.data(limit - 1);
    let finding = scene.error(Code::StackHeapCollision, format!("writes on from {from} into the stack"));
    scene.traced(finding.help("look for a heap with no limit, or a write past the end of a buffer"))
}

fn dead_frame(scene: &Scene, access: &Access, sp: u32) -> Finding {
    let depth = Bytes((sp - access.address).into());
    let what = format!("{}, {depth} below the stack pointer, in a frame that has returned", scene.describe(access));
    let help = "look for a pointer to a local variable that outlives its function";
    scene.traced(scene.error(Code::DeadStack, what).help(help))
}

/// `sbrk` names the code that has handed the heap out.
pub fn heap_meets_stack(sbrk: &str, heap_end: u64, stack_bottom: u64) -> Finding {
    let message =
        format!("{sbrk} hands out heap up to {heap_end:#010x}, but the stack has the memory from {stack_bottom:#010x}");
    Finding::error(Code::StackHeapCollision, message)
        .help("make the heap's limit the bottom of the stack, or allocate less")
}

/// The end of the highest section below `sp` in its memory, leaving out those for stacks; 0 if there is none.
pub fn next_obstacle(firmware: &FirmwareInfo, sp: u32) -> u32 {
    let Some((_, depth)) = firmware.platform.memory_at(sp.wrapping_sub(1)) else { return 0 };
    let own = u64::from(firmware.canonical(sp.wrapping_sub(1))) + 1;
    let sections = firmware.sections().filter(|section| !mentions(&section.name, &["stack"]));
    let gaps = sections.filter_map(|section| own.checked_sub(firmware.canonical_range(&section.run_range()).end));
    gaps.filter(|&gap| gap <= depth.into()).min().map_or(0, |gap| sp.wrapping_sub(gap as u32))
}

/// The highest address in `sp..floor` that belongs to something else.
fn first_victim(firmware: &FirmwareInfo, sp: u32, floor: u32) -> Option<u32> {
    let is_stack_space = |address| {
        firmware.object_at(address).is_none()
            && firmware.section_at(address).is_none_or(|s| mentions(&s.name, &["stack"]))
    };
    let below = if is_stack_space(floor - 1) { next_obstacle(firmware, floor) } else { floor };
    (below > sp).then(|| below.saturating_sub(4).max(sp))
}
