//! The images of a run on their platform, and the user's names for addresses in them.

use std::cell::Cell;
use std::ops::Range;

use emu_machine::machine::Machine;
use emu_machine::platform::Platform;

use super::stages::Stages;
use crate::image::debug::{DebugInfo, SourceFrame};
use crate::image::{Image, Section, Symbol};

pub struct FirmwareInfo<'a> {
    pub platform: &'a Platform,
    debug: Vec<DebugInfo<'a>>,
    pub(super) stages: Cell<Stages>,
}

/// What two ranges have in common, if anything.
pub fn intersection(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}

pub fn span(start: u32, size: u32) -> Range<u64> {
    start.into()..u64::from(start) + u64::from(size)
}

/// Moves `range`, which holds `linked`, to the alias in which that is `address`. A part may fall below zero, and is lost.
pub fn seen_from(address: u32, linked: u32, range: Range<u64>) -> Range<u64> {
    let moved = |at: u64| (at + u64::from(address)).saturating_sub(linked.into());
    moved(range.start)..moved(range.end)
}

pub fn show_range(range: &Range<u64>) -> String {
    format!("{:#010x}..{:#010x}", range.start, range.end)
}

/// Whether `name` holds one of the lower-case `words`, in any case.
pub fn mentions(name: &str, words: &[&str]) -> bool {
    let holds =
        |word: &&str| name.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
    words.iter().any(holds)
}

/// `.tbss` has addresses, but the linker gives them to the next section too.
pub fn is_tbss(section: &Section) -> bool {
    section.thread_local && section.file_range.is_none()
}

/// Whether the section has its run addresses to itself. CMSIS scripts leave the stack and the heap unallocated.
pub fn occupies_memory(section: &Section) -> bool {
    let reserved = || section.address != 0 && mentions(&section.name, &["stack", "heap"]);
    section.size > 0 && !is_tbss(section) && (section.allocated || reserved())
}

impl<'a> FirmwareInfo<'a> {
    pub fn new(images: &'a [Image], platform: &'a Platform) -> Self {
        Self { platform, debug: images.iter().map(DebugInfo::new).collect(), stages: Cell::default() }
    }

    /// With the names of the stages that run in this machine now.
    pub fn following(self, machine: &Machine) -> Self {
        if let Some(cpu) = machine.core.cpu() {
            self.follow(cpu, &machine.bus.memory);
        }
        self
    }

