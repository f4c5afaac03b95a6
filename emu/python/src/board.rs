//! A machine with firmware in it, and its snapshots.

use std::path::PathBuf;
use std::sync::Arc;

use emu::{Canceller, Emulator};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::call;
use crate::failure::Failure;
use crate::firmware::{FirmwareSettings, duration};
use crate::guarded::Guarded;
use crate::loan::Loan;
use crate::verdict::{Finding, Verdict, findings};

#[pyclass(frozen, module = "corstone_emu._native")]
pub struct Board {
    emulator: Guarded<Emulator>,
    /// A run has the emulator, and lends it to each callback.
    loan: Arc<Loan<Emulator>>,
    canceller: Canceller,
}

impl Board {
    /// For all that does not run the machine, and so works in a callback too.
    fn visit<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Emulator) -> Result<R, emu::Error> + Send,
    ) -> PyResult<R> {
        self.emulator.check_process()?;
        self.loan.borrow(|lent| match lent {
            Some(emulator) => call(py, || Ok(work(emulator)?)),
            None => self.emulator.with(py, |emulator| Ok(work(emulator)?)),
        })
    }
}

#[pymethods]
impl Board {
    #[new]
    fn new(py: Python<'_>, settings: FirmwareSettings) -> PyResult<Self> {
        let emulator = Guarded::new(py, "board", |raised| Ok(settings.describe(raised)?.start()?))?;
        let canceller = emulator.with(py, |emulator| Ok(emulator.canceller()))?;
        Ok(Self { emulator, loan: Arc::new(Loan::new()), canceller })
    }

    fn run(&self, py: Python<'_>) -> PyResult<Verdict> {
        self.emulator.with(py, |emulator| Ok(Verdict::from(&emulator.run())))
    }

    fn run_until_output(&self, py: Python<'_>, text: &str) -> PyResult<()> {
        self.emulator.with(py, |emulator| Ok(emulator.run_until_output(text)?))
    }

    fn run_until_symbol(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.emulator.with(py, |emulator| Ok(emulator.run_until_symbol(name)?))
    }

    fn run_instructions(&self, py: Python<'_>, count: u64) -> PyResult<()> {
        self.emulator.with(py, |emulator| Ok(emulator.run_instructions(count)?))
    }

    fn run_for(&self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        self.emulator.with(py, |emulator| Ok(emulator.run_for(duration(seconds)?)?))
    }

    fn on_call(&self, py: Python<'_>, name: &str, callback: Py<PyAny>) -> PyResult<()> {
        let (loan, raised) = (self.loan.clone(), self.emulator.raised().clone());
        let call_back = move |emulator: &mut Emulator| {
            if let Err(exception) = loan.lend(emulator, || Python::attach(|py| callback.call0(py).map(drop))) {
                raised.set(exception);
            }
        };
        self.visit(py, |emulator| emulator.on_call(name, call_back))
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }

    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        self.visit(py, |emulator| {
            emulator.reset();
            Ok(())
        })
    }

    fn send(&self, py: Python<'_>, data: PyBackedBytes) -> PyResult<()> {
        self.visit(py, |emulator| {
            emulator.send(&data);
            Ok(())
        })
    }

    fn output(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.visit(py, |emulator| Ok(emulator.output_bytes().to_vec()))
    }

    /// Instructions, cycles and seconds.
    fn clock(&self, py: Python<'_>) -> PyResult<(u64, u64, f64)> {
        self.visit(py, |emulator| Ok((emulator.instructions(), emulator.cycles(), emulator.time().as_secs_f64())))
    }

    fn estimated_cycles(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.visit(py, |emulator| Ok(emulator.estimated_cycles()))
    }

    fn diagnostics(&self, py: Python<'_>) -> PyResult<Vec<Finding>> {
        self.visit(py, |emulator| Ok(findings(&emulator.diagnostics())))
    }

    fn screenshot(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.visit(py, |emulator| emulator.screenshot())
    }

    fn symbol(&self, py: Python<'_>, name: &str) -> PyResult<(u64, Option<u64>)> {
        self.visit(py, |emulator| emulator.symbol(name).map(|symbol| (symbol.address, symbol.size)))
    }

    fn read(&self, py: Python<'_>, place: &str, size: u32) -> PyResult<Vec<u8>> {
        self.visit(py, |emulator| emulator.read_bytes(place, size as usize))
    }

    fn write(&self, py: Python<'_>, place: &str, data: PyBackedBytes) -> PyResult<()> {
        self.visit(py, |emulator| emulator.write(place, &data))
    }

    fn read_at(&self, py: Python<'_>, address: u64, size: u32) -> PyResult<Vec<u8>> {
        self.visit(py, |emulator| {
            let mut bytes = vec![0; size as usize];
            emulator.read_at(address, &mut bytes).map(|()| bytes)
        })
    }

    fn write_at(&self, py: Python<'_>, address: u64, data: PyBackedBytes) -> PyResult<()> {
        self.visit(py, |emulator| emulator.write_at(address, &data))
    }

    fn register(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        self.visit(py, |emulator| emulator.register(name))
    }

    fn set_register(&self, py: Python<'_>, name: &str, value: u64) -> PyResult<()> {
        self.visit(py, |emulator| emulator.set_register(name, value))
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<Snapshot> {
        self.visit(py, |emulator| emulator.snapshot().map(Snapshot))
    }

    fn restore(&self, py: Python<'_>, snapshot: &Snapshot) -> PyResult<()> {
        self.visit(py, |emulator| emulator.restore(&snapshot.0))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.emulator.close(py)
    }
}

#[pyclass(frozen, module = "corstone_emu._native")]
pub struct Snapshot(pub emu::Snapshot);

#[pymethods]
impl Snapshot {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        call(py, || Ok(Self(emu::Snapshot::open(path)?)))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> PyResult<Self> {
        call(py, || Ok(Self(emu::Snapshot::from_bytes(&data)?)))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        call(py, || self.0.save(path).map_err(Failure::from))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        call(py, || self.0.to_bytes().map_err(Failure::from))
    }

    fn instructions(&self) -> u64 {
        self.0.instructions()
    }
}
