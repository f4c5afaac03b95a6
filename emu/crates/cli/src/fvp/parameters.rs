//! The FVP parameters that are known here, and what each does.
//!
//! Names are written without the board's or subsystem's prefix, so either board's spelling is taken.
//! `#` stands for a UART's number.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use emu_base::units::{parse_switch, parse_word};
use emu_machine::cpu::MveLevel;
use emu_machine::devices::{AbsentStop, ModelEntry};
use npu_model::Variant;

use super::network;
use super::settings::Settings;

/// Sets something from a value, for the UART with the given number where the name has one.
type Setter = fn(&mut Settings, usize, &str) -> Result<(), String>;

pub enum Effect {
    Works(Setter),
    /// Nothing that firmware or a script can see depends on it.
    Cosmetic,
    /// Any value but the default would change behaviour in a way that is not modelled.
    OnlyDefault,
}

pub struct Parameter {
    pub name: &'static str,
    pub default: &'static str,
    pub effect: Effect,
    pub description: &'static str,
}

const fn works(name: &'static str, default: &'static str, description: &'static str, set: Setter) -> Parameter {
    Parameter { name, default, effect: Effect::Works(set), description }
}

const fn cosmetic(name: &'static str, default: &'static str) -> Parameter {
    Parameter { name, default, effect: Effect::Cosmetic, description: "accepted, with no effect" }
}

const fn fixed(name: &'static str, default: &'static str, description: &'static str) -> Parameter {
    Parameter { name, default, effect: Effect::OnlyDefault, description }
}

