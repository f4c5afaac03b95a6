//! Writes `.tflite`, `.pte` and `.bpte` files around a stream for the U55-128 that only copies bytes.

/// A value in a FlatBuffers table.
#[derive(Clone)]
pub enum Field {
    Number(u64),
    /// So many elements, and their bytes.
    Vector(usize, Vec<u8>),
    Table(Vec<(usize, Field)>),
    Tables(Vec<Field>),
}

use Field::{Number, Tables};

fn table<const N: usize>(fields: [(usize, Field); N]) -> Field {
    Field::Table(fields.into())
}

fn bytes(data: impl AsRef<[u8]>) -> Field {
    Field::Vector(data.as_ref().len(), data.as_ref().to_vec())
}

fn integers(values: &[i32]) -> Field {
    Field::Vector(values.len(), bytemuck::cast_slice(values).to_vec())
}

fn longs(values: &[i64]) -> Field {
    Field::Vector(values.len(), bytemuck::cast_slice(values).to_vec())
}

fn union(tag: u64, value: Field) -> Field {
    table([(0, Number(tag)), (1, value)])
}

/// Makes the offset at `at` point to a new copy of `field`.
fn append(file: &mut Vec<u8>, at: usize, field: &Field) {
    const SLOT: usize = 8;
    let pad = |file: &mut Vec<u8>, before: usize| file.resize((file.len() + before).next_multiple_of(16) - before, 0);
    let point_here = |file: &mut Vec<u8>| {
        let distance = (file.len() - at) as u32;
        file[at..at + 4].copy_from_slice(&distance.to_le_bytes());
    };
    match field {
        Number(number) => file[at..at + SLOT].copy_from_slice(&number.to_le_bytes()),
        Field::Vector(count, data) => {
            pad(file, 4);
            point_here(file);
            file.extend([&(*count as u32).to_le_bytes(), &data[..], &[0]].concat());
        }
        Tables(tables) => {
            append(file, at, &Field::Vector(tables.len(), vec![0; 4 * tables.len()]));
            let first = file.len() - 1 - 4 * tables.len();
            for (index, table) in tables.iter().enumerate() {
                append(file, first + 4 * index, table);
            }
        }
        Field::Table(fields) => {
            let mut vtable = vec![0u16; 2 + fields.iter().map(|(number, _)| number + 1).max().unwrap_or(0)];
            (vtable[0], vtable[1]) = (2 * vtable.len() as u16, (SLOT * (1 + fields.len())) as u16);
            for (index, (number, _)) in fields.iter().enumerate() {
                vtable[2 + number] = (SLOT * (1 + index)) as u16;
            }
            pad(file, 2 * vtable.len());
            file.extend_from_slice(bytemuck::cast_slice(&vtable));
            point_here(file);
            let start = file.len();
            file.extend(u32::from(vtable[0]).to_le_bytes());
            file.resize(start + usize::from(vtable[1]), 0);
            for (index, (_, value)) in fields.iter().enumerate() {
                append(file, start + SLOT * (1 + index), value);
            }
        }
    }
}

fn flatbuffer(identifier: &str, root: &Field) -> Vec<u8> {
    let mut file = [&[0; 4], identifier.as_bytes()].concat();
    append(&mut file, 0, root);
    file.resize(file.len().next_multiple_of(16) + 64, 0);
    file
}

/// Copies the first `length` bytes of region 1 to those that follow them, by way of the region `through`.
fn copying_payload(length: u32, through: u32) -> Vec<u8> {
    const WAIT: u32 = 0x0011;
    let copy = |from: (u32, u32), to: (u32, u32)| {
        [0x0130 | from.0 << 16, 0x4030, from.1, 0x0131 | to.0 << 16, 0x4031, to.1, 0x4032, length, 0x0010, WAIT]
    };
    let mut stream = match through {
        1 => copy((1, 0), (1, length)).to_vec(),
        _ => [copy((1, 0), (through, 0)), copy((through, 0), (1, length))].concat(),
    };
    stream.push(0xFFFF_0000);
    let header = [0x3150_4F43, 0x0010_0001, 0x1807, 0x1006_6001, 5, 5, 5, (stream.len() as u32) << 16 | 2];
    bytemuck::cast_slice(&[&header[..], &stream].concat()).to_vec()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Int8,
    Int16,
    Float,
}

