//! The driver's answers to `open` and to each request, with the error numbers of Arm's.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::{fs, io};

use emu_base::finding::{Code, Finding};
use emu_base::units::Bytes;
use emu_models::model::{MAX_REGION_BYTES, TensorInfo};
use libc::{EFAULT, EINVAL, ENOMEM, ENOTTY, EOPNOTSUPP};
use npu_model::{Family, Npu, Options, Variant};

use super::caller::Caller;
use super::handle::{self, ALIGNMENT, Buffer, Handle};
use super::inference::{Inference, Status};
use super::interface::{Argument, Interface};
use super::network::Network;
use super::pmu::Counters;
use super::seccomp::{Answer, Call, CallKind, Listener};
use super::worker::Task;
use super::{Events, Refusal, Served, refuse};

const DEVICE_PATH: &[u8] = b"/dev/ethosu0\0";
const ID_REGISTER: u32 = 0;

pub struct Driver {
    interface: Arc<Interface>,
    npu: Option<Variant>,
    events: Events,
    queue: Sender<Task>,
    batches: u64,
    /// By the inode of the program's descriptor.
    inferences: HashMap<u64, Arc<Inference>>,
}

/// How a request that succeeds ends.
enum Completion {
    Done,
    /// The argument goes back to the program.
    Filled,
    Descriptor(i32),
}

impl Driver {
    pub fn new(interface: Interface, npu: Option<Variant>, events: Events, queue: Sender<Task>) -> Self {
        Self { interface: interface.into(), npu, events, queue, batches: 0, inferences: HashMap::new() }
    }

    /// Answers calls until the program has ended.
    pub fn serve(mut self, listener: &Listener) -> io::Result<()> {
        while let Some(call) = listener.next()? {
            listener.answer(&call, self.answer(listener, &call));
        }
        Ok(())
    }

    fn answer(&mut self, listener: &Listener, call: &Call) -> Answer {
        let caller = match Caller::new(listener, call) {
            Ok(caller) => caller,
            Err(error) => return self.lose_sight(&error),
        };
        let (what, result) = match call.kind {
            CallKind::Open { path, flags } if caller.read(path, DEVICE_PATH.len()).is_ok_and(|p| p == DEVICE_PATH) => {
                let device = handle::new_device().map_err(Refusal::from);
                ("open".to_owned(), device.and_then(|device| caller.give(device, flags & libc::O_CLOEXEC != 0)))
            }
            CallKind::Open { .. } => return Answer::PassOn,
            CallKind::Ioctl { descriptor, number, argument } => {
                let is_ours =
                    |handle: &Handle| !matches!(handle, Handle::Socket(i) if !self.inferences.contains_key(i));
                let Some(handle) = Handle::of(&caller.descriptor(descriptor)).filter(is_ours) else {
                    return Answer::PassOn;
                };
                let name = self.interface.request(number).map(|request| format!("ETHOSU_IOCTL_{}", request.name));
                let name = name.unwrap_or_else(|| format!("request {number:#x}"));
                (name, self.ioctl(&caller, descriptor, handle, number, argument))
            }
        };
        tracing::debug!(target: "direct-drive", thread = call.thread, ?result, "{what}");
        result.map_or_else(|refusal| self.refusal(&what, refusal), Answer::Value)
    }

    fn lose_sight(&self, error: &io::Error) -> Answer {
        if error.kind() == io::ErrorKind::PermissionDenied {
            let message = "emu may not read the memory of one of the program's processes, which so has no device";
            let help = "the process must be dumpable, and kernel.yama.ptrace_scope at most 1";
            self.events.report(Finding::warning(Code::DirectDriveAccess, message).help(help));
        }
        Answer::PassOn
    }

    fn refusal(&self, what: &str, Refusal { errno, reason }: Refusal) -> Answer {
        let finding = Finding::error(Code::DirectDriveRequest, format!("{what} fails: {reason}"));
        let finding = finding.note(format!("the program gets: {}", io::Error::from_raw_os_error(errno)));
        self.events.report(match errno {
            ENOTTY => finding.help("if the request is right, give --uapi the ethosu.h that the program was built with"),
            _ => finding,
        });
        Answer::Error(errno)
    }