/// They take effect in this order. An empty default depends on the platform or the run.
#[rustfmt::skip]
pub const PARAMETERS: &[Parameter] = &[
    works("ethosu.num_macs", "", "the NPU's size; by default that of the model", set_macs),
    works("ethosu.extra_args", "", "--pmu-trace FILE, and --fast, which changes nothing here", set_extra_args),

    works("cpu0.semihosting-enable", "0", "serve semihosting calls", |s, _, v| set(&mut s.semihosting, parse_switch(v))),
    works("cpu0.semihosting-cmd_line", "", "the firmware's command line", |s, _, v| set(&mut s.command_line, Ok(v.into()))),
    works("cpu0.semihosting-cwd", "", "where the firmware's file names start", |s, _, v| set(&mut s.directory, Ok(v.into()))),
    works("cpu0.semihosting-heap_base", "0", "for SYS_HEAPINFO", |s, _, v| set(&mut s.heap_info[0], parse_word(v))),
    works("cpu0.semihosting-heap_limit", "0", "for SYS_HEAPINFO", |s, _, v| set(&mut s.heap_info[1], parse_word(v))),
    works("cpu0.semihosting-stack_base", "0", "for SYS_HEAPINFO", |s, _, v| set(&mut s.heap_info[2], parse_word(v))),
    works("cpu0.semihosting-stack_limit", "0", "for SYS_HEAPINFO", |s, _, v| set(&mut s.heap_info[3], parse_word(v))),
    fixed("cpu0.semihosting-Thumb_SVC", "0xAB", "semihosting is BKPT 0xAB"),
    fixed("cpu0.semihosting-prefix", "0", "output has no prefix"),

    works("cpu0.INITSVTOR", "", "the vector table at reset", set_vector_table),
    works("iotss3_systemcontrol.INITSVTOR_RST", "", "the same; it wins if both are set", set_vector_table),
    works("cpu0.INITNSVTOR", "0", "the non-secure vector table", |s, _, v| set(&mut s.platform.cpu.init_nsvtor, parse_word(v))),
    works("cpu0.MPU_S", "", "secure MPU regions", |s, _, v| set(&mut s.platform.cpu.secure_mpu_regions, within(v, 0..=16))),
    works("cpu0.MPU_NS", "", "non-secure MPU regions", |s, _, v| set(&mut s.platform.cpu.non_secure_mpu_regions, within(v, 0..=16))),
    works("cpu0.SAU", "8", "SAU regions", |s, _, v| set(&mut s.platform.cpu.sau_regions, within(v, 0..=8))),
    works("cpu0.NUMIRQ", "232", "interrupts", |s, _, v| set(&mut s.platform.cpu.irq_count, within(v, 1..=480))),
    works("cpu0.IRQLVL", "3", "bits of priority", |s, _, v| set(&mut s.platform.cpu.priority_bits, within(v, 3..=8))),
    works("cpu0.CFGPACBTI", "0", "pointer authentication and BTI", |s, _, v| set(&mut s.platform.cpu.pacbti, parse_switch(v))),
    works("core_clk.mul", "25000000", "the core's clock in Hz", |s, _, v| set(&mut s.platform.cpu.clock_hz, within(v, 1..=u32::MAX))),
    fixed("core_clk.div", "1", "use core_clk.mul"),
    works("cpu0.MVE", "2", "Helium: 0 none, 1 integer, 2 also floating point if there is an FPU", set_mve),
    works("cpu0.FPU", "1", "the core has an FPU", set_fpu),
    works("cpu0.SECEXT", "1", "the core has TrustZone; without it, it resets from INITNSVTOR", set_trustzone),
    works("cpu0.ITM", "1", "the core has an ITM", |s, _, v| set(&mut s.platform.cpu.itm, parse_switch(v))),
    fixed("cpu0.CPIF", "1", "the core has a coprocessor interface, with nothing on it"),
    fixed("cpu0.LOCK_SAU", "0", "no register is locked"),
    fixed("cpu0.LOCK_S_MPU", "0", "no register is locked"),
    fixed("cpu0.LOCK_NS_MPU", "0", "no register is locked"),
    fixed("cpu0.CFGBIGEND", "0", "the core is little-endian"),
    fixed("cpu0.cpi_mul", "1", "an instruction takes one cycle"),
    fixed("cpu0.cpi_div", "1", "an instruction takes one cycle"),
    fixed("cpu0.dcache-state_modelled", "0", "caches hold no data"),
    fixed("cpu0.icache-state_modelled", "0", "caches hold no data"),
    fixed("iotss_systemcontrol.cpu0wait", "0", "the core starts at once"),
    fixed("NSC_CFG_0", "0", "the firmware sets NSCCFG"),
    fixed("NSC_CFG_1", "0", "the firmware sets NSCCFG"),
    fixed("cmsdk_watchdog.simhalt", "0", "a watchdog resets the system"),
    cosmetic("cpu0.min_sync_level", "0"),
    works("idau.NUM_IDAU_REGION", "10", "10 for an IDAU that calls addresses with bit 28 secure, or 0 for none", set_idau),
    fixed("platform_type", "0", "the board is the original MPS2, and not an IoT Kit or SSE-200"),

    works("cpu0.CFGITCMSZ", "", "the ITCM has 2^(n-1) KiB", |s, _, v| s.platform.resize("itcm", 512 << within::<u32>(v, 3..=15)?)),
    works("cpu0.CFGDTCMSZ", "", "the DTCM has 2^(n-1) KiB", |s, _, v| s.platform.resize("dtcm", 512 << within::<u32>(v, 3..=15)?)),
    works("FPGA_SRAM_SIZE", "2", "code SRAM in MiB", |s, _, v| s.platform.resize("code_sram", within::<u32>(v, 1..=16)? << 20)),
    works("QSPI_SRAM_SIZE", "", "QSPI in MiB", |s, _, v| s.platform.resize("qspi", within::<u32>(v, 1..=128)? << 20)),
    works("NUMVMBANK", "2", "banks of internal SRAM", |s, _, v| resize_sram(s, within(v, 1..=4)?, s.sram_bank_bytes)),
    works("VM_BANK_SIZE", "2048", "KiB in each bank", set_bank_size),
    works("ddr.fill1", "0xDFDFDFCF", "DDR's even words at power-on", |s, _, v| fill_ddr(s, 0, v)),
    works("ddr.fill2", "0xCFDFDFDF", "DDR's odd words at power-on", |s, _, v| fill_ddr(s, 1, v)),
    works("DISABLE_GATING", "0", "no MPC, PPC or TCM gate blocks an access", |s, _, v| set(&mut s.disables_gating, parse_switch(v))),

    works("uart#.out_file", "", "a file for the output, or - for standard output", |s, n, v| set(&mut s.uarts[n].out_file, Ok(v.into()))),
    works("uart#.in_file", "", "a file of input, or - for standard input", |s, n, v| set(&mut s.uarts[n].in_file, Ok(v.into()))),
    works("uart#.shutdown_on_eot", "0", "stop at the byte 0x04", |s, n, v| set(&mut s.uarts[n].shutdown.on_eot, parse_switch(v))),
    works("uart#.shutdown_tag", "", "stop at this text", set_shutdown_tag),
    cosmetic("uart#.unbuffered_output", "0"),
    cosmetic("uart#.rx_overrun_mode", "0"),
    works("telnetterminal#.start_telnet", "1", "use the console as the terminal", |s, n, v| set(&mut s.uarts[n].start_telnet, parse_switch(v).map(Some))),
    works("telnetterminal#.start_port", "", "listen on the first free port from this", |s, n, v| set(&mut s.uarts[n].start_port, within(v, 0..=65535).map(Some))),
    works("telnetterminal#.quiet", "0", "do not print the port", |s, n, v| set(&mut s.uarts[n].quiet, parse_switch(v))),
    cosmetic("telnetterminal#.mode", "telnet"),
    cosmetic("telnetterminal#.terminal_command", ""),

    cosmetic("visualisation.disable-visualisation", "0"),
    cosmetic("visualisation.rate_limit-enable", "0"),
    cosmetic("visualisation.window_title", ""),
    cosmetic("visualisation.idler.delay_ms", "50"),
    cosmetic("vis_hdlcd.disable_visualisation", "0"),
    cosmetic("mps2_visualisation.disable-visualisation", "0"),
    cosmetic("mps2_visualisation.rate_limit-enable", "1"),
    cosmetic("mps2_visualisation.window_title", ""),
    cosmetic("mps2_visualisation.idler.delay_ms", "50"),

    works("smsc_91c111.enabled", "0", "the board has its Ethernet chip", |s, _, v| set(&mut s.network.fits_ethernet, parse_switch(v))),
    works("smsc_91c111.mac_address", "", "the chip's address, or auto", |s, _, v| network::set_mac_address(&mut s.network, v)),
    works("hostbridge.userNetworking", "0", "Ethernet and VSocket reach loopback; EMU_NETWORK adds more", |s, _, v| network::turn_on(&mut s.network, v)),
    works("hostbridge.userNetPorts", "", "TCP ports that lead to the guest, as in 8080=80,8022=22", |s, _, v| network::forward(&mut s.network, v)),
    works("hostbridge.userNetSubnet", "172.20.51.0/24", "the guest's network", |s, _, v| network::set_subnet(&mut s.network, v)),
    cosmetic("hostbridge.interfaceName", ""),
    works("v_path", "", "the folder of the Python scripts for VSI and VIO", |s, _, v| set(&mut s.v_path, Ok(v.into()))),
    works("isp_c55_camera.image_file", "", "the run stops if the firmware uses the camera", |s, _, v| need(s, &["isp", "camera"], !v.is_empty())),
    cosmetic("isp_c55_capture_ds.do_capture", "1"),
    cosmetic("isp_c55_capture_fr.do_capture", "1"),

    works("GDBServer.port", "10000", "the GDB server's port", |s, _, v| within(v, 0..=65535).map(|port| s.gdb.set_port(port))),
    works("GDBServer.allow_remote", "0", "listen on every address, not only on loopback", allow_remote),
    cosmetic("GDBServer.shutdown_on_disconnect", "0"),
];

