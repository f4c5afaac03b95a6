//! What `--list-instances` prints: the parts of the board, under the names that their parameters start with.

use emu_base::Error;
use emu_base::units::Bytes;
use emu_machine::devices::ethos_u::EthosU;
use emu_machine::platform::Platform;

use super::EMU_VERSION;
use super::names::FvpModel;

pub fn listing(model: FvpModel) -> Result<String, Error> {
    let platform = Platform::load(model.platform)?;
    let mut text = "# Instances:\n# instance: component type (version) - description\n".to_owned();
    let mut add = |name: &str, kind: &str, description: String| {
        text += &format!("{}: {kind} (emu {EMU_VERSION}) - {description}\n", model.board.full_name(name));
    };
    add("cpu0", platform.cpu.model.name(), format!("the core, at {} Hz", platform.cpu.clock_hz));
    for memory in &platform.memories {
        add(&memory.name, "memory", format!("{} at {:#010x}", Bytes(memory.place.size.into()), memory.place.bases[0]));
    }
    for device in &platform.devices {
        let name = if device.model.is::<EthosU>() { "ethosu" } else { &device.name };
        add(name, device.model.name, format!("registers at {:#010x}", device.place.bases[0]));
    }
    Ok(text)
}
