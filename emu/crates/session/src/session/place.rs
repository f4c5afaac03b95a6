//! A place in the guest's memory, as users name it: an address, a symbol or a section.

use emu_base::{Error, units};

use crate::image::{Image, Section, SymbolKind};

pub struct Place<'a> {
    /// The run address.
    pub address: u32,
    /// None for a bare address, and for a symbol without a size.
    pub size: Option<u32>,
    pub section: Option<&'a Section>,
}

impl<'a> Place<'a> {
    pub fn find(name: &str, images: &'a [Image]) -> Result<Self, Error> {
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            let help = "give an address such as 0x90000000, a symbol or a section";
            let address = units::parse_word(name).map_err(|problem| Error::usage(problem, help))?;
            return Ok(Self { address, size: None, section: None });
        }
        for image in images {
            if let Some(place) = Self::find_in(name, image)? {
                return Ok(place);
            }
        }
        let symbols = images.iter().flat_map(|image| image.symbols().iter().map(|symbol| symbol.name.as_str()));
        let sections = images.iter().flat_map(|image| image.sections.iter().map(|section| section.name.as_str()));
        Err(Error::usage(
            format!("the firmware has no symbol or section called `{name}`"),
            format!(
                "{}an address such as 0x90000000 needs no symbols",
                units::did_you_mean(name, symbols.chain(sections))
            ),
        ))
    }

    fn find_in(name: &str, image: &'a Image) -> Result<Option<Self>, Error> {
        if let Some(section) = image.section(name).filter(|section| section.allocated) {
            return Ok(Some(Self { address: section.address, size: Some(section.size), section: Some(section) }));
        }
        match image.symbols().matching(name).as_slice() {
            [] => Ok(None),
            [symbol] if symbol.kind == SymbolKind::ThreadLocal => {
                Err(Error::usage(format!("`{name}` is thread-local, so it has no one address"), "give an address"))
            }
            [symbol] => Ok(Some(Self {
                address: symbol.address,
                size: Some(symbol.size).filter(|&size| size > 0),
                section: symbol.section.map(|index| &image.sections[index]),
            })),
            several => {
                let addresses: Vec<_> =
                    several.iter().take(8).map(|symbol| format!("{:#010x}", symbol.address)).collect();
                let problem = format!("{} has {} symbols called `{name}`", image.path.display(), several.len());
                Err(Error::usage(problem, format!("give the address of one: {}", addresses.join(", "))))
            }
        }
    }

    /// Where a loader must put contents for start-up code to copy them here.
    pub fn load_address(&self) -> u32 {
        let shift = self.section.and_then(|section| Some(section.load_address?.wrapping_sub(section.address)));
        self.address.wrapping_add(shift.unwrap_or(0))
    }
}