fn set<T>(field: &mut T, value: Result<T, String>) -> Result<(), String> {
    value.map(|value| *field = value)
}

fn within<T: TryFrom<u32>>(text: &str, range: RangeInclusive<u32>) -> Result<T, String> {
    let value = Some(parse_word(text)?).filter(|value| range.contains(value)).and_then(|value| value.try_into().ok());
    value.ok_or_else(|| format!("it must be from {} to {}", range.start(), range.end()))
}

fn set_macs(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    let family = settings.model.usual_npu().ok_or("this board has no NPU")?.family();
    let variant = Variant::new(family, parse_word(text)?).ok_or_else(|| {
        let sizes = Variant::ALL.iter().filter(|variant| variant.family() == family).map(|v| v.macs().to_string());
        format!("the {family} comes with {} MACs", sizes.collect::<Vec<_>>().join(", "))
    });
    set(&mut settings.npu, variant.map(Some))
}

fn set_extra_args(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    // A file's name may have spaces, so it runs up to the next option.
    for option in text.replace(" -", "\n-").lines().map(str::trim).filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once([' ', '=']).unwrap_or((option, ""));
        match (name, value.trim().trim_matches(['"', '\''])) {
            ("--fast" | "-F", "") => {}
            ("--pmu-trace", "") => return Err("--pmu-trace needs the name of a file".into()),
            ("--pmu-trace", path) => settings.pmu_trace = Some(path.into()),
            _ => return Err(format!("{option} is not supported; `emu profile` gives the NPU's counters by operation")),
        }
    }
    Ok(())
}

