//! The FVP's parameters for its network. An empty value leaves the default.

use emu_base::units::parse_switch;
use emu_machine::host::network::{NetworkConfig, parse_mac_address};

/// It keeps the wider reach that the environment may have given.
pub fn turn_on(network: &mut NetworkConfig, text: &str) -> Result<(), String> {
    if parse_switch(text)? {
        network.reach.get_or_insert_default();
    }
    Ok(())
}

/// `auto` gives the same address in every run.
pub fn set_mac_address(network: &mut NetworkConfig, text: &str) -> Result<(), String> {
    if !text.is_empty() && !text.eq_ignore_ascii_case("auto") {
        network.mac_address = parse_mac_address(text)?;
    }
    Ok(())
}

pub fn set_subnet(network: &mut NetworkConfig, text: &str) -> Result<(), String> {
    if !text.is_empty() {
        network.subnet = text.parse()?;
    }
    Ok(())
}

pub fn forward(network: &mut NetworkConfig, text: &str) -> Result<(), String> {
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
    network.forwards = entries.map(str::parse).collect::<Result<_, _>>()?;
    Ok(())
}