    fn ioctl(&mut self, caller: &Caller, descriptor: i32, handle: Handle, number: u32, address: u64) -> Served<i32> {
        let interface = self.interface.clone();
        let Some(request) = interface.request(number) else {
            return refuse(ENOTTY, "the interface has no request of that number and size");
        };
        let layout = &request.layout;
        let is_input = request.name.ends_with("_CREATE");
        let bytes = if is_input { caller.read(address, layout.size)? } else { vec![0; layout.size] };
        let argument = &mut Argument { layout, bytes };
        let network = || Network::parse(&fs::read(caller.descriptor(descriptor))?, None);
        let reply = match (handle, request.name.as_str()) {
            (Handle::Device, "PING") => Ok(Completion::Done),
            (Handle::Device, "DRIVER_VERSION_GET") => Ok(self.version(argument, ["major", "minor", "patch"])),
            (Handle::Device, "CAPABILITIES_REQ") => self.capabilities(argument),
            (Handle::Device, "BUFFER_CREATE") => {
                self.create_batch(caller, &[argument.get("size")?]).map(|fds| Completion::Descriptor(fds[0] as i32))
            }
            (Handle::Device, "BUFFERS_CREATE") => self.create_buffers(caller, argument),
            (Handle::Device, "NETWORK_CREATE") => self.create_network(caller, argument),
            (Handle::Buffer { .. }, "BUFFER_CLEAR") => clear_buffer(caller, descriptor),
            (Handle::Network, "NETWORK_INFO") => describe_network(&network()?, argument),
            (Handle::Network, "INFERENCE_CREATE") => self.create_inference(caller, network()?, argument),
            (Handle::Socket(inode), "INFERENCE_STATUS") => self.status(&self.inferences[&inode], argument),
            (Handle::Socket(inode), "INFERENCE_CANCEL") => self.cancel(&self.inferences[&inode], argument),
            _ => refuse(ENOTTY, format!("it is not served on descriptor {descriptor}")),
        };
        match reply? {
            Completion::Done => Ok(0),
            Completion::Filled => caller.write(address, &argument.bytes).map(|()| 0),
            Completion::Descriptor(number) => Ok(number),
        }
    }

    fn version(&self, argument: &mut Argument, members: [&str; 3]) -> Completion {
        for (member, part) in members.iter().zip(self.interface.version) {
            argument.set(member, &[part]);
        }
        Completion::Filled
    }

    fn capabilities(&self, argument: &mut Argument) -> Served<Completion> {
        let variant = self.npu.or(Variant::new(Family::U85, 256)).expect("the U85 comes with 256 MACs");
        let id = Npu::new(variant, Options::default()).read_register(ID_REGISTER).unwrap_or(0);
        // Each member's register, first bit and width.
        let fields = [
            ("hw_id.version_status", id, 0, 4),
            ("hw_id.version_minor", id, 4, 4),
            ("hw_id.version_major", id, 8, 4),
            ("hw_id.product_major", id, 12, 4),
            ("hw_id.arch_patch_rev", id, 16, 4),
            ("hw_id.arch_minor_rev", id, 20, 8),
            ("hw_id.arch_major_rev", id, 28, 4),
            ("hw_cfg.macs_per_cc", variant.config(), 0, 4),
            ("hw_cfg.cmd_stream_version", variant.config(), 4, 4),
            ("hw_cfg.custom_dma", variant.config(), 27, 1),
        ];
        for (member, register, first, width) in fields {
            argument.set(member, &[u64::from(register >> first & ((1 << width) - 1))]);
        }
        if argument.has("hw_cfg.type") {
            // Libraries from before this member can only give whole models, as to a Cortex-M subsystem.
            let kind = if argument.has("network_mask") { "DEVICE_DIRECT" } else { "DEVICE_SUBSYSTEM" };
            argument.set("hw_cfg.type", &[self.interface.constant(kind)?]);
        }
        Ok(self.version(argument, ["driver_major_rev", "driver_minor_rev", "driver_patch_rev"]))
    }