impl Element {
    pub fn size(self) -> i32 {
        match self {
            Self::Int8 => 1,
            Self::Int16 => 2,
            Self::Float => 4,
        }
    }

    fn scalar_type(self) -> u64 {
        [1, 2, 6][self as usize]
    }

    fn limits(self) -> [i64; 2] {
        [[-128, 127], [-32768, 32767]][self as usize]
    }
}

/// A model that quantizes `count` floats, copies them on the NPU and dequantizes them.
#[derive(Clone, Copy, Debug)]
pub struct RoundTrip {
    pub count: i32,
    pub element: Element,
    pub scale: f32,
    pub zero_point: i64,
}

impl RoundTrip {
    fn length(&self) -> i32 {
        (self.count * self.element.size() + 15) / 16 * 16
    }

    /// The stream passes through the region `through`. The file states no size for region 2.
    pub fn tflite(&self, through: u32) -> Vec<u8> {
        let (length, count) = (self.length(), self.count);
        let tensor = |size: i32, kind: u64, buffer: u64| {
            let quantization = table([(2, integers(&[self.scale.to_bits() as i32])), (3, longs(&[self.zero_point]))]);
            let mut fields = vec![(0, integers(&[size])), (1, Number(kind)), (2, Number(buffer)), (3, bytes("t"))];
            fields.extend((kind != 0).then_some((4, quantization)));
            Field::Table(fields)
        };
        let payload = copying_payload(length as u32, through);
        let integer = [9, 7][self.element as usize];
        let tensors = [
            (tensor(count, 0, 0), 2 * length),
            (tensor(count, integer, 0), 0),
            (tensor(payload.len() as i32, 3, 1), -1),
            (tensor(16, 3, 2), -1),
            (tensor(2 * length, 3, 0), 0),
            (tensor(count, integer, 0), length),
            (tensor(count, 0, 0), 2 * length),
        ];
        let (tensors, offsets): (Vec<_>, Vec<_>) = tensors.into_iter().unzip();
        let operator =
            |code, inputs: &[i32], output| table([(0, Number(code)), (1, integers(inputs)), (2, integers(&[output]))]);
        let mut npu = vec![(0, Number(1)), (1, integers(&[2, 3, 4, 4, 1])), (2, integers(&[5]))];
        // The custom options are a FlexBuffer that holds the number 1.
        npu.push((5, bytes([1, 4, 1])));
        let operators = vec![operator(0, &[0], 1), Field::Table(npu), operator(2, &[5], 6)];
        let graph = table([(0, Tables(tensors)), (1, integers(&[0])), (2, integers(&[6])), (3, Tables(operators))]);
        let builtin = |code| table([(0, Number(code)), (3, Number(code))]);
        let codes = vec![builtin(114), table([(0, Number(32)), (1, bytes("ethos-u")), (3, Number(32))]), builtin(6)];
        let offsets = bytemuck::cast_slice(&[&[0, 1, offsets.len() as i32], &offsets[..]].concat()).to_vec();
        let buffers = [vec![], payload, vec![0; 16], offsets].map(|data| table([(0, bytes(data))]));
        let metadata = table([(0, bytes("OfflineMemoryAllocation")), (1, Number(3))]);
        let root = [
            (0, Number(3)),
            (1, Tables(codes)),
            (2, Tables(vec![graph])),
            (4, Tables(buffers.into())),
            (6, Tables(vec![metadata])),
        ];
        flatbuffer("TFL3", &table(root))
    }

