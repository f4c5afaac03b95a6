//! The block that `--stat` prints, in the FVP's layout.

use std::time::Duration;

use emu_machine::Clock;

pub fn statistics(platform: &str, clock: &Clock, wall_time: Duration) -> String {
    let simulated = clock.seconds();
    let wall = wall_time.as_secs_f64().max(1e-6);
    let mips = clock.instructions as f64 / wall / 1e6;
    let seconds = |time: f64| format!("{time:.6}s");
    let gibibytes = |bytes: u64| format!("{bytes:#x} bytes ( {:.3} GiB )", bytes as f64 / f64::from(1 << 30));
    let rows = [
        ("Simulated time", Some(seconds(simulated))),
        ("User time", cpu_seconds(0).map(seconds)),
        ("System time", cpu_seconds(1).map(seconds)),
        ("Wall time", Some(seconds(wall))),
        ("Performance index", Some(format!("{:.2}", simulated / wall))),
        ("cpu0", Some(format!("{mips:.2} MIPS ({:12} Inst)", clock.instructions))),
        ("Memory highwater mark", peak_memory().map(gibibytes)),
    ];
    let rows: String =
        rows.iter().filter_map(|(name, value)| Some(format!("{name:<40}: {}\n", value.as_ref()?))).collect();
    format!("\n{:-<79}\n{rows}{:-<79}\n", format!("--- {platform} statistics: "), "")
}

/// User time for 0 and system time for 1, on hosts that have /proc.
fn cpu_seconds(index: usize) -> Option<f64> {
    const FIELDS_BEFORE_USER_TIME: usize = 11;
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().nth(FIELDS_BEFORE_USER_TIME + index)?;
    Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)
}

fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
