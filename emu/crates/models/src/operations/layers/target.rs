//! Which part of which tensor an operator writes, from a row of the debug database's table `perf_debug`.

use std::collections::HashMap;

use crate::model::{DataType, Kind};

/// No job's recording holds more.
const MAX_ELEMENTS: usize = 1 << 30;

/// Axes are in NHWC order. The part is not empty, and lies within the tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub tensor: String,
    pub data_type: DataType,
    pub shape: [usize; 4],
    /// The NPU transposes or reverses it on the way out, so its tiles do not come in the order of its axes.
    pub is_reordered: bool,
    part: [usize; 4],
    offset: [usize; 4],
    step: [usize; 4],
}

impl Target {
    pub(super) fn parse(tensor: String, row: &HashMap<String, String>) -> Option<Self> {
        let axes = |name: &str| -> Option<[usize; 4]> {
            let [n, h, w, c] = ['n', 'h', 'w', 'c'].map(|axis| row.get(&format!("ofm_{name}_{axis}"))?.parse().ok());
            Some([n?, h?, w?, c?])
        };
        let shape = axes("shape")?;
        let slice = axes("slice")?;
        let target = Self {
            tensor,
            data_type: data_type(row.get("ofm_dtype")?)?,
            shape,
            is_reordered: ["transpose_type", "reverse_type"]
                .iter()
                .any(|&key| row.get(key).is_none_or(|v| v != "None")),
            part: if slice == [0; 4] { shape } else { slice },
            offset: axes("offset")?,
            step: axes("strides")?,
        };
        let elements = shape.iter().try_fold(1, |count: usize, &size| count.checked_mul(size))?;
        (elements <= MAX_ELEMENTS && (0..4).all(|axis| target.fits_along(axis))).then_some(target)
    }

    fn fits_along(&self, axis: usize) -> bool {
        let Some(last) = self.part[axis].checked_sub(1) else { return false };
        let place = last.saturating_mul(self.step[axis]).saturating_add(self.offset[axis]);
        self.step[axis] > 0 && place < self.shape[axis]
    }

    /// The part's rows, columns and channels. The rows of a batch follow one another.
    pub fn part_extent(&self) -> [usize; 3] {
        let [batch, rows, columns, channels] = self.part;
        [batch * rows, columns, channels]
    }

    /// The index in the tensor of an element of the part.
    pub fn place_of(&self, [row, column, channel]: [usize; 3]) -> usize {
        let position = [row / self.part[1], row % self.part[1], column, channel];
        (0..4).fold(0, |index, axis| index * self.shape[axis] + self.offset[axis] + position[axis] * self.step[axis])
    }
}

fn data_type(name: &str) -> Option<DataType> {
    let (kind, size) = match name {
        "Int8" | "Bool8" => (Kind::Signed, 1),
        "Int16" => (Kind::Signed, 2),
        "Int32" => (Kind::Signed, 4),
        "Int48" | "Int64" => (Kind::Signed, 8),
        "UInt8" => (Kind::Unsigned, 1),
        "UInt16" => (Kind::Unsigned, 2),
        _ => return None,
    };
    Some(DataType::new(kind, size))
}