    /// With the operators of `library`: `quantized_decomposed` or `cortex_m`.
    pub fn method(&self, name: &str, library: &str) -> Method {
        let mut method = Method::new(name, self.length(), self.count, self.element);
        let [input, quantized, copied, output] =
            [Element::Float, self.element, self.element, Element::Float].map(|element| method.tensor(element));
        let [least, most] = self.element.limits();
        let scale = method.value(4, f64::from(self.scale).to_bits());
        let numbers = [self.zero_point, least, most, self.element.scalar_type() as i64];
        let parameters = [&[scale][..], &numbers.map(|number| method.value(2, number as u64))].concat();
        let no_type = if library == "cortex_m" { vec![] } else { vec![method.value(1, 0)] };
        let call = |from, extra: &[i32], to| [&[from], &parameters[..], extra, &[to, to]].concat();
        method.kernel(&format!("{library}::quantize_per_tensor"), "out", &call(input, &[], quantized));
        method.delegate(&[(quantized, 0)], &[(copied, self.length())]);
        method.kernel(&format!("{library}::dequantize_per_tensor"), "out", &call(copied, &no_type, output));
        method.ends = (vec![input], vec![output]);
        method
    }
}

/// A method with one delegate, all of whose tensors have `count` elements.
pub struct Method {
    name: String,
    /// What the stream copies.
    length: i32,
    count: i32,
    element: Element,
    values: Vec<Field>,
    planned: i64,
    operators: Vec<Field>,
    instructions: Vec<Field>,
    blob: Vec<u8>,
    ends: (Vec<i32>, Vec<i32>),
    pub compile_flags: String,
}

impl Method {
    fn new(name: &str, length: i32, count: i32, element: Element) -> Self {
        let (values, operators, instructions, blob, ends, compile_flags) = Default::default();
        Self {
            name: name.into(),
            length,
            count,
            element,
            values,
            planned: 0,
            operators,
            instructions,
            blob,
            ends,
            compile_flags,
        }
    }

    /// Takes 16 bytes, and gives those of the call before. It starts with [`FIRST_STATE`].
    pub fn delay_line() -> Self {
        let mut method = Self::new("forward", 32, 16, Element::Int8);
        let [input, state, new_state, output] = [(); 4].map(|()| method.tensor(Element::Int8));
        method.values[state as usize] = method.tensor_value(Element::Int8, 16, 1);
        method.delegate(&[(input, 0), (state, 16)], &[(new_state, 32), (output, 48)]);
        let is_non_blocking = method.value(3, 0);
        method.kernel("aten::copy_", "", &[state, new_state, is_non_blocking, state]);
        method.ends = (vec![input], vec![output]);
        method
    }

    /// Adds a call to an operator that no runtime has.
    pub fn with_unknown_operator(mut self) -> Self {
        let output = self.ends.1[0];
        self.kernel("mine::frobnicate", "out", &[output, output]);
        self
    }

    fn value(&mut self, tag: u64, bits: u64) -> i32 {
        self.values.push(union(tag, table([(0, Number(bits))])));
        self.values.len() as i32 - 1
    }

    fn tensor_value(&self, element: Element, offset: i64, data_index: u64) -> Field {
        let allocation = table([(0, Number(1)), (1, Number(offset as u64))]);
        let sizes = integers(&[self.count]);
        union(
            5,
            table([
                (0, Number(element.scalar_type())),
                (2, sizes),
                (3, bytes([0])),
                (5, Number(data_index)),
                (6, allocation),
            ]),
        )
    }

    fn tensor(&mut self, element: Element) -> i32 {
        self.values.push(self.tensor_value(element, self.planned, 0));
        self.planned += i64::from(self.count * element.size() + 15) / 16 * 16;
        self.values.len() as i32 - 1
    }

    fn kernel(&mut self, name: &str, overload: &str, arguments: &[i32]) {
        self.instructions.push(union(1, table([(0, Number(self.operators.len() as u64)), (1, integers(arguments))])));
        self.operators.push(table([(0, bytes(name)), (1, bytes(overload))]));
    }