    fn create_buffers(&mut self, caller: &Caller, argument: &mut Argument) -> Served<Completion> {
        let count = argument.get("num")? as usize;
        let sizes = argument.array("sizes")?;
        if !(1..=sizes.len()).contains(&count) {
            return refuse(EINVAL, format!("it asks for {count} buffers, and a batch has 1 to {}", sizes.len()));
        }
        argument.set("fds", &self.create_batch(caller, &sizes[..count])?);
        Ok(Completion::Filled)
    }

    fn create_batch(&mut self, caller: &Caller, sizes: &[u64]) -> Served<Vec<u64>> {
        /// What the NPU can address.
        const MAX_BATCH_BYTES: u64 = (1 << 40) - 1;
        if let Some(index) = sizes.iter().position(|&size| size == 0) {
            return refuse(EINVAL, format!("buffer {index} would have no bytes"));
        }
        let padded = |&size: &u64| size.checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX);
        let total = sizes.iter().map(padded).fold(0, u64::saturating_add);
        if total > MAX_REGION_BYTES {
            let errno = if total > MAX_BATCH_BYTES { EINVAL } else { ENOMEM };
            return refuse(errno, format!("it asks for {total} bytes, and the limit is {}", Bytes(MAX_REGION_BYTES)));
        }
        self.batches += 1;
        let mut offset = 0;
        let create = |size: &u64| {
            let buffer = handle::new_buffer(self.batches, offset, *size)?;
            offset += padded(size);
            Ok(caller.give(buffer, true)? as u64)
        };
        sizes.iter().map(create).collect()
    }

    fn create_network(&self, caller: &Caller, argument: &Argument) -> Served<Completion> {
        let kind = argument.get("type")?;
        if self.interface.constant("NETWORK_INDEX").is_ok_and(|index| kind == index) {
            return refuse(EOPNOTSUPP, "there is no firmware here to hold networks by index");
        } else if kind != self.interface.constant("NETWORK_USER_BUFFER")? {
            return refuse(EINVAL, format!("{kind} is no type of network"));
        }
        let bytes = match (argument.get("network.data_ptr")?, argument.get("network.size")?) {
            (0, _) => return refuse(EINVAL, "the network's address is null"),
            (_, 0) => return refuse(EINVAL, "the network has no bytes"),
            (address, size @ ..=MAX_REGION_BYTES) => caller.read(address, size as usize)?,
            (_, size) => {
                return refuse(ENOMEM, format!("{size} bytes are over the limit, {}", Bytes(MAX_REGION_BYTES)));
            }
        };
        if let Some(warning) = Network::parse(&bytes, self.npu)?.leniency() {
            self.events.report(warning);
        }
        caller.give(handle::new_network(&bytes)?, true).map(Completion::Descriptor)
    }

    fn create_inference(&mut self, caller: &Caller, network: Network, argument: &Argument) -> Served<Completion> {
        self.inferences.retain(|_, inference| !inference.is_closed());
        let inputs = tensor_buffers(caller, argument, "ifm", "input")?;
        let outputs = tensor_buffers(caller, argument, "ofm", "output")?;
        if outputs.is_empty() {
            return refuse(EFAULT, "it has no output buffer");
        }
        let optional = |member, what| match argument.get(member).map(|descriptor| descriptor as i32) {
            Ok(descriptor @ 1..) => buffer(caller, descriptor, what).map(Some),
            _ => Ok(None),
        };
        let constant = optional("constant_fd", "the constant buffer")?;
        let intermediate = optional("intermediate_fd", "the intermediate buffer")?;
        let events = argument.array("pmu_config.events")?;
        let cycles = argument.get("pmu_config.cycle_count")?;
        // Up to driver 4, an inference that waits for its turn counts as running.
        let status = if argument.has("constant_fd") { Status::Pending } else { Status::Running };
        let (inference, socket) = Inference::new(status, Counters { events, cycles: (cycles != 0).into() })?;
        let inode = rustix::fs::fstat(socket.as_fd()).map_err(io::Error::from)?.st_ino;
        let descriptor = caller.give(socket, true)?;
        let inference = Arc::new(inference);
        self.inferences.insert(inode, inference.clone());
        let queued = self.queue.send(Task { inference, network, constant, intermediate, inputs, outputs });
        queued.or_else(|_| refuse(libc::EIO, "the NPU's thread has ended"))?;
        Ok(Completion::Descriptor(descriptor))
    }

    fn status(&self, inference: &Inference, argument: &mut Argument) -> Served<Completion> {
        let status = inference.status();
        argument.set("status", &[self.interface.constant(status.name())?]);
        let counts = if let Status::Ok(counts) = status { counts } else { Counters::default() };
        for (member, counters) in [("pmu_config", &inference.wanted), ("pmu_count", &counts)] {
            argument.set(&format!("{member}.events"), &counters.events);
            argument.set(&format!("{member}.cycle_count"), &[counters.cycles]);
        }
        Ok(Completion::Filled)
    }

    fn cancel(&self, inference: &Inference, argument: &mut Argument) -> Served<Completion> {
        let status = if inference.advance(|| Status::Aborted) { "STATUS_OK" } else { "STATUS_ERROR" };
        argument.set("status", &[self.interface.constant(status)?]);
        Ok(Completion::Filled)
    }
}

