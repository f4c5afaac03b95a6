//! The Cortex-M registers that GDB sees. GDB makes the S and Q registers out of the D registers.

use emu_machine::cpu::Cpu;
use emu_machine::cpu::system::Security;
use emu_session::Register;

/// GDB's names for the groups, each with its registers.
fn features() -> [(&'static str, Vec<Register>); 5] {
    let special = |bank| Register::special(bank).collect::<Vec<_>>();
    [
        ("org.gnu.gdb.arm.m-profile", (0..15).map(Register::Core).chain([Register::Pc, Register::Xpsr]).collect()),
        ("org.gnu.gdb.arm.m-system", special(None)),
        ("org.gnu.gdb.arm.vfp", (0..16).map(Register::Double).chain([Register::Fpscr]).collect()),
        ("org.gnu.gdb.arm.m-profile-mve", vec![Register::Vpr]),
        ("emu.banked", [special(Some(Security::Secure)), special(Some(Security::NonSecure))].concat()),
    ]
}

fn all() -> impl Iterator<Item = Register> {
    features().into_iter().flat_map(|(_, registers)| registers)
}

fn bytes_in(register: Register) -> usize {
    if matches!(register, Register::Double(_)) { 8 } else { 4 }
}

fn attributes(register: Register) -> &'static str {
    match register {
        Register::Core(13) => r#"type="data_ptr""#,
        Register::Pc => r#"type="code_ptr""#,
        Register::Core(_) | Register::Xpsr => "",
        Register::Special(..) => r#"group="system" save-restore="no""#,
        Register::Double(_) => r#"type="ieee_double""#,
        Register::Single(_) | Register::Fpscr | Register::Vpr => r#"group="float""#,
    }
}

pub fn description() -> String {
    let features = features().map(|(feature, registers)| {
        let line = |register: &Register| {
            format!(r#"<reg name="{register}" bitsize="{}" {}/>"#, 8 * bytes_in(*register), attributes(*register))
        };
        format!(r#"<feature name="{feature}">{}</feature>"#, registers.iter().map(line).collect::<String>())
    });
    format!(
        r#"<?xml version="1.0"?><target version="1.0"><architecture>arm</architecture><osabi>none</osabi>{}</target>"#,
        features.concat()
    )
}

pub fn read(cpu: &Cpu) -> Vec<u8> {
    all().flat_map(|register| register.get(cpu).to_le_bytes().into_iter().take(bytes_in(register))).collect()
}

/// GDB sends all registers to change one, and several are views of the same thing, so only those that differ are written.
pub fn write(cpu: &mut Cpu, bytes: &[u8]) {
    let mut bytes = bytes.iter();
    let values = all().map(|register| {
        let value =
            bytes.by_ref().take(bytes_in(register)).zip(0..).map(|(&byte, index)| u64::from(byte) << (8 * index));
        (register, value.sum())
    });
    let changed: Vec<_> = values.filter(|(register, value)| register.get(cpu) != *value).collect();
    for (register, value) in changed {
        register.set(cpu, value);
    }
}