    /// Each tensor comes with its offset in the scratch area.
    fn delegate(&mut self, inputs: &[(i32, i32)], outputs: &[(i32, i32)]) {
        let list = |tensors: &[(i32, i32)]| {
            let each =
                tensors.iter().flat_map(|&(_, offset)| [1, 1, 1, 1, 1, self.count, self.element.size(), offset, 1]);
            bytemuck::cast_slice(&[tensors.len() as i32].into_iter().chain(each).collect::<Vec<_>>()).to_vec()
        };
        for (name, data) in [
            ("vela_bin_stream", vec![]),
            ("cmd_data", copying_payload(self.length as u32, 1)),
            ("weight_data", vec![0]),
            ("scratch_size", (2 * self.length).to_le_bytes().into()),
            ("inputs", list(inputs)),
            ("outputs", list(outputs)),
            ("vela_end_stream", vec![]),
        ] {
            self.blob.extend(format!("{name:\0<16}").bytes().chain((data.len() as u128).to_le_bytes()).chain(data));
            self.blob.resize(self.blob.len().next_multiple_of(16), 0);
        }
        let arguments: Vec<_> = inputs.iter().chain(outputs).map(|&(value, _)| value).collect();
        self.instructions.push(union(2, table([(0, Number(0)), (1, integers(&arguments))])));
    }

    fn plan(&self, index: usize) -> Field {
        let flags = table([(0, bytes("compile_flags")), (1, bytes(&self.compile_flags))]);
        let reference = table([(1, Number(index as u64))]);
        let delegate = table([(0, bytes("EthosUBackend")), (1, reference), (2, Tables(vec![flags]))]);
        let chain = table([(0, integers(&[])), (1, integers(&[])), (2, Tables(self.instructions.clone()))]);
        table([
            (0, bytes(&self.name)),
            (2, Tables(self.values.clone())),
            (3, integers(&self.ends.0)),
            (4, integers(&self.ends.1)),
            (5, Tables(vec![chain])),
            (6, Tables(self.operators.clone())),
            (7, Tables(vec![delegate])),
            (8, longs(&[0, self.planned])),
        ])
    }
}

pub const FIRST_STATE: &[u8; 16] = b"the first state.";

pub fn pte(methods: &[Method]) -> Vec<u8> {
    let plans = methods.iter().enumerate().map(|(index, method)| method.plan(index)).collect();
    let blobs = methods.iter().map(|method| table([(0, bytes(&method.blob))])).collect();
    let segment = table([(1, Number(FIRST_STATE.len() as u64))]);
    let root = table([
        (1, Tables(plans)),
        (3, Tables(blobs)),
        (4, Tables(vec![segment])),
        (5, table([(1, longs(&[0]))])),
        (6, Tables(vec![table([(1, longs(&[0, 0]))])])),
    ]);
    // The extended header has its own length, the length of the tables and where the segments start.
    let mut file = flatbuffer(&format!("ET12eh00{:\0<24}", "\x18"), &root);
    let length = file.len() as u64;
    file[16..32].copy_from_slice(bytemuck::cast_slice(&[length, length]));
    [&file[..], FIRST_STATE].concat()
}

/// Each test case has one input and one expected output.
pub fn bundle(program: &[u8], method: &str, cases: &[(&[f32], &[f32])]) -> Vec<u8> {
    let tensors = |values: &[f32]| {
        let (sizes, data) = (integers(&[values.len() as i32]), bytes(bytemuck::cast_slice::<_, u8>(values)));
        Tables(vec![union(
            1,
            table([(0, Number(Element::Float.scalar_type())), (1, sizes), (2, data), (3, bytes([0]))]),
        )])
    };
    let cases = cases.iter().map(|(input, expected)| table([(0, tensors(input)), (1, tensors(expected))])).collect();
    let suite = table([(0, bytes(method)), (1, Tables(cases))]);
    flatbuffer("BP08", &table([(1, Tables(vec![suite])), (2, bytes(program))]))
}