    /// The images that are alive, with the running stages first.
    pub fn images(&self) -> impl Iterator<Item = &'a Image> + Clone {
        self.stages.get().alive(self.debug.len()).map(|index| self.image(index))
    }

    /// In the order in which they were given.
    pub fn all_images(&self) -> impl Iterator<Item = &'a Image> + Clone {
        self.debug.iter().map(|debug| debug.image)
    }

    pub(super) fn image(&self, index: usize) -> &'a Image {
        self.debug[index].image
    }

    /// The sections that occupy memory.
    pub fn sections(&self) -> impl Iterator<Item = &'a Section> + Clone {
        self.images().flat_map(|image| &image.sections).filter(|section| occupies_memory(section))
    }

    /// The symbol with this linker name.
    pub fn symbol(&self, name: &str) -> Option<&'a Symbol> {
        self.images().find_map(|image| image.symbols().named(name))
    }

    /// The one address that stands for `address` and all its aliases.
    pub fn canonical(&self, address: u32) -> u32 {
        self.platform.memory_at(address).map_or(address, |(memory, offset)| memory.place.bases[0] + offset)
    }

    pub fn canonical_range(&self, range: &Range<u64>) -> Range<u64> {
        let start = u64::from(self.canonical(range.start as u32));
        start..start + range.end.saturating_sub(range.start)
    }

    /// The part of `a` that reaches the same bytes as `b`, through an alias or not.
    pub fn shared(&self, a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
        intersection(a, b).or_else(|| {
            let own = self.canonical_range(a);
            let shared = intersection(&own, &self.canonical_range(b))?;
            Some(shared.start - own.start + a.start..shared.end - own.start + a.start)
        })
    }

    /// `address` itself, then its aliases.
    pub fn aliases(&self, address: u32) -> impl Iterator<Item = u32> {
        let memory = self.platform.memory_at(address).into_iter();
        let others = memory.flat_map(|(memory, offset)| memory.place.bases.iter().map(move |base| base + offset));
        std::iter::once(address).chain(others.filter(move |&other| other != address))
    }

    /// The section that holds `address`, its image, and the address as that image knows it. Of a stage that is not
    /// alive, only the code counts.
    pub fn locate(&self, address: u32) -> Option<(&DebugInfo<'a>, &'a Section, u32)> {
        self.locate_alive(address).or_else(|| {
            let stages = self.stages.get();
            let mut retired = self.debug.iter().enumerate().filter(|(index, _)| stages.is_retired(*index));
            retired.find_map(|(_, debug)| {
                let holds = |section: &&Section, address: u32| {
                    (section.executable || !section.writable)
                        && section.load_address.is_some()
                        && section.run_range().contains(&address.into())
                };
                self.aliases(address).find_map(|address| {
                    Some((debug, debug.image.sections.iter().find(|section| holds(section, address))?, address))
                })
            })
        })
    }

    fn locate_alive(&self, address: u32) -> Option<(&DebugInfo<'a>, &'a Section, u32)> {
        let alive = self.stages.get().alive(self.debug.len()).map(|index| &self.debug[index]);
        let in_section = self.aliases(address).find_map(|address| {
            alive.clone().find_map(|debug| {
                let holds =
                    |section: &&Section| section.run_range().contains(&address.into()) && occupies_memory(section);
                Some((debug, debug.image.sections.iter().find(holds)?, address))
            })
        });
        // The variables of a compressed section reach past its end.
        in_section.or_else(|| {
            alive.clone().find_map(|debug| {
                let section = &debug.image.sections[debug.image.symbols().object_at(address)?.section?];
                (section.address <= address && debug.image.is_packed(section)).then_some((debug, section, address))
            })
        })
    }

    pub fn section_at(&self, address: u32) -> Option<&'a Section> {
        self.locate(address).map(|(_, section, _)| section)
    }

    pub fn function_at(&self, address: u32) -> Option<&'a Symbol> {
        self.locate(address).and_then(|(debug, _, address)| debug.image.symbols().function_at(address))
    }

    /// The variable that holds `address`, and its addresses in the same alias.
    pub fn object_at(&self, address: u32) -> Option<(&'a Symbol, Range<u64>)> {
        let (debug, _, linked) = self.locate_alive(address)?;
        let object = debug.image.symbols().object_at(linked)?;
        Some((object, seen_from(address, linked, span(object.address, object.size))))
    }

    /// The variables of `section` that have bytes in `range`, which holds run addresses.
    pub fn objects_in(&self, section: &Section, range: Range<u64>) -> impl Iterator<Item = &'a Symbol> {
        self.images().flat_map(move |image| {
            let index = image.sections.element_offset(section);
            let range = range.clone();
            let objects = index.map(|_| image.symbols().objects_in(range)).into_iter().flatten();
            objects.filter(move |object| object.section == index)
        })
    }

    /// The first few variables that [`Self::objects_in`] gives, if there are any.
    pub fn list_objects(&self, section: &Section, range: Range<u64>) -> Option<String> {
        const SHOWN: usize = 6;
        let mut objects = self.objects_in(section, range);
        let names: Vec<_> = objects.by_ref().take(SHOWN).map(Symbol::demangled).collect();
        match objects.count() {
            _ if names.is_empty() => None,
            0 => Some(names.join(", ")),
            more => Some(format!("{} and {more} more", names.join(", "))),
        }
    }

    /// The functions that the instruction at `address` belongs to, innermost first. Never empty.
    pub fn frames_at(&self, address: u32) -> Vec<SourceFrame> {
        match self.locate(address) {
            Some((debug, section, address)) if section.executable => debug.frames_at(address),
            _ => vec![SourceFrame::default()],
        }
    }

    /// Names an instruction: `poll (board.h:12, inlined in main)`.
    pub fn code(&self, address: u32) -> String {
        let frames = self.frames_at(address);
        let Some(function) = &frames[0].function else { return self.data(address) };
        let place = frames[0].line.as_ref().map_or_else(|| format!("{address:#010x}"), ToString::to_string);
        match frames.as_slice() {
            [_, .., SourceFrame { function: Some(outermost), .. }] => {
                format!("{function} ({place}, inlined in {outermost})")
            }
            _ => format!("{function} ({place})"),
        }
    }

    /// Names any address: `0x31000004 (class_bias+0x4 in .sram.rodata)`.
    pub fn data(&self, address: u32) -> String {
        let with_offset =
            |name: &str, offset| if offset == 0 { name.to_owned() } else { format!("{name}+{offset:#x}") };
        let place = if let Some((debug, section, linked)) = self.locate(address) {
            let symbols = debug.image.symbols();
            match symbols.object_at(linked).or_else(|| symbols.function_at(linked)) {
                Some(symbol) => {
                    format!("{} in {}", with_offset(&symbol.demangled(), linked - symbol.address), section.name)
                }
                None => with_offset(&section.name, linked - section.address),
            }
        } else if let Some((memory, offset)) = self.platform.memory_at(address) {
            format!("{}, in no section", with_offset(&memory.name, offset))
        } else if let Some((device, offset)) = self.platform.device_at(address) {
            with_offset(&device.name, offset)
        } else if emu_machine::cpu::PRIVATE_PERIPHERAL_BUS.contains(address) {
            super::core_registers::core_register_name(address)
        } else {
            format!("no memory or device of {}", self.platform.name)
        };
        format!("{address:#010x} ({place})")
    }

    /// As [`Self::code`], for an address that may be above 4 GiB.
    pub fn wide_code(&self, address: u64) -> String {
        u32::try_from(address).map_or_else(|_| format!("{address:#x}"), |address| self.code(address))
    }

    /// As [`Self::data`], for an address that may be above 4 GiB.
    pub fn wide_data(&self, address: u64) -> String {
        u32::try_from(address).map_or_else(|_| format!("{address:#x}"), |address| self.data(address))
    }

    /// The function that grows the heap.
    pub fn sbrk(&self) -> Option<u32> {
        self.symbol("_sbrk").or_else(|| self.symbol("sbrk")).map(|symbol| symbol.address)
    }

    /// The word that the loader puts at `address`, if it puts one there.
    pub fn loaded_word(&self, address: u32) -> Option<u32> {
        let mut segments =
            self.all_images().flat_map(|image| image.segments.iter().map(move |segment| (image, segment)));
        segments.find_map(|(image, segment)| {
            let offset = self.canonical(address).checked_sub(self.canonical(segment.load_address))?;
            image.segment_bytes(segment).get(offset as usize..)?.first_chunk().copied().map(u32::from_le_bytes)
        })
    }

    /// Where the section is stored, if start-up code has to copy it from there.
    pub fn copied_from(&self, section: &Section) -> Option<u32> {
        section.load_address.filter(|&stored| self.canonical(stored) != self.canonical(section.address))
    }
}
