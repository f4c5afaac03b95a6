//! Puts an NPU's fault into the firmware's and the platform's names.

use emu_base::finding::Finding;
use emu_machine::bus::{Master, Memory};
use emu_machine::cpu::Cpu;
use emu_models::outcome::fault_finding;
use npu_model::{Fault, FaultKind, Job};

use super::FirmwareInfo;
use super::backtrace::WithBacktrace;

/// The core has just started the job.
pub fn explain_npu_fault(firmware: &FirmwareInfo, job: &Job, fault: &Fault, cpu: &Cpu, memory: &Memory) -> Finding {
    let mut finding = fault_finding(fault);
    if let (FaultKind::Bus, Some(address)) = (fault.kind, fault.address) {
        finding.notes.push(why_blocked(address, memory).unwrap_or_else(|| why_unreachable(address, memory)));
    }
    if let Some(region) = fault.region {
        finding.notes.push(npu_region(firmware, job, region));
    }
    let stream = firmware.data(job.stream_address as u32);
    finding.note(format!("the job's command stream is at {stream}")).traced(firmware, cpu, memory)
}

/// Names what one of a job's base pointers points at.
pub fn npu_region(firmware: &FirmwareInfo, job: &Job, region: u8) -> String {
    let base = job.bases[usize::from(region) % job.bases.len()];
    format!("region {region} points at {}", firmware.wide_data(base))
}

/// The access starts at `address`, and the block that refuses it may lie further on.
fn why_blocked(address: u64, memory: &Memory) -> Option<String> {
    let refusal = memory.gates.latest_refusal().filter(|refusal| refusal.attempt.attributes.master == Master::Npu)?;
    let start = memory.locate(address.try_into().ok()?)?;
    let blocked = memory.locate(refusal.attempt.address)?;
    let is_cause = start.ram == blocked.ram && start.offset <= blocked.offset;
    is_cause.then(|| format!("{} blocks the access: {}", refusal.name, refusal.reason))
}

fn why_unreachable(address: u64, memory: &Memory) -> String {
    let location = u32::try_from(address).ok().and_then(|address| memory.locate(address));
    match location.map(|location| memory.spec(location.ram)) {
        None => format!("{address:#x} is in no memory"),
        Some(spec) if !spec.npu_reachable => {
            format!("{address:#x} is in `{}`, which is not wired to the NPU", spec.name)
        }
        Some(spec) if spec.read_only => format!("{address:#x} is in `{}`, which is read-only", spec.name),
        Some(spec) => format!("the access starts in `{}`, which has {} bytes", spec.name, spec.size),
    }
}