fn set_vector_table(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    settings.platform.set_vector_table(parse_word(text)?)
}

fn set_mve(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    settings.platform.cpu.extensions.mve = MveLevel::ALL[within::<usize>(text, 0..=2)?];
    Ok(())
}

fn set_fpu(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    let extensions = &mut settings.platform.cpu.extensions;
    extensions.fpu = parse_switch(text)?;
    if !extensions.fpu {
        extensions.mve = extensions.mve.min(MveLevel::Integer);
    }
    Ok(())
}

fn set_trustzone(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    let platform = &mut settings.platform;
    platform.cpu.trustzone = parse_switch(text)?;
    if platform.cpu.trustzone { Ok(()) } else { platform.set_vector_table(platform.cpu.init_nsvtor) }
}

fn set_idau(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    match parse_word(text)? {
        0 => settings.platform.cpu.idau_secure_mask = 0,
        10 => {}
        _ => return Err("only 0 and 10 are supported; a platform file can give the IDAU another mask".to_owned()),
    }
    Ok(())
}

fn set_bank_size(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    let bank_bytes = within::<u32>(text, 4..=16384)? << 10;
    settings.platform.set_bank_size("sram", bank_bytes);
    resize_sram(settings, settings.sram_banks, bank_bytes)
}

fn resize_sram(settings: &mut Settings, banks: u32, bank_bytes: u32) -> Result<(), String> {
    settings.sram_banks = banks;
    settings.sram_bank_bytes = bank_bytes;
    settings.platform.resize("sram", (banks * bank_bytes).next_multiple_of(4096))
}

fn fill_ddr(settings: &mut Settings, index: usize, text: &str) -> Result<(), String> {
    for memory in &mut settings.platform.memories {
        if memory.name == "ddr" {
            set(&mut memory.fill[index], parse_word(text))?;
        }
    }
    Ok(())
}

fn set_shutdown_tag(settings: &mut Settings, number: usize, tag: &str) -> Result<(), String> {
    settings.uarts[number].shutdown.tags.extend(Some(tag.to_owned()).filter(|tag| !tag.is_empty()));
    Ok(())
}

/// Scripts set these devices up for every firmware, and most never touches them. So the refusal waits for an access.
fn need(settings: &mut Settings, names: &[&str], needed: bool) -> Result<(), String> {
    for device in settings.platform.devices.iter_mut().filter(|device| needed && names.contains(&device.name.as_str()))
    {
        device.model = ModelEntry::of::<AbsentStop>();
    }
    Ok(())
}

fn allow_remote(settings: &mut Settings, _: usize, text: &str) -> Result<(), String> {
    let address = if parse_switch(text)? { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    settings.gdb.set_ip(address.into());
    Ok(())
}