fn buffer(caller: &Caller, descriptor: i32, what: &str) -> Served<Buffer> {
    let buffer = Buffer::open(&caller.descriptor(descriptor))?;
    buffer.map_or_else(|| refuse(EINVAL, format!("{what} has descriptor {descriptor}, which is no buffer")), Ok)
}

fn clear_buffer(caller: &Caller, descriptor: i32) -> Served<Completion> {
    let buffer = buffer(caller, descriptor, "the request")?;
    buffer.write(&vec![0; buffer.size as usize])?;
    // Ours was opened afresh, so this also moves the program's file position to the start.
    caller.replace(descriptor, buffer.file).map(|_| Completion::Done)
}

fn describe_network(network: &Network, argument: &mut Argument) -> Served<Completion> {
    let Some(model) = &network.model else { return refuse(EOPNOTSUPP, "a bare stream does not describe its tensors") };
    for (prefix, tensors) in [("ifm", &model.inputs), ("ofm", &model.outputs)] {
        let sizes: Vec<_> = tensors.iter().map(TensorInfo::bytes).collect();
        let limit = argument.array(&format!("{prefix}_size"))?.len();
        if sizes.len() > limit {
            return refuse(libc::ENFILE, format!("the model has {} {prefix}s, and the limit is {limit}", sizes.len()));
        }
        argument.set(&format!("{prefix}_count"), &[sizes.len() as u64]);
        argument.set(&format!("{prefix}_size"), &sizes);
    }
    Ok(Completion::Filled)
}

/// The input or the output buffers of an inference.
fn tensor_buffers(caller: &Caller, argument: &Argument, prefix: &str, noun: &str) -> Served<Vec<Buffer>> {
    let count = argument.get(&format!("{prefix}_count"))?;
    let descriptors = argument.array(&format!("{prefix}_fd"))?;
    let Some(descriptors) = descriptors.get(..count as usize) else {
        return refuse(EFAULT, format!("it has {count} {noun}s, and the limit is {}", descriptors.len()));
    };
    let open = |(index, &descriptor): (usize, &u64)| buffer(caller, descriptor as i32, &format!("{noun} {index}"));
    let buffers = descriptors.iter().enumerate().map(open).collect::<Served<Vec<_>>>()?;
    // In Direct Drive the NPU is given only the first one's address.
    let is_apart = |pair: &[Buffer]| pair[0].batch != pair[1].batch || pair[0].offset > pair[1].offset;
    match buffers.windows(2).position(is_apart) {
        Some(index) if argument.has("constant_fd") => {
            refuse(EINVAL, format!("{noun} {} does not follow {noun} {index} in one batch", index + 1))
        }
        _ => Ok(buffers),
    }
}
