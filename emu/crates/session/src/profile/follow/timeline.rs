//! When things happened, in core cycles of virtual time. Each kind of span has a cap.

const MAX_CALLS: usize = 10_000;
/// Of each other kind.
pub const MAX_SPANS: usize = 5_000;

/// Whose calls these are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    /// By the index of its stack.
    Thread(usize),
    /// By exception number.
    Handler(u32),
}

#[derive(Clone, Copy)]
pub struct TimeSpan<T> {
    pub start: u64,
    pub end: u64,
    pub what: T,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub track: Track,
    pub depth: usize,
    pub function: u32,
}

/// Keeps the first spans.
pub struct Lane<T> {
    pub spans: Vec<TimeSpan<T>>,
    pub left_out: u64,
}

impl<T> Default for Lane<T> {
    fn default() -> Self {
        Self { spans: Vec::new(), left_out: 0 }
    }
}

impl<T: PartialEq> Lane<T> {
    pub fn add(&mut self, start: u64, end: u64, what: T) {
        if self.spans.len() < MAX_SPANS {
            self.spans.push(TimeSpan { start, end, what });
        } else {
            self.left_out += 1;
        }
    }

    /// Lengthens the last span instead, if that is of the same thing.
    pub fn extend(&mut self, start: u64, end: u64, what: T) {
        match self.spans.last_mut() {
            Some(last) if last.what == what && self.left_out == 0 => last.end = end,
            _ => self.add(start, end, what),
        }
    }
}

#[derive(Default)]
pub struct Timeline {
    /// All those that lasted at least `shortest_call`, which doubles whenever there are too many.
    pub calls: Vec<TimeSpan<Call>>,
    pub shortest_call: u64,
    /// The outermost functions of handlers.
    pub handlers: Lane<(u32, u32)>,
    /// Which thread has the core.
    pub threads: Lane<usize>,
    pub sleep: Lane<()>,
    pub phases: Lane<usize>,
    /// By the index of the job, if it has one.
    pub npu: Lane<Option<usize>>,
}

impl Timeline {
    #[cold]
    pub fn add_call(&mut self, start: u64, end: u64, call: Call) {
        match call.track {
            Track::Handler(number) if call.depth == 0 => self.handlers.add(start, end, (number, call.function)),
            _ if end - start >= self.shortest_call.max(1) => self.calls.push(TimeSpan { start, end, what: call }),
            _ => {}
        }
        while self.calls.len() > MAX_CALLS {
            self.shortest_call = self.shortest_call.max(1).saturating_mul(2);
            self.calls.retain(|span| span.end - span.start >= self.shortest_call);
        }
    }
}
