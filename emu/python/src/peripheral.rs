//! A peripheral whose functions are Python's.

use emu::{Peripheral, PeripheralError, PeripheralPort};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::{Raised, call};
use crate::firmware::duration;

pub struct PythonPeripheral {
    /// Takes a `Port`, a function's name and its arguments. It returns a value, or `None` for a bus error.
    pub answer: Py<PyAny>,
    pub raised: Raised,
}

impl PythonPeripheral {
    fn ask(&self, port: &PeripheralPort, function: &str, arguments: &[u32]) -> Result<u32, PeripheralError> {
        let ask = |py: Python<'_>| {
            let answer = self.answer.call1(py, (Port(port.clone()), function, arguments));
            match answer.and_then(|answer| answer.extract::<Option<u32>>(py)) {
                Ok(value) => value.ok_or(PeripheralError::Bus),
                Err(exception) => {
                    let text = format!("a peripheral's {function}() raised {exception}");
                    self.raised.set(exception);
                    Err(PeripheralError::Failed(text))
                }
            }
        };
        Python::try_attach(ask).unwrap_or_else(|| Err(PeripheralError::Failed("Python is shutting down".into())))
    }
}

impl Peripheral for PythonPeripheral {
    fn init(&mut self, port: &PeripheralPort) -> Result<(), PeripheralError> {
        self.ask(port, "init", &[]).map(drop)
    }

    fn read(&mut self, port: &PeripheralPort, offset: u32, size: u32) -> Result<u32, PeripheralError> {
        self.ask(port, "read", &[offset, size])
    }

    fn write(&mut self, port: &PeripheralPort, offset: u32, size: u32, value: u32) -> Result<(), PeripheralError> {
        self.ask(port, "write", &[offset, size, value]).map(drop)
    }

    fn timer(&mut self, port: &PeripheralPort) -> Result<(), PeripheralError> {
        self.ask(port, "timer", &[]).map(drop)
    }

    fn reset(&mut self, port: &PeripheralPort) -> Result<(), PeripheralError> {
        self.ask(port, "reset", &[]).map(drop)
    }
}

/// Its calls release the GIL, since the machine's thread may need that before it answers.
#[pyclass(frozen, module = "corstone_emu._native")]
pub struct Port(PeripheralPort);

#[pymethods]
impl Port {
    fn set_irq(&self, py: Python<'_>, line: usize, level: bool) -> PyResult<()> {
        call(py, || Ok(self.0.set_irq(line, level)?))
    }

    fn set_timer(&self, py: Python<'_>, seconds: Option<f64>) -> PyResult<()> {
        call(py, || Ok(self.0.set_timer(seconds.map(duration).transpose()?)?))
    }

    fn mark_steady(&self, py: Python<'_>, offset: u32) -> PyResult<()> {
        call(py, || Ok(self.0.mark_steady(offset)?))
    }

    fn read_memory(&self, py: Python<'_>, address: u32, size: usize) -> PyResult<Vec<u8>> {
        call(py, || Ok(self.0.read_memory(address, size)?))
    }

    fn write_memory(&self, py: Python<'_>, address: u32, data: PyBackedBytes) -> PyResult<()> {
        call(py, || Ok(self.0.write_memory(address, &data)?))
    }

    fn cycles(&self) -> u64 {
        self.0.cycles()
    }

    fn clock_hz(&self) -> u64 {
        self.0.clock_hz()
    }
}
